// Package groups holds the groups of one epoch: their members and views, whom this
// rank watches in them, their poison, and their closing.
//
// It sends its own frames, and leaves whatever concerns another part as [News].
package groups

import (
	"sync/atomic"
	"time"

	"github.com/muster/muster/actors/rank/internal/clock"
	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/actors/rank/internal/queue"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// WorldKey names the world group in frames. The keys of splits are hashes.
const WorldKey = 1

// IDs are unique in the process, so that a restarted actor never takes an old one
// for its own.
var lastID atomic.Uint64

// Config is what a Set works with.
type Config struct {
	Peers          *peers.Set
	Clock          *clock.Clock
	FailureTimeout time.Duration
	// Paused returns how long this process stood still, if it has only just woken.
	Paused func() time.Duration
}

// Set is this rank's groups in one epoch.
type Set struct {
	Config
	open  map[uint64]*Group
	views map[messages.GroupID]*View
	// expected has the frames for each group that a split under way will make.
	expected map[uint64][]News
	former   formerPoisons

	everPoisoned bool
	firstLoss    *wire.Cause // that poisoned a group
	relayed      *wire.Cause // a poison of the world that the root knows from another rank
	farewell     *wire.Cause // set once this rank has left the epoch without closing

	workDone      bool
	workDoneTimer clock.Timer
	// A call, or a collective, has failed for a closed rank, and the root has been told.
	reportedNeed, reportedCollectiveNeed bool

	news  queue.Queue[News]
	stale queue.Queue[*Group]
}

// News is something that has happened, for other parts to act upon.
type News struct {
	What  Event
	Group *Group
	Peer  *peers.Peer
	Seats ranges.Set
	Frame *mesh.Frame
}

// Event is a kind of News. Each names the fields that it fills.
type Event int

// The events.
const (
	// Unblocked is a Frame from Peer that waited for a split to end.
	Unblocked Event = iota + 1
	// Rewatch asks the calls in Group to watch the ranks that they wait for.
	Rewatch
	// MembersClosed says that more members have closed Group.
	MembersClosed
	// Poisoned is a Group whose poison has gone out to the peers.
	Poisoned
	// Closing is a Group that has begun to close.
	Closing
	// Flushed says that Peer has seen every envelope sent in the closing Group.
	Flushed
	// Closed is a Group that is gone. AllClosed comes in its place for the last
	// one, unless the epoch was abandoned.
	Closed
	AllClosed
	// PeerLost is a Peer that is now known to be lost.
	PeerLost
	// PeersLeft are Seats that have closed all of their groups.
	PeersLeft
	// WorkDone says that this rank will call no further receive.
	WorkDone
)

// New returns the groups of a new epoch: just the world.
func New(cfg Config) *Set {
	s := &Set{Config: cfg, open: map[uint64]*Group{}, views: map[messages.GroupID]*View{}}
	t := cfg.Peers.Table
	me, _ := t.Number(cfg.Peers.Seat)
	world := s.add(WorldKey, t.Members, me, t.Layout)
	s.views[messages.World] = world.Whole
	// These get the table at the same time, and contact this rank at once.
	for _, seat := range world.neighbours() {
		cfg.Peers.Get(seat).Aware = true
	}
	return s
}

// Next returns the oldest news. With none left, it first does the upkeep that the
// groups have noted, each kind once.
func (s *Set) Next() (News, bool) {
	for {
		if news, ok := s.news.Pop(); ok {
			return news, true
		}
		g, ok := s.stale.Pop()
		if !ok {
			return News{}, false
		}
		g.upkeep()
	}
}

// Group returns the open group with that key, or nil.
func (s *Set) Group(key uint64) *Group { return s.open[key] }

// World returns the world group, or nil once it is closed.
func (s *Set) World() *Group { return s.open[WorldKey] }

// View returns the view with that ID, or nil.
func (s *Set) View(id messages.GroupID) *View { return s.views[id] }

// Labelled returns an open view with that label, or nil.
func (s *Set) Labelled(label tally.Group) *View {
	for _, v := range s.views {
		if v.Label() == label {
			return v
		}
	}
	return nil
}

// each visits the open groups, the world first.
func (s *Set) each(visit func(*Group)) {
	if world := s.World(); world != nil {
		visit(world)
	}
	for _, g := range ordered.All(s.open) {
		if !g.IsWorld() {
			visit(g)
		}
	}
}

// Needs reports whether a healthy group relies on the link to a peer.
func (s *Set) Needs(p *peers.Peer) bool {
	for _, g := range s.open {
		if g.poison == nil && g.contacts[p.Seat] != nil && !g.closed.Has(p.Seat) {
			return true
		}
	}
	return false
}

// Troubled has the groups work round a peer whose link has failed.
func (s *Set) Troubled(p *peers.Peer) {
	s.each(func(g *Group) {
		if g.contacts[p.Seat] != nil {
			g.note(watching | closing)
		}
	})
}

// Admit returns the group that a peer's frame is about, if it is open and has no
// poison. Otherwise it tells the peer what has become of the group.
func (s *Set) Admit(p *peers.Peer, key uint64) *Group {
	switch g := s.open[key]; {
	case g != nil && g.poison == nil:
		g.meet(p)
		g.tellWorkDone(p)
		return g
	case g != nil:
		g.tellPoison(g.meet(p))
	case s.former.get(key) != nil:
		s.sendPoison(p, key, s.former.get(key))
	default:
		// A peer can only know of a split that this rank has entered, so an
		// unknown group is a closed one.
		s.Peers.Tell(p, key, byeFrame(&wire.Bye{}))
	}
	return nil
}
