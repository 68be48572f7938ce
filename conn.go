package muster

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

// conn turns an actor's answers into returns from blocking calls. It is a bare
// protoactor process, not an actor, so an answer wakes its caller directly.
type conn struct {
	system  *actor.ActorSystem
	self    *actor.PID
	target  actor.Process
	lastID  atomic.Uint64
	idleBox atomic.Pointer[replyBox] // most callers make one call at a time
	ids     chan messages.Listening
	stopped chan struct{}
	// life is Run's context, or nil. The rank leaves its job when that ends.
	life context.Context

	mu      sync.Mutex
	waiters map[messages.RequestID]waiter
}

// A waiter runs on the actor's goroutine, so it must not block.
type waiter interface{ answer(messages.Reply) }

type replyBox struct{ c chan messages.Reply }

func (b *replyBox) answer(r messages.Reply) { b.c <- r }

func connect(system *actor.ActorSystem, pid *actor.PID) *conn {
	c := &conn{
		system:  system,
		ids:     make(chan messages.Listening, 1),
		stopped: make(chan struct{}),
		waiters: map[messages.RequestID]waiter{},
	}
	c.self, _ = system.ProcessRegistry.Add(c, "muster-caller-"+rand.Text())
	// Holding the process keeps late calls, and their payloads, out of the
	// dead-letter log.
	target, found := system.ProcessRegistry.Get(pid)
	if !found {
		c.terminated()
		return c
	}
	c.target = target
	target.SendSystemMessage(pid, &actor.Watch{Watcher: c.self})
	return c
}

func (c *conn) nextID() messages.RequestID { return messages.RequestID(c.lastID.Add(1)) }

func (c *conn) tell(message any) {
	select {
	case <-c.stopped:
	default:
		c.target.SendUserMessage(nil, &actor.MessageEnvelope{Message: message, Sender: c.self})
	}
}

// post sends a request. Its waiter is answered exactly once.
func (c *conn) post(id messages.RequestID, request any, w waiter) {
	c.mu.Lock()
	open := c.waiters != nil
	if open {
		c.waiters[id] = w
	}
	c.mu.Unlock()
	if open {
		c.tell(request)
	} else {
		w.answer(stoppedReply())
	}
}

// ask waits for the answer even after ctx ends: only then has the actor let go
// of the caller's buffers.
func (c *conn) ask(ctx context.Context, id messages.RequestID, request any) messages.Reply {
	done := ctx.Done() // a nil context panics here, before anything is under way
	reply := c.idleBox.Swap(nil)
	if reply == nil {
		reply = &replyBox{make(chan messages.Reply, 1)}
	}
	defer c.idleBox.Store(reply)
	c.post(id, request, reply)
	if len(reply.c) > 0 { // an idle actor has run on this goroutine, and may be done
		return <-reply.c
	}
	select {
	case r := <-reply.c:
		return r
	case <-done:
		c.tell(messages.Cancel{ID: id, Cause: c.cancelCause(ctx)})
		return <-reply.c
	}
}

func (c *conn) identify() messages.Listening {
	c.tell(messages.Identify{})
	select {
	case l := <-c.ids:
		return l
	case <-c.stopped:
		return messages.Listening{Err: stoppedReply().Err}
	}
}

// SendUserMessage implements actor.Process.
func (c *conn) SendUserMessage(_ *actor.PID, message any) {
	switch m := actor.UnwrapEnvelopeMessage(message).(type) {
	case messages.Reply:
		c.Answer(m)
	case messages.Listening:
		c.ids <- m
	}
}

// Answer implements mailbox.Caller.
func (c *conn) Answer(m messages.Reply) {
	c.mu.Lock()
	w := c.waiters[m.ID]
	delete(c.waiters, m.ID)
	c.mu.Unlock()
	if w != nil {
		w.answer(m)
	}
}

// SendSystemMessage implements actor.Process.
func (c *conn) SendSystemMessage(_ *actor.PID, message any) {
	if _, ok := message.(*actor.Terminated); ok {
		c.terminated()
	}
}

// Stop implements actor.Process.
func (c *conn) Stop(*actor.PID) {}

// NeverBlocks implements mailbox.Prompt.
func (c *conn) NeverBlocks() {}

func (c *conn) terminated() {
	c.mu.Lock()
	waiters := c.waiters
	c.waiters = nil
	c.mu.Unlock()
	if waiters == nil {
		return
	}
	c.system.ProcessRegistry.Remove(c.self)
	close(c.stopped)
	for _, w := range waiters {
		w.answer(stoppedReply())
	}
}

func stoppedReply() messages.Reply {
	return messages.Reply{Err: fault.New(ErrClosed, nil, "the actor has stopped"), Stopping: true}
}

// cancelCause returns why a call's context has ended, marked if that is because the
// rank's life has.
func (c *conn) cancelCause(ctx context.Context) error {
	cause := contextError(ctx)
	if c.life != nil && c.life.Err() != nil && errors.Is(cause, context.Cause(c.life)) {
		return fault.LeavingFor(cause)
	}
	return cause
}

// contextError returns an error that matches both ctx's error and its cause.
func contextError(ctx context.Context) error {
	cause := context.Cause(ctx)
	if errors.Is(cause, ctx.Err()) {
		return cause
	}
	return fault.Also(fault.New(cause, nil, "%v", cause), ctx.Err()).Err
}
