package mailbox

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"
)

// gate takes an actor's place in the process registry, so that it sees mail before
// the user's mailbox does. The stock mailboxes drop the sender of a batch, and all
// that is queued when their actor stops. A gate lasts through restarts.
type gate struct {
	mailbox actor.Process
	outbox  *Outbox
	// intake, if set, holds mail until the mailbox has room, so that no sender waits.
	intake               *lanes
	core                 atomic.Pointer[Address]
	restarting, stopping atomic.Bool
	// inHand is the message that is passing through the user's middleware.
	inHand *actor.MessageEnvelope

	mu       sync.Mutex
	queued   map[*actor.MessageEnvelope]uint64 // requests, with their order of arrival
	arrivals uint64
	stopped  bool
}

func gateOf(ctx actor.ReceiverContext) *gate { return ctx.Get(outboxID).(*Outbox).gate }

// install runs before the actor has started, and before anybody has its PID.
func (g *gate) install(ctx actor.Context) {
	registry, name := ctx.ActorSystem().ProcessRegistry, ctx.Self().Id
	g.mailbox, _ = registry.GetLocal(name)
	g.outbox.ctx, g.outbox.gate = ctx, g
	g.queued = map[*actor.MessageEnvelope]uint64{}
	registry.LocalPIDs.GetBucket(name).Set(name, g)
	ctx.Set(g.outbox)
}

// SendUserMessage implements actor.Process. The PID is nil for mail from an Address.
func (g *gate) SendUserMessage(pid *actor.PID, message any) {
	envelope := *actor.WrapEnvelope(message)
	if batch, ok := envelope.Message.(actor.MessageBatch); ok {
		for _, item := range batch.GetMessages() {
			_, item, sender := actor.UnwrapEnvelope(item)
			g.SendUserMessage(pid, &actor.MessageEnvelope{Header: envelope.Header, Message: item, Sender: cmp.Or(sender, envelope.Sender)})
		}
		return
	}
	switch {
	case g.admit(&envelope):
	case pid == nil:
		g.outbox.bounce(&envelope)
	default:
		process, _ := g.successor(pid)
		process.SendUserMessage(pid, message)
	}
}

// admit queues a message, unless the actor has stopped.
func (g *gate) admit(envelope *actor.MessageEnvelope) bool {
	if _, poison := envelope.Message.(*actor.PoisonPill); poison {
		envelope.Message = Poisoned{}
	} else {
		envelope.Message, _ = exported(envelope.Message)
	}
	g.mu.Lock()
	if g.stopped {
		g.mu.Unlock()
		return false
	}
	if envelope.Sender != nil {
		g.arrivals++
		g.queued[envelope] = g.arrivals
	}
	g.mu.Unlock()
	if g.intake != nil {
		g.intake.add("", func() { g.mailbox.SendUserMessage(nil, envelope) })
	} else {
		g.mailbox.SendUserMessage(nil, envelope)
	}
	return true
}

// SendSystemMessage implements actor.Process.
func (g *gate) SendSystemMessage(pid *actor.PID, message any) {
	process := g.current(pid)
	switch message.(type) {
	case *actor.Stop:
		g.stopping.Store(true)
	case *actor.Restart:
		if g.stopping.Load() && process == g.mailbox {
			return // protoactor would let it cancel the stop
		}
	case *actor.ResumeMailbox:
		if core := g.core.Load(); core != nil { // it may be the one that failed
			core.process.SendSystemMessage(nil, message)
		}
	}
	process.SendSystemMessage(pid, message)
}

// Stop implements actor.Process.
func (g *gate) Stop(pid *actor.PID) {
	g.stopping.Store(true)
	g.current(pid).Stop(pid)
}

// current returns who gets a system message. One for a stopped actor is no loss, so
// it does not go to the dead letters.
func (g *gate) current(pid *actor.PID) actor.Process {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.stopped {
		if process, found := g.successor(pid); found {
			return process
		}
	}
	return g.mailbox
}

// successor returns the next actor of that name, or else the dead letters. A PID looks
// that up by itself only when it has cached one of protoactor's own processes.
func (g *gate) successor(pid *actor.PID) (actor.Process, bool) {
	return g.outbox.ctx.ActorSystem().ProcessRegistry.Get(pid)
}

// senderPanic makes the actor fail for a panic in its sender middleware.
type senderPanic struct{ reason any }

// throughGate is the outermost receiver middleware.
func throughGate(next actor.ReceiverFunc) actor.ReceiverFunc {
	return func(ctx actor.ReceiverContext, envelope *actor.MessageEnvelope) {
		g := gateOf(ctx)
		switch m := envelope.Message.(type) {
		case senderPanic:
			panic(m.reason)
		case *actor.Restarting:
			if g.restarting.Store(true); g.stopping.Load() { // the two crossed at the gate
				g.mailbox.Stop(nil)
			}
		case *actor.Started, *actor.Stopping:
			g.restarting.Store(false)
		case *actor.Stopped:
			defer g.close()
		}
		g.mu.Lock()
		delete(g.queued, envelope)
		g.mu.Unlock()

		returned := false
		defer func() {
			if !returned && g.inHand != nil {
				g.outbox.bounce(g.inHand)
			}
			g.inHand = nil
		}()
		g.inHand = envelope
		next(ctx, envelope)
		returned = true
	}
}

// close answers the requests that are still queued, and lets the last answers go
// before anybody hears that the actor has stopped.
func (g *gate) close() {
	g.mu.Lock()
	queued := g.queued
	g.queued, g.stopped = nil, true
	g.mu.Unlock()
	byArrival := func(a, b *actor.MessageEnvelope) int { return cmp.Compare(queued[a], queued[b]) }
	for _, envelope := range slices.SortedFunc(maps.Keys(queued), byArrival) {
		g.outbox.bounce(envelope)
	}
	g.outbox.flush()
}
