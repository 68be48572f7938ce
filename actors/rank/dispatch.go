package rank

import (
	"cmp"
	"context"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/rank/internal/eviction"
	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/rankctl"
	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/messages"
)

// byPointer returns sends and receives as the blocking API posts them, which saves it an
// allocation. Their memory is the caller's again once they are answered.
func byPointer(message any) any {
	switch m := message.(type) {
	case messages.Send:
		return &m
	case messages.Recv:
		return &m
	case messages.RecvInto:
		return &m
	}
	return message
}

// describe returns what all requests have in common. For a collective it also fills call.
func describe(message any, call *collective.Call) (h requests.Header, ok bool) {
	header := func(kind requests.Kind, op string, id messages.RequestID, group messages.GroupID) (requests.Header, bool) {
		return requests.Header{Kind: kind, Op: op, ID: id, Group: group}, true
	}
	switch m := message.(type) {
	case *messages.Send:
		if m != nil {
			return header(requests.Send, "send", m.ID, m.Group)
		}
	case *messages.Recv:
		if m != nil {
			return header(requests.Recv, "recv", m.ID, m.Group)
		}
	case *messages.RecvInto:
		if m != nil {
			return header(requests.Recv, "recv", m.ID, m.Group)
		}
	case messages.Call:
		return header(requests.Call, "call", m.ID, m.Group)
	case rankctl.Resume:
		return header(requests.Collective, m.Op.String(), m.ID, m.Group)
	case messages.Subset:
		return header(requests.Query, "subset", m.ID, m.Group)
	case messages.Local:
		return header(requests.Query, "local", m.ID, m.Group)
	case messages.Stats:
		return header(requests.Query, "stats", m.ID, messages.World)
	case messages.Abort:
		return header(requests.Abort, "abort", m.ID, m.Group)
	case messages.Evict:
		return header(requests.Abort, "evict", m.ID, m.Group)
	case messages.Done:
		return header(requests.Done, "done", m.ID, m.Group)
	case messages.Close:
		return header(requests.Close, "close", m.ID, m.Group)
	case messages.Leave:
		return header(requests.Close, "close", m.ID, messages.World)
	case messages.Join:
		return header(requests.Join, "join", m.ID, messages.World)
	case messages.Rejoin:
		return header(requests.Join, "rejoin", m.ID, m.Group)
	}
	if *call, ok = collective.Parse(message); !ok {
		return h, false
	}
	return header(requests.Collective, call.Op.String(), call.ID, call.Group)
}

// bounce answers a request that the actor will never see.
func bounce(system *actor.ActorSystem, sender *actor.PID, message any) {
	if late, ok := message.(rankctl.TooLate); ok {
		message = late.Request
	}
	if h, ok := describe(byPointer(message), &collective.Call{}); ok && sender != nil {
		err := fault.New(messages.ErrClosed, nil, "the rank actor has stopped or is restarting")
		system.Root.Send(sender, messages.Reply{ID: h.ID, Err: fault.In(h.Op, 0, err)})
	}
}

func (r *rank) onRequest(sender *actor.PID, message any) {
	header, ok := describe(message, &r.call)
	if !ok {
		r.log.Post(r.log.Warn().Type("type", message), "a message is not a request")
		r.outbox.Refuse("rank", sender, message)
		return
	}
	if header.Kind == requests.Join {
		r.shareTally(sender)
	}
	if q := r.requests.Open(sender, header); q != nil {
		r.dispatch(q, message)
	}
	if header.Kind == requests.Collective {
		r.call = collective.Call{} // it has the caller's buffers
	}
}

