package groups

import (
	"errors"

	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// maxLeftRuns keeps a goodbye short. Its news of other ranks only saves dials.
const maxLeftRuns = 64

func byeFrame(bye *wire.Bye) *wire.Frame { return &wire.Frame{Body: &wire.Frame_Bye{Bye: bye}} }

// SayGoodbye tells the root, and every peer that knows of this rank, that it has
// closed all of its groups. Finished adds that every rank's work is done. Stranded,
// unless nil, says why no further epoch can form, if the rank closes only for that.
func (s *Set) SayGoodbye(finished bool, stranded *wire.Cause) {
	bye := &wire.Bye{Final: true, Finished: finished, Stranded: stranded}
	if len(s.Peers.LeftHealthy) <= 2*maxLeftRuns {
		bye.Gone = s.Peers.LeftHealthy
	}
	if !s.everPoisoned {
		bye.Gone = ranges.Set(bye.Gone).Union(ranges.Of(s.Peers.Seat))
	}
	s.sayByeToRoot(bye)
	for _, p := range s.Peers.All() {
		reachable := p.Link != nil || p.Loss == nil && !p.OutOfTouch
		if reachable && !s.Peers.IsMe(p.Seat) && !s.Peers.Left.Has(p.Seat) {
			s.Peers.Tell(p, 0, byeFrame(bye))
		}
	}
}

// sayByeToRoot first repeats any poison, since another rank's report of it may be slower.
// A supervisor would then take this rank for the first to leave a healthy group.
func (s *Set) sayByeToRoot(bye *wire.Bye) {
	s.ReportPoison()
	s.Peers.TellRoot(byeFrame(bye))
}

// BriefRoot tells a root that may be new what has become of the world group.
func (s *Set) BriefRoot() {
	if s.ReportPoison(); s.World() == nil {
		s.Peers.TellRoot(byeFrame(&wire.Bye{}))
	}
}

// ReportNeed tells the root if a call's error is for want of a member that has closed,
// so that a supervisor can trace this rank's failure back to that one's closing.
// Collective is the call's number, or 0 if it is no collective.
func (g *Group) ReportNeed(err *messages.Error, collective uint64) {
	s := g.set
	known := s.reportedCollectiveNeed || s.reportedNeed && collective == 0
	if known || !errors.Is(err, errClosedPeer) {
		return
	}
	s.reportedNeed, s.reportedCollectiveNeed = true, collective != 0
	s.Peers.TellRoot(&wire.Frame{Body: &wire.Frame_Quit{Quit: &wire.Quit{Number: collective, Closed: uint32(err.Ranks[0])}}})
}

// OnBye takes in a peer's goodbye.
func (s *Set) OnBye(from *peers.Peer, key uint64, bye *wire.Bye) {
	if bye.GetFinal() {
		s.NoteLeftHealthy(bye.GetGone())
		s.NoteLeft(ranges.Of(from.Seat))
	} else if g := s.open[key]; g != nil {
		g.closed = g.closed.Union(ranges.Of(from.Seat))
		g.onMembersClosed()
	}
}

// NoteLeftHealthy is NoteLeft for a frame's set of seats that left with no poison.
func (s *Set) NoteLeftHealthy(bounds []uint32) {
	seats := ranges.FromWire(bounds, s.Peers.Table.Seats)
	s.Peers.LeftHealthy = s.Peers.LeftHealthy.Union(seats)
	s.NoteLeft(seats)
}

// NoteLeft takes in seats that have closed all of their groups.
func (s *Set) NoteLeft(seats ranges.Set) {
	if s.Peers.Left.Covers(seats) || seats.Has(s.Peers.Seat) {
		return
	}
	s.Peers.Left = s.Peers.Left.Union(seats)
	s.news.Push(News{What: PeersLeft, Seats: seats})
	s.each((*Group).onMembersClosed)
}

func (g *Group) onMembersClosed() {
	g.announce(MembersClosed)
	if g.note(closing); g.poison != nil {
		g.note(watching)
	} else {
		g.WatchSoon()
	}
}
