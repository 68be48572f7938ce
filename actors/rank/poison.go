package rank

import (
	"errors"
	"slices"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// maxTombs bounds the closed groups whose poison is remembered. A peer that asks
// about an older one is told that it has been closed.
const maxTombs = 256

func (e *epoch) abort(g *group, reason error) {
	me := e.rank.me()
	cause := fault.Cause(wire.Cause_ABORTED, []int{me.Rank}, "aborted by %s: %s", fault.Who(me), fault.Reason(reason))
	err := fault.OfCause(cause, e.size())
	if reason != nil {
		err = fault.Also(err, opaque{reason})
	}
	e.poisonAs(g, cause, err)
}

// opaque lets an abort match its cause, without taking on the kind of a muster
// error that was given as one: an abort is final, and a loss is not.
type opaque struct{ error }

func (o opaque) Is(target error) bool {
	return target != messages.ErrLost && target != messages.ErrMismatch && errors.Is(o.error, target)
}

func (e *epoch) poison(g *group, cause *wire.Cause) {
	if g.poison == nil {
		e.poisonAs(g, cause, fault.OfCause(cause, e.size()))
	}
}

// reportPoison tells the root of the world group's poison, if it has one.
func (e *epoch) reportPoison() {
	cause := e.tombs[worldKey]
	if world := e.groups[worldKey]; world != nil {
		cause = world.poison
	}
	if cause != nil {
		e.toRoot(&wire.Frame{Body: &wire.Frame_Poison{Poison: cause}})
	}
}

func (e *epoch) poisonAll(cause *wire.Cause, err *messages.Error) {
	for _, g := range e.groups {
		e.poisonAs(g, cause, err)
	}
}

// onPoison is for a cause that a peer or the root has passed on.
func (e *epoch) onPoison(key uint64, cause *wire.Cause) {
	cause.Text = fault.Text(cause.GetText())
	if key == worldKey {
		e.hearsay = cause
	}
	lost := e.noteFate(cause)
	if g := e.groups[key]; g != nil {
		e.poison(g, cause)
	}
	e.spreadLoss(lost, cause)
}

// declare is for a loss that this rank has found.
func (e *epoch) declare(cause *wire.Cause) { e.spreadLoss(e.noteFate(cause), cause) }

// noteFate returns the peer that a cause has newly put out of reach, which may be
// this rank itself, or nil.
func (e *epoch) noteFate(cause *wire.Cause) *peer {
	if cause.GetKind() != wire.Cause_LOST {
		return nil
	}
	blamed := fault.Blamed(cause, e.size())
	if len(blamed) == 2 && slices.ContainsFunc(blamed, e.isMe) {
		blamed = slices.DeleteFunc(blamed, e.isMe)
	}
	if len(blamed) != 1 || e.peer(blamed[0]).fate != nil {
		return nil
	}
	p := e.peer(blamed[0])
	p.fate = cause
	return p
}

// spreadLoss poisons the groups in which a lost peer is a contact. Only contacts
// are sure to know whether it had closed the group; the others hear from them.
func (e *epoch) spreadLoss(p *peer, cause *wire.Cause) {
	if p == nil {
		return
	}
	e.closeInquest(p, wire.ProbeResult_UNREACHABLE)
	for _, g := range e.groups {
		if e.isMe(p.rank) || g.contacts[p.rank] != nil && !e.hasClosed(g, p.rank) {
			e.poison(g, cause)
		}
	}
	for _, g := range e.groups {
		e.mend(g)
		e.advanceClose(g)
	}
}

// poisonAs floods a poison, and then ends all work in its group with err. That
// order matters, since a program may exit as soon as a call fails.
func (e *epoch) poisonAs(g *group, cause *wire.Cause, err *messages.Error) {
	if g.poison != nil {
		return
	}
	g.poison, g.err, e.poisoned = cause, err, true
	if e.loss == nil && cause.GetKind() == wire.Cause_LOST {
		e.loss = cause
	}
	e.rank.log.Post(e.rank.log.Info().Err(err).Str("group", g.whole.name()), "poisoned")
	if g.closing != nil {
		g.closing.notePoison(g, e.rank.cfg.FailureTimeout)
		e.rank.wakeBy(g.closing.deadline)
	}

	// Any peer may hear this rank's goodbye, so each must hear the poison first.
	if g.key == worldKey {
		if cause != e.hearsay {
			e.reportPoison()
		}
		for _, p := range e.peers {
			e.meet(g, p)
		}
	} else {
		for _, m := range g.whole.members {
			if p := e.peers[m.Rank]; p != nil {
				e.meet(g, p)
			}
		}
	}
	for _, c := range g.contacts {
		e.tellPoison(g, c)
	}
	e.mend(g)

	e.stopWork(g, err)
	e.dropData(g)
	if g.key == worldKey && g.closing == nil && e.farewell == nil {
		e.rank.tellParent(messages.Aborted{Rank: e.rank.cfg.Rank, Epoch: g.epoch, Err: fault.In("", 0, err)})
	}
	e.advanceClose(g)
}

// stopWork fails the group's waiting calls, and cancels its handlers.
func (e *epoch) stopWork(g *group, err *messages.Error) {
	e.rank.failAll(err, func(q *request) bool { return q.view != nil && q.view.group == g })
	e.cancelServing(func(s *serving) bool { return s.group == g })
}

func (e *epoch) tellPoison(g *group, c *contact) {
	// A lost peer that is still connected is told, since it may wake up.
	if c.told || e.isMe(c.rank) || e.hasClosed(g, c.rank) || c.link == nil && (c.fate != nil || c.suspect) {
		return
	}
	c.told = true
	if g.key != worldKey {
		e.retellWorld(c.peer)
	}
	e.tell(c.peer, g.key, &wire.Frame{Body: &wire.Frame_Poison{Poison: g.poison}})
}

// retellWorld makes sure that a peer hears of the world's poison before any news
// that it might mistake for the cause.
func (e *epoch) retellWorld(p *peer) {
	if g := e.groups[worldKey]; g != nil && g.poison != nil || e.tombs[worldKey] != nil {
		e.groupOrRefuse(p, worldKey)
	}
}

// cancelWithWorld ends a call on a split with the world's poison, if that is what
// has ended its context, as under Run. It reports whether it was.
func (e *epoch) cancelWithWorld(q *request, reason error) bool {
	world := e.groups[worldKey]
	if world == nil || world.poison == nil || !errors.Is(reason, world.err.Err) {
		return false
	}
	err := fault.Also(world.err, reason)
	switch t := q.task.(type) {
	case *run:
		e.poisonAs(q.view.group, world.poison, err)
	case *receive:
		t.cancel(err)
	default:
		e.rank.fail(q, err)
	}
	return true
}

// blameSelf poisons every group with the loss of this rank.
func (e *epoch) blameSelf(why string) { e.declare(fault.Lost(e.rank.me(), "%s", why)) }

// abandon leaves the epoch without closing: every group is poisoned for the
// peers, and closed for the caller.
func (e *epoch) abandon(cause *wire.Cause) {
	e.farewell = cause
	e.poisonAll(cause, errClosed())
	e.dropGroups()
}
