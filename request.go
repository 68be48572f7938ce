package muster

import (
	"cmp"
	"context"
	"sync"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/overlap"
	"github.com/muster/muster/internal/rankctl"
	"github.com/muster/muster/messages"
)

// Request is a call that runs while its caller goes on. It has its place in the
// order of sends, receives or collectives when its Start call returns. Its context
// governs it until it is done, and only then are its buffers the caller's again.
// It is safe for concurrent use.
//
// A process that was started with GOMAXPROCS=1 has it raised to 2 while it leaves
// requests to run, since they would otherwise stand still while it computes.
type Request struct {
	id         messages.RequestID
	conn       *conn // nil if it failed at once
	done       chan struct{}
	message    Message
	err        error
	collective bool

	mu sync.Mutex
	// unwatch keeps the end of the context from cancelling the request.
	unwatch func() bool
}

// StartSend starts a [Group.Send].
func (g *Group) StartSend(ctx context.Context, to, tag int, data []byte) *Request {
	if err := g.ended(ctx, "send"); err != nil {
		return failed(err)
	}
	id := g.member.nextID()
	return g.member.begin(ctx, id, &messages.Send{ID: id, Group: g.info.ID, To: to, Tag: tag, Data: data})
}

// StartRecvInto starts a [Group.RecvInto].
func (g *Group) StartRecvInto(ctx context.Context, from, tag int, buf []byte) *Request {
	if err := g.ended(ctx, "recv"); err != nil {
		return failed(err)
	}
	id := g.member.nextID()
	return g.member.begin(ctx, id, &messages.RecvInto{ID: id, Group: g.info.ID, From: from, Tag: tag, Buf: buf})
}

// StartAllReduce starts an [AllReduce]. The group's later collectives run after it.
func StartAllReduce[T Number](ctx context.Context, g *Group, values []T, op ReduceOp) *Request {
	id := g.member.nextID()
	return g.member.begin(ctx, id, messages.AllReduce{ID: id, Group: g.info.ID, Values: messages.NumbersOf(values), Op: op})
}

// Wait returns what the blocking call would have, with a Message only for a
// receive. It may be called again.
func (r *Request) Wait() (Message, error) {
	if r == nil || r.done == nil {
		return Message{}, notStarted("the request")
	}
	r.attend(true)
	overlap.Wait(r.done)
	return r.message, r.err
}

// Done returns a channel that is closed when Wait would return at once.
func (r *Request) Done() <-chan struct{} {
	if r == nil || r.done == nil {
		return failed(nil).done
	}
	return r.done
}

// WaitAll waits for every request, even after one has failed. It returns the error
// of the first in the list that has one.
func WaitAll(requests ...*Request) error {
	var first error
	for i, r := range requests {
		_, err := r.Wait()
		if r == nil || r.done == nil {
			err = notStarted("requests[%d]", i)
		}
		first = cmp.Or(first, err)
	}
	return first
}

func notStarted(subject string, args ...any) error {
	return fault.In("wait", 0, fault.Invalid(subject+" is nil, or does not come from a Start call", args...))
}

func failed(err error) *Request {
	r := &Request{done: make(chan struct{}), err: err}
	close(r.done)
	return r
}

// begin is ask without the waiting.
func (c *conn) begin(ctx context.Context, id messages.RequestID, request any) *Request {
	ended := ctx.Err() != nil // a nil context panics here, before anything is under way
	r := &Request{id: id, conn: c, done: make(chan struct{})}
	if _, r.collective = request.(messages.AllReduce); r.collective {
		c.startedCollectives.Add(1)
	}
	c.post(id, request, r)
	r.attend(false)
	cancel := func() { c.tell(messages.Cancel{ID: id, Cause: c.cancelCause(ctx)}) }
	if ended {
		cancel()
	} else {
		r.watch(ctx, cancel)
	}
	overlap.Started() // even if it is done, since its bytes may still be queued
	return r
}

// attend tells the rank whether the caller waits, since only then can it be kept waiting.
func (r *Request) attend(waiting bool) {
	select {
	case <-r.done:
	default:
		r.conn.tell(rankctl.Attend{ID: r.id, Waiting: waiting})
	}
}

func (r *Request) watch(ctx context.Context, cancel func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.done:
	default:
		r.unwatch = context.AfterFunc(ctx, cancel)
	}
}

func (r *Request) answer(reply messages.Reply) {
	if overlap.Finished(); r.collective {
		r.conn.startedCollectives.Add(-1)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unwatch != nil {
		r.unwatch()
	}
	r.message, r.err, r.unwatch = reply.Message, reply.Err, nil
	close(r.done)
}

// requests returns those that are not done.
func (c *conn) requests() (all []*Request) {
	for _, w := range c.waiters.all() {
		if r, ok := w.(*Request); ok {
			all = append(all, r)
		}
	}
	return all
}

// adoptRequests frees from their contexts the requests that work has left behind.
// Work's context ends next. A collective that was cancelled by that would abort the
// job, where the peers should see a loss or a finish.
func (c *conn) adoptRequests() {
	for _, r := range c.requests() {
		r.mu.Lock()
		if r.unwatch != nil {
			r.unwatch()
		}
		r.mu.Unlock()
	}
}

// endRequests cancels the requests of a lost epoch, and waits until they have let go
// of their buffers.
func (c *conn) endRequests(loss error) {
	all := c.requests()
	for _, r := range all {
		c.tell(messages.Cancel{ID: r.id, Cause: loss})
	}
	for _, r := range all {
		<-r.done
	}
}
