package muster

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/messages"
)

// conn turns an actor's answers into returns from blocking calls. It is a bare
// protoactor process, not an actor, so an answer wakes its caller directly.
type conn struct {
	system  *actor.ActorSystem
	self    *actor.PID
	target  actor.Process
	lastID  atomic.Uint64
	idle    atomic.Pointer[call] // most callers make one call at a time
	poller  mesh.Poller
	ids     chan messages.Listening
	stopped chan struct{}
	tally   atomic.Pointer[tally.Tally]
	// startedCollectives counts those that are not done. One may still be in the actor's
	// mailbox, where a collective on a loan would overtake it.
	startedCollectives atomic.Int32
	// life is Run's context, or nil. The rank leaves its job when that ends.
	life context.Context

	waiters waiters
}

func connect(system *actor.ActorSystem, pid *actor.PID) *conn {
	c := &conn{
		system:  system,
		ids:     make(chan messages.Listening, 1),
		stopped: make(chan struct{}),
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
		c.target.SendUserMessage(nil, c.envelope(message))
	}
}

func (c *conn) envelope(message any) *actor.MessageEnvelope {
	return &actor.MessageEnvelope{Message: message, Sender: c.self}
}

// post sends a request. Its waiter is answered exactly once.
func (c *conn) post(id messages.RequestID, request any, w waiter) {
	c.postEnvelope(id, c.envelope(request), w)
}

func (c *conn) postEnvelope(id messages.RequestID, request *actor.MessageEnvelope, w waiter) {
	if c.waiters.add(id, w) {
		c.target.SendUserMessage(nil, request)
	} else {
		w.answer(stoppedReply())
	}
}

// ask posts a request, and waits for its answer.
func (c *conn) ask(ctx context.Context, id messages.RequestID, request any) messages.Reply {
	return c.newCall().ask(ctx, id, request)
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
	if w := c.waiters.take(m.ID); w != nil {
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
	waiters, wasOpen := c.waiters.close()
	if !wasOpen {
		return
	}
	c.system.ProcessRegistry.Remove(c.self)
	close(c.stopped)
	for _, w := range ordered.All(waiters) {
		w.answer(stoppedReply())
	}
}

func stoppedReply() messages.Reply {
	return messages.Reply{Err: fault.New(ErrClosed, nil, "the actor has stopped"), Stopping: true}
}

// cancelCause returns why a call's context has ended, marked if that is because the
// rank's life has.
func (c *conn) cancelCause(ctx context.Context) error {
	cause := fault.OfContext(ctx)
	if c.life != nil && c.life.Err() != nil && errors.Is(cause, context.Cause(c.life)) {
		return fault.LeavingFor(cause)
	}
	return cause
}
