package rank

import (
	"context"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

// maxPending bounds the unanswered requests of one rank.
const maxPending = 1 << 20

type requestKey struct {
	sender string
	id     messages.RequestID
}

// request is a caller's operation, from its arrival to its one answer.
type request struct {
	id     messages.RequestID
	sender *actor.PID
	op     string
	seq    uint64 // of a collective
	view   *view
	// A send, receive or call is with this world rank, or with AnyRank.
	peer, tag int

	since    time.Time
	task     task // set while it waits
	answered bool
}

// task is what a waiting request has under way.
type task interface {
	// withdraw lets go of the caller's buffers. It reports whether it came too
	// late, so that the request has in fact succeeded.
	withdraw() (late bool)
}

// idle is the task of a request that only waits for an event.
type idle struct{}

func (idle) withdraw() bool { return false }

func (q *request) key() requestKey { return requestKey{q.sender.GetId(), q.id} }

// wait keeps a request that could not be answered at once.
func (r *rank) wait(q *request, t task) {
	if q.answered {
		return
	}
	if q.sender == nil {
		q.id = messages.RequestID(newID()) // nobody can name it, and it must not collide
	}
	q.task, q.since = t, time.Now()
	r.pending[q.key()] = q
}

func (r *rank) answer(q *request, reply messages.Reply) {
	if q.answered {
		return
	}
	q.answered = true
	if q.task != nil {
		delete(r.pending, q.key())
	}
	if reply.ID = q.id; q.sender != nil {
		r.outbox.Send(q.sender, reply)
	}
}

// answerAndReuse answers a request that nothing refers to any more.
func (r *rank) answerAndReuse(q *request, reply messages.Reply) {
	r.answer(q, reply)
	r.spares.request.put(q)
}

// fail withdraws a request and answers it.
func (r *rank) fail(q *request, err *messages.Error) {
	switch {
	case q.answered:
	case q.task != nil && q.task.withdraw():
		r.answer(q, messages.Reply{})
	case q.op == "done":
		r.answer(q, messages.Reply{Err: fault.In("", 0, err)})
	default:
		r.answer(q, messages.Reply{Err: fault.In(q.op, q.seq, err)})
	}
}

// failAll fails the waiting requests that match, Done before the others.
func (r *rank) failAll(err *messages.Error, match func(*request) bool) {
	for _, done := range []bool{true, false} {
		for _, q := range r.pending {
			if (q.op == "done") == done && q.op != "close" && match(q) {
				r.fail(q, err)
			}
		}
	}
}

func (r *rank) cancel(sender *actor.PID, m messages.Cancel) {
	q := r.pending[requestKey{sender.GetId(), m.ID}]
	if q == nil || q.op == "close" {
		return
	}
	cause := m.Cause
	if cause == nil {
		cause = context.Canceled
	}
	if r.epoch != nil && r.epoch.cancelWithWorld(q, cause) {
		return
	}
	waited := time.Since(q.since).Round(time.Millisecond)
	switch t := q.task.(type) {
	case *run:
		r.epoch.giveUp(t, cause, waited)
	case *receive:
		t.cancel(fault.New(cause, nil, "%v after %v of waiting for %s", cause, waited, t))
	case awaiting:
		r.giveUpJoining(cause)
	default:
		r.fail(q, fault.New(cause, nil, "%v after %v", cause, waited))
	}
}
