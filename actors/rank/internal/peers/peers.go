// Package peers knows the other members of an epoch: who they are, what has become
// of them, and how a frame reaches them. All of the rank's parts send through it.
package peers

import (
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/table"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Link is what the parts need of a *mesh.Link.
type Link interface {
	Peer() uint64
	Down() *mesh.Down
	IsLocal() bool
	Lively() bool
	Send(lane mesh.Lane, frame *wire.Frame, payload []byte)
	NewStream() uint64
	Stream(port *mesh.Port, lane mesh.Lane, stream uint64, frame *wire.Frame, payload []byte)
	Share(stream uint64, frame *wire.Frame, payload []byte, content uint64) bool
	Withdraw(stream uint64) (late bool)
	Expect(stream uint64, buf []byte) (known bool)
	Forget(stream uint64)
}

// Root is the rank's link to the root.
type Root interface {
	// Send drops the frame unless the link is up.
	Send(frame *wire.Frame, payload []byte)
	Up() bool
	// Lively reports whether the link is up, and has heard the root of late.
	Lively() bool
	// Dialing reports whether an attempt to connect has had no answer yet.
	Dialing() bool
	// Unanswered reports whether that has lasted too long for a root that is merely gone.
	Unanswered() bool
}

// Peer is a member of the epoch, which may be this rank itself.
type Peer struct {
	Seat int
	// Index counts the peers in the order of first contact, from 0, so that a part
	// can keep its own record of each in a slice.
	Index int
	// Link is nil until it is needed, and again once it has failed.
	Link Link

	// Aware is set if the peer knows of this rank, and so owes it a goodbye.
	Aware bool
	// Heard is set once a frame of this epoch has come from the peer.
	Heard bool
	// OutOfTouch is set from a failure of the link until the peer's next frame.
	OutOfTouch bool
	// Suspected is set while detection finds out why the link failed. Frames may
	// have been lost, so no data may pass in either direction.
	Suspected bool
	// WorkDone is set if the peer waits in its finish, and KnowsWorkDone if it has been
	// told that this rank does.
	WorkDone, KnowsWorkDone bool
	// Loss is set once the peer, or the link to it, is known to be lost.
	Loss *wire.Cause

	number int
}

// Config describes this rank's place in an epoch.
type Config struct {
	Table   *table.Table
	EpochID uint64
	Seat    int
	Port    *mesh.Port
	Root    Root
	Dial    func(mesh.Address) Link
	// Poll, if set, is told of a link on which a caller waits for a frame: see Expect.
	Poll func(Link)
}

// Set holds the members that this rank has had to do with.
type Set struct {
	Config
	// Left are the seats that have closed all of their groups. LeftHealthy are those
	// known to have seen no poison, which is the only news that may be passed on.
	Left, LeftHealthy ranges.Set

	bySeat map[int]*Peer
	all    []*Peer
}

// New returns the set of an epoch that has just formed.
func New(cfg Config) *Set { return &Set{Config: cfg, bySeat: map[int]*Peer{}} }

// Has reports whether a member holds the seat.
func (s *Set) Has(seat int) bool {
	_, held := s.Table.Number(seat)
	return held
}

// Get returns the peer in a seat, which a member must hold.
func (s *Set) Get(seat int) *Peer {
	p := s.bySeat[seat]
	if p == nil {
		p = &Peer{Seat: seat, Index: len(s.all), number: s.number(seat)}
		s.bySeat[seat], s.all = p, append(s.all, p)
	}
	return p
}

// Known returns the peer in a seat, or nil if there has been nothing to do with it.
func (s *Set) Known(seat int) *Peer { return s.bySeat[seat] }

// All returns the known peers, in the order of first contact.
func (s *Set) All() []*Peer { return s.all }

// IsMe reports whether the seat is this rank's.
func (s *Set) IsMe(seat int) bool { return seat == s.Seat }

// Member says who holds a seat.
func (s *Set) Member(seat int) messages.Member { return s.Table.Members[s.number(seat)] }

// Me is this rank's Member.
func (s *Set) Me() messages.Member { return s.Member(s.Seat) }

// Who names the holder of a seat, for an error.
func (s *Set) Who(seat int) string { return fault.Who(s.Member(seat)) }

// Host returns a value that is equal for seats on one host.
func (s *Set) Host(seat int) int { return s.Table.Host(s.number(seat)) }

// Endpoint returns the number of the endpoint that a seat's holder uses.
func (s *Set) Endpoint(seat int) uint64 {
	place, _ := s.Table.Where(s.number(seat))
	return place.GetEndpoint()
}

// NeedLevel returns an error if the epoch runs below the protocol level of a call.
func (s *Set) NeedLevel(level wire.Level, call string) *messages.Error {
	if t := s.Table; t.Level < level {
		return fault.New(nil, []int{t.Oldest}, "%s runs an older release of muster: it has protocol level %d, and %s needs %d",
			s.Who(t.Oldest), t.Level, call, level)
	}
	return nil
}

func (s *Set) number(seat int) int {
	number, _ := s.Table.Number(seat)
	return number
}
