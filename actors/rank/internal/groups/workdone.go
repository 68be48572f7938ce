package groups

import (
	"time"

	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// A rank whose work is done waits in Finish, with its groups open and its handlers
// live. It will send and receive nothing more, so a peer that waits for that has to be
// told: that peer would never enter Finish, and both would wait for ever.

// workDoneDelay saves the frames in a job whose ranks finish together.
const workDoneDelay = 250 * time.Millisecond

// OnWorkDone takes in that this rank has called Finish.
func (s *Set) OnWorkDone() {
	s.workDoneTimer.Fire = func() {
		s.workDone = true
		s.news.Push(News{What: WorkDone})
		s.each(func(g *Group) {
			for _, c := range ordered.All(g.contacts) {
				g.tellWorkDone(c.Peer)
			}
		})
	}
	s.Clock.After(&s.workDoneTimer, workDoneDelay)
}

// WorkDone reports whether the peers are being told that this rank's work is done.
func (s *Set) WorkDone() bool { return s.workDone }

// tellWorkDone uses the lane of user data, so that all of that arrives first.
func (g *Group) tellWorkDone(p *peers.Peer) {
	s := g.set
	if s.workDone && !p.KnowsWorkDone && g.Healthy() && p.Link != nil && !p.Suspected && !s.Peers.IsMe(p.Seat) {
		p.KnowsWorkDone = true
		s.Peers.Send(p, mesh.Low, 0, &wire.Frame{Body: &wire.Frame_WorkDone{WorkDone: &wire.WorkDone{}}})
	}
}

// OnPeerWorkDone takes in that a peer's work is done.
func (s *Set) OnPeerWorkDone(p *peers.Peer) {
	if !p.Suspected { // else some of its data may be lost, and a poison is on the way
		p.WorkDone = true
		s.each(func(g *Group) { g.announce(Rewatch) })
	}
}

// HasStopped reports whether the member in a seat will send nothing more in the
// group, because it has closed that or its work is done.
func (g *Group) HasStopped(seat int) bool {
	if g.HasClosed(seat) {
		return true
	}
	p := g.set.Peers.Known(seat)
	return p != nil && p.WorkDone
}

// ErrStopped returns the error of a call that waits for such a member.
func (g *Group) ErrStopped(seat int) *messages.Error {
	if g.HasClosed(seat) {
		return g.ErrPeerClosed(seat)
	}
	return g.ErrWorkDone(seat)
}

// ErrWorkDone returns the error of a call that waits for a member whose work is done.
func (g *Group) ErrWorkDone(seat int) *messages.Error {
	return fault.New(messages.ErrPeerClosed, []int{seat}, "the work of %s has returned", g.set.Peers.Who(seat))
}