func (r *rank) dispatch(q *requests.Request, message any) {
	var view *groups.View
	if r.epoch != nil {
		view = r.epoch.groups.View(q.Group)
	}
	switch m := message.(type) {
	case messages.Join:
		r.awaitEpoch(q)
	case messages.Rejoin:
		r.rejoin(q, view, m.Timeout)
	case messages.Stats:
		r.requests.Answer(q, messages.Reply{Stats: tally.ByName(r.requests.Tally.Totals())})
	case messages.Leave:
		r.requests.Wait(q, nil)
		r.leave(m.Cause)
	case messages.Close:
		r.close(q, view)
	default:
		switch {
		case r.ending.over != nil:
			r.requests.Fail(q, r.ending.over)
		case r.epoch == nil && q.Group == messages.World:
			r.requests.Fail(q, fault.Invalid("the group has not formed yet: wait for Ready"))
		case view == nil || view.Group.IsClosing():
			r.requests.Fail(q, groups.ErrClosed())
		default:
			q.View = view
			r.epoch.dispatch(q, message, &r.call)
		}
	}
}

// dispatch hands a request on an open group to its part.
func (e *epoch) dispatch(q *requests.Request, message any, call *collective.Call) {
	g := q.View.Group
	if g.Err() != nil && q.Kind != requests.Query && q.Kind != requests.Abort {
		e.requests.Fail(q, g.Err())
		return
	}
	switch m := message.(type) {
	case *messages.Send:
		e.requests.Count(q, tally.Send, len(m.Data))
		e.matcher.Send(q, m.To, m.Tag, m.Data)
	case *messages.Recv:
		e.requests.Count(q, tally.Recv, 0)
		e.matcher.Recv(q, m.From, m.Tag, nil)
	case *messages.RecvInto:
		buf := m.Buf
		if buf == nil {
			buf = []byte{}
		}
		e.requests.Count(q, tally.Recv, 0)
		e.matcher.Recv(q, m.From, m.Tag, buf)
	case messages.Call:
		e.requests.Count(q, tally.ProxyCall, len(m.Request))
		e.caller.Call(q, m.To, m.Method, m.Request)
	case messages.Subset:
		if subset, err := q.View.Subset(m.Ranks, m.Tag); err != nil {
			e.requests.Fail(q, err)
		} else {
			e.requests.Answer(q, messages.Reply{Group: subset.Describe()})
		}
	case messages.Local:
		e.requests.Answer(q, messages.Reply{Group: q.View.Local().Describe()})
	case messages.Abort:
		g.Abort(m.Cause)
		e.requests.Answer(q, messages.Reply{})
	case messages.Evict:
		e.evict(q, m)
	case messages.Done:
		e.requests.Wait(q, nil)
	case rankctl.Resume:
		q.Since = q.Since.Add(-m.Waited)
		q.AttendedSince = q.Since
		e.requests.Count(q, tally.OpOf(m.Op), m.Given)
		e.collectives.Resume(q)
	default:
		if call.Op == collective.Finish {
			e.groups.OnWorkDone()
		}
		e.requests.Count(q, tally.OpOf(call.Op), call.Given(q.View.Rank))
		e.collectives.Enter(q, call)
	}
}

func (e *epoch) evict(q *requests.Request, m messages.Evict) {
	err := e.joiner.NeedRootLevel(eviction.Level, "evict")
	if err == nil {
		err = e.evictor.Evict(q.View, m.Member, m.Cause)
	}
	if err != nil {
		e.requests.Fail(q, err)
	} else {
		e.requests.Answer(q, messages.Reply{})
	}
}

func (r *rank) lend(m rankctl.Borrow) {
	if r.epoch == nil {
		return
	}
	if view := r.epoch.groups.View(m.Group); view != nil {
		m.Into.Store(r.epoch.collectives.Loan(view))
	}
}

func (r *rank) cancel(sender *actor.PID, m messages.Cancel) {
	switch q, reason := r.requests.Find(sender, m.ID), cmp.Or(m.Cause, context.Canceled); {
	case q == nil || q.Kind == requests.Close:
	case q.Kind == requests.Join:
		r.joiner.GiveUp(reason)
	default:
		r.requests.Cancel(q, reason, r.epoch.groups.World())
	}
}
