package groups

import (
	"time"

	"github.com/muster/muster/actors/rank/internal/clock"
	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

const (
	// poisonedCloseTime is how long closing a poisoned group waits for neighbours
	// that it has never heard from: they may need its table.
	poisonedCloseTime = time.Second
	// VerdictTime is the longest that a suspicion usually lasts.
	VerdictTime = time.Second
)

// closer takes a group from Close to its goodbye. The goodbye waits until every
// contact has acknowledged its data, so whoever hears of it, however indirectly,
// knows that nothing more will come.
type closer struct {
	group    *Group
	deadline clock.Timer
	err      *messages.Error
}

// Close begins to close the group, unless it has begun.
func (g *Group) Close() {
	if g.closer != nil {
		return
	}
	g.closer = &closer{group: g}
	g.closer.deadline.Fire = g.closer.overdue
	g.closer.startDeadline()
	g.announce(Closing)
	g.note(closing)
}

// CloseAll begins to close every group.
func (s *Set) CloseAll() { s.each((*Group).Close) }

// CloseErr returns why a closed group may not have delivered its data, or nil.
func (g *Group) CloseErr() *messages.Error { return g.closer.err }

func (c *closer) startDeadline() {
	s := c.group.set
	wait := s.FailureTimeout
	if c.group.poison != nil {
		wait = min(wait, poisonedCloseTime)
	}
	s.Clock.After(&c.deadline, wait)
}

func (c *closer) onPoison() {
	c.startDeadline()
	for _, contact := range c.group.contacts {
		if contact.userData && !c.group.closed.Has(contact.Seat) {
			c.err = c.group.err
		}
	}
}

// unsettled returns the contacts that the goodbye has to wait for.
func (c *closer) unsettled() (contacts []*Contact) {
	g := c.group
	for _, contact := range ordered.All(g.contacts) {
		inEpoch := contact.Heard || g.set.Peers.IsMe(contact.Seat)
		switch {
		case g.HasClosed(contact.Seat) || contact.Loss != nil:
		case g.poison != nil && (inEpoch || contact.OutOfTouch):
		case contact.unflushed || contact.flushing || contact.transfers > 0 || !inEpoch:
			contacts = append(contacts, contact)
		}
	}
	return contacts
}

func (c *closer) advance() {
	contacts := c.unsettled()
	for _, contact := range contacts {
		if !contact.flushing && (contact.unflushed || !contact.Heard) && !contact.Suspected {
			contact.flushing, contact.unflushed = true, false
			c.group.set.Peers.Send(contact.Peer, mesh.Low, c.group.Key, &wire.Frame{Body: &wire.Frame_Flush{Flush: &wire.Flush{}}})
		}
	}
	if len(contacts) == 0 {
		c.finish()
	}
}

// OnFlush acknowledges all that a closing peer has sent in a group.
func (s *Set) OnFlush(from *peers.Peer, key uint64) {
	s.Admit(from, key)
	s.Peers.Tell(from, key, flushedFrame(&wire.Flushed{}))
}

func flushedFrame(answer *wire.Flushed) *wire.Frame {
	return &wire.Frame{Body: &wire.Frame_Flushed{Flushed: answer}}
}

// OnFlushed takes in such an acknowledgement.
func (s *Set) OnFlushed(from *peers.Peer, key uint64, answer *wire.Flushed) {
	g := s.open[key]
	// What a suspected peer acknowledges may have had a gap.
	if g == nil || g.closer == nil || g.contacts[from.Seat] == nil || from.Suspected {
		return
	}
	if answer.GetLater() {
		// Some other rank holds the peer up, and the peer needs time to find out which.
		g.closer.extend(2*s.FailureTimeout + 2*VerdictTime)
		return
	}
	contact := g.contacts[from.Seat]
	contact.flushing = false
	contact.userData = contact.userData && (contact.unflushed || contact.transfers > 0)
	if !contact.unflushed {
		s.news.Push(News{What: Flushed, Group: g, Peer: from})
	}
	g.closer.extend(s.FailureTimeout)
	g.note(closing)
}

// extend lets the closing of a healthy group take at least that much longer.
func (c *closer) extend(wait time.Duration) {
	if c.group.poison == nil {
		c.group.set.Clock.NotBefore(&c.deadline, wait)
	}
}

func (c *closer) overdue() {
	g, s := c.group, c.group.set
	var stuck []int
	progressing := s.Paused() > 0
	for _, contact := range c.unsettled() {
		stuck = append(stuck, contact.Seat)
		// Heartbeats bound a transfer, and a suspicion has a deadline of its own.
		progressing = progressing || contact.transfers > 0 || contact.Suspected
	}
	switch {
	case g.poison != nil || stuck == nil:
	case progressing:
		s.Clock.After(&c.deadline, min(s.FailureTimeout, VerdictTime))
		return
	default:
		seats := ranges.Of(stuck...)
		c.err = fault.New(messages.ErrLost, seats.Ranks(), "%s did not acknowledge this rank's data within %v", seats.Named(), s.FailureTimeout)
		// A goodbye could overtake that data, so the peers get a poison.
		g.Poison(fault.Lost(s.Peers.Member(seats.First(1)[0]), "it acknowledged nothing for %v", s.FailureTimeout))
	}
	c.finish()
}

func (c *closer) finish() {
	g, s := c.group, c.group.set
	if g.remove(); len(s.open) == 0 {
		g.announce(AllClosed) // one goodbye will do for all groups: see SayGoodbye
		return
	}
	for _, contact := range ordered.All(g.contacts) {
		if g.poison == nil && !g.HasClosed(contact.Seat) && !s.Peers.IsMe(contact.Seat) {
			s.Peers.Tell(contact.Peer, g.Key, byeFrame(&wire.Bye{}))
		}
	}
	if g.IsWorld() {
		s.sayByeToRoot(&wire.Bye{})
		s.each(func(split *Group) { split.note(watching) }) // the world no longer watches for them
	}
	g.announce(Closed)
}

// remove forgets a group without a word to its members.
func (g *Group) remove() {
	s := g.set
	delete(s.open, g.Key)
	if g.closer == nil {
		g.closer = &closer{group: g}
	}
	s.Clock.Stop(&g.closer.deadline)
	s.Clock.Stop(&g.watchTimer)
	if g.poison != nil {
		s.former.put(g.Key, g.poison)
	}
	for v := range g.Views() {
		if v.Members != nil {
			delete(s.views, v.id)
		}
	}
	if g.IsWorld() {
		delete(s.views, messages.World)
	}
}
