package rank

import (
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

const (
	// poisonedCloseTime is how long closing a poisoned group waits for neighbours
	// that it has never heard from: they may need its table.
	poisonedCloseTime = time.Second
)

// closing is the state of a group between Close and its goodbye. The goodbye waits
// until every contact has acknowledged its data, so whoever hears of it, however
// indirectly, knows that nothing more will come.
type closing struct {
	requests []*request
	deadline time.Time
	err      *messages.Error
}

func (c *closing) notePoison(g *group, timeout time.Duration) {
	c.deadline = time.Now().Add(min(timeout, poisonedCloseTime))
	for _, contact := range g.contacts {
		if contact.userData && !g.closed.Has(contact.rank) {
			c.err = g.err
		}
	}
}

func (r *rank) close(q *request, id messages.GroupID) {
	switch v := q.view; {
	case r.epoch == nil && (id == messages.World || r.over != nil):
		r.leave(q, nil)
	case v == nil || v.key != 0:
		r.answer(q, messages.Reply{})
	default:
		r.wait(q, idle{})
		r.epoch.close(v.group, q)
	}
}

// close begins to close a group. The request may be nil.
func (e *epoch) close(g *group, q *request) {
	begun := g.closing != nil
	if !begun {
		g.closing = &closing{deadline: time.Now().Add(e.rank.cfg.FailureTimeout)}
	}
	if q != nil {
		g.closing.requests = append(g.closing.requests, q)
	}
	if begun {
		return
	}
	if g.poison != nil {
		g.closing.deadline = time.Now().Add(min(e.rank.cfg.FailureTimeout, poisonedCloseTime))
	}
	e.rank.wakeBy(g.closing.deadline)
	// Sends go on: they count as sent.
	e.rank.failAll(errClosed(), func(q *request) bool { return q.view != nil && q.view.group == g && q.op != "send" })
	e.advanceClose(g)
}

// unsettled returns the contacts that a goodbye has to wait for.
func (e *epoch) unsettled(g *group) (contacts []*contact) {
	for _, c := range g.contacts {
		switch {
		case e.hasClosed(g, c.rank) || c.fate != nil:
		case g.poison != nil && (c.heard || c.suspect || e.isMe(c.rank)):
		case c.unflushed || c.flushing || c.shipments > 0 || !c.heard && !e.isMe(c.rank):
			contacts = append(contacts, c)
		}
	}
	return contacts
}

// advanceClose does nothing unless the group is closing.
func (e *epoch) advanceClose(g *group) {
	if g.closing == nil || e.groups[g.key] != g {
		return
	}
	contacts := e.unsettled(g)
	for _, c := range contacts {
		if !c.flushing && (c.unflushed || !c.heard) && e.inquests[c.rank] == nil {
			c.flushing, c.unflushed = true, false
			frame := &wire.Frame{Body: &wire.Frame_Flush{Flush: &wire.Flush{}}}
			e.address(c.peer, g.key, frame).Send(mesh.Low, frame, nil)
		}
	}
	if len(contacts) == 0 {
		e.finishClose(g)
	}
}

func (e *epoch) onFlushed(p *peer, g *group, answer *wire.Flushed) {
	if g == nil || g.closing == nil || g.contacts[p.rank] == nil {
		return
	}
	c := g.contacts[p.rank]
	if e.inquests[p.rank] != nil {
		return // what it acknowledges may have had a gap
	}
	timeout := e.rank.cfg.FailureTimeout
	if answer.GetLater() {
		// Some other rank holds the peer up, and it needs time to find out which.
		g.extendClose(2*timeout + 2*inquestTime)
		return
	}
	c.flushing = false
	g.extendClose(timeout)
	// The peer has seen every envelope. What it has not pulled, it has no room for.
	seenAll := !c.unflushed
	for _, s := range e.shipments {
		if s.to == c && !s.moving && seenAll {
			s.abort(errClosed())
		}
	}
	c.userData = c.userData && (c.unflushed || c.shipments > 0)
	e.advanceClose(g)
}

// extendClose lets the closing of a healthy group take at least that much longer.
func (g *group) extendClose(wait time.Duration) {
	if deadline := time.Now().Add(wait); g.poison == nil && deadline.After(g.closing.deadline) {
		g.closing.deadline = deadline
	}
}

func (e *epoch) closeOverdue(g *group) {
	var stuck []int
	progressing := e.rank.endpoint.Paused() > 0
	for _, c := range e.unsettled(g) {
		stuck = append(stuck, c.rank)
		// Heartbeats and inquests bound both of these.
		progressing = progressing || c.shipments > 0 || e.inquests[c.rank] != nil
	}
	switch timeout := e.rank.cfg.FailureTimeout; {
	case g.poison != nil:
	case progressing:
		g.closing.deadline = time.Now().Add(min(timeout, inquestTime))
		e.rank.wakeBy(g.closing.deadline)
		return
	default:
		set := ranges.Of(stuck...)
		g.closing.err = fault.New(messages.ErrLost, set.Ranks(), "%s did not acknowledge this rank's data within %v", set.Named(), timeout)
		// A goodbye could overtake that data, so the peers get a poison.
		e.poison(g, fault.Lost(e.table.Members[stuck[0]], "it acknowledged nothing for %v", timeout))
	}
	if e.groups[g.key] == g {
		e.finishClose(g)
	}
}

func (e *epoch) finishClose(g *group) {
	c := g.closing
	if c.err == nil && g.poison == nil {
		c.err = unreceived(g)
	}
	e.dropGroup(g)
	r := e.rank
	if len(e.groups) == 0 && e.farewell == nil {
		r.ending.leaving, r.ending.requests = true, append(r.ending.requests, c.requests...)
		r.ending.note(c.err)
		e.sayGoodbye()
		r.end(errClosed())
		return
	}
	bye := &wire.Frame_Bye{Bye: &wire.Bye{}}
	for _, contact := range g.contacts {
		if g.poison == nil && !e.hasClosed(g, contact.rank) && !e.isMe(contact.rank) {
			e.tell(contact.peer, g.key, &wire.Frame{Body: bye})
		}
	}
	if g.key == worldKey && e.farewell == nil {
		e.toRoot(&wire.Frame{Body: bye})
	}
	for _, other := range e.groups {
		if g.key == worldKey {
			e.mend(other) // the world no longer watches for them
		}
	}
	if r.ending.leaving {
		r.ending.note(c.err)
	}
	for _, q := range c.requests {
		r.answer(q, closeReply(c.err))
	}
}

func closeReply(err *messages.Error) messages.Reply {
	if err == nil {
		return messages.Reply{}
	}
	return messages.Reply{Err: fault.In("close", 0, err)}
}

// dropGroup frees a group without a word to its members.
func (e *epoch) dropGroup(g *group) {
	delete(e.groups, g.key)
	if g.closing == nil {
		g.closing = &closing{}
	}
	if g.poison != nil && (len(e.tombs) < maxTombs || g.key == worldKey) {
		e.tombs[g.key] = g.poison
	}
	e.stopWork(g, errClosed())
	e.dropData(g)
	for _, v := range g.views {
		if v.members != nil {
			delete(e.views, v.id)
		}
	}
	if g.key == worldKey {
		delete(e.views, messages.World)
	}
	if g.proxy != e.rank.proxies.Main() {
		e.rank.proxies.Stop(g.proxy)
	}
}

func (e *epoch) dropGroups() {
	for _, g := range e.groups {
		e.dropGroup(g)
		for _, q := range g.closing.requests {
			e.rank.answer(q, closeReply(g.closing.err))
		}
	}
}
