package rank

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

// describe returns what all requests have in common, or an empty op for any other
// message.
func describe(message any) (op string, id messages.RequestID, group messages.GroupID) {
	switch m := message.(type) {
	case messages.Send:
		return "send", m.ID, m.Group
	case messages.Recv:
		return "recv", m.ID, m.Group
	case messages.RecvInto:
		return "recv", m.ID, m.Group
	case messages.Call:
		return "call", m.ID, m.Group
	case messages.Subset:
		return "subset", m.ID, m.Group
	case messages.Local:
		return "local", m.ID, m.Group
	case messages.Abort:
		return "abort", m.ID, m.Group
	case messages.Done:
		return "done", m.ID, m.Group
	case messages.Close:
		return "close", m.ID, m.Group
	case messages.Leave:
		return "close", m.ID, messages.World
	case messages.Join:
		return "join", m.ID, messages.World
	case messages.Rejoin:
		return "rejoin", m.ID, m.Group
	}
	if call, ok := collective.Parse(message); ok {
		return call.Op.String(), call.ID, call.Group
	}
	return "", 0, 0
}

func errClosed() *messages.Error { return fault.New(messages.ErrClosed, nil, "the group is closed") }

// bounce answers a request that the actor will never see.
func bounce(system *actor.ActorSystem, sender *actor.PID, message any) {
	if op, id, _ := describe(message); op != "" && sender != nil {
		err := fault.New(messages.ErrClosed, nil, "the rank actor has stopped or is restarting")
		system.Root.Send(sender, messages.Reply{ID: id, Err: fault.In(op, 0, err)})
	}
}

func (r *rank) onRequest(sender *actor.PID, message any) {
	op, id, group := describe(message)
	if op == "" {
		r.log.Post(r.log.Warn().Type("type", message), "a message is not a request")
		r.outbox.Refuse("rank", sender, message)
		return
	}
	q := r.spares.request.take()
	*q = request{id: id, sender: sender, op: op, peer: messages.AnyRank}
	r.inHand = q
	switch {
	case len(r.pending) >= maxPending && op != "close" && op != "abort":
		r.fail(q, fault.Invalid("the rank has %d unanswered requests already", maxPending))
	case r.pending[q.key()] != nil && sender != nil:
		r.fail(q, fault.Invalid("request %d of this sender is still unanswered", id))
	default:
		r.dispatch(q, group, message)
	}
	r.inHand = nil
}

func (r *rank) dispatch(q *request, group messages.GroupID, message any) {
	if r.epoch != nil {
		q.view = r.epoch.view(group)
	}
	switch m := message.(type) {
	case messages.Join:
		r.awaitEpoch(q)
	case messages.Rejoin:
		r.rejoin(q, m.Timeout)
	case messages.Leave:
		r.leave(q, m.Cause)
	case messages.Close:
		r.close(q, group)
	default:
		switch {
		case r.over != nil:
			r.fail(q, r.over)
		case r.epoch == nil && group == messages.World:
			r.fail(q, fault.Invalid("the group has not formed yet: wait for Ready"))
		case q.view == nil || q.view.group.closing != nil:
			r.fail(q, errClosed())
		default:
			r.epoch.dispatch(q, message)
		}
	}
}

func (e *epoch) dispatch(q *request, message any) {
	g := q.view.group
	switch m := message.(type) {
	case messages.Subset:
		e.subset(q, m.Ranks, m.Tag)
		return
	case messages.Local:
		e.local(q)
		return
	case messages.Abort:
		e.abort(g, m.Cause)
		e.rank.answer(q, messages.Reply{})
		return
	}
	if g.poison != nil {
		e.rank.fail(q, g.err)
		return
	}
	switch m := message.(type) {
	case messages.Send:
		e.send(q, m.To, m.Tag, m.Data)
	case messages.Recv:
		e.recv(q, m.From, m.Tag, nil, false)
	case messages.RecvInto:
		e.recv(q, m.From, m.Tag, m.Buf, true)
	case messages.Call:
		e.call(q, m.To, m.Method, m.Request)
	case messages.Done:
		e.rank.wait(q, idle{})
	default:
		e.enter(q, message)
	}
}
