package mailbox

import (
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/ctxext"

	"github.com/muster/muster/messages"
)

// flushTimeout is how long an actor that stops waits for a full mailbox to take its
// last messages. After that they follow its Terminated.
const flushTimeout = time.Second

// Outbox carries an actor's answers and events to users' actors, and never blocks.
// Each receiver gets its messages in order, and a full mailbox delays only itself.
// An Outbox is safe for concurrent use.
type Outbox struct {
	ctx    actor.Context // of the actor that users know; only what never changes is read
	gate   *gate         // nil for a core with no front
	answer Bounce
	// staged is set if afterMiddleware is in place. The user's sender middleware then
	// has a lane of its own, and sees one message at a time.
	staged bool
	lanes  lanes
	// lastPrompt saves the blocking API a look-up for each call.
	lastPrompt atomic.Pointer[prompt]
}

type prompt struct {
	pid     *actor.PID
	process actor.Process
}

// NewOutbox returns the outbox of an actor from [Props] or [Unfronted]. It lasts
// through restarts, so that messages stay in order.
func NewOutbox(ctx actor.Context) *Outbox { return ctx.Get(outboxID).(*Outbox) }

var outboxID = ctxext.NextContextExtensionID()

// ExtensionID lets an actor's context hold its outbox.
func (*Outbox) ExtensionID() ctxext.ContextExtensionID { return outboxID }

// TellParent sends an event to the actor's parent, if it has one.
func (o *Outbox) TellParent(event any) { o.Send(o.ctx.Parent(), event) }

// Send sends a message with the actor as its sender, unless to is nil or gone.
func (o *Outbox) Send(to *actor.PID, message any) {
	if process := o.cached(to); process != nil {
		process.SendUserMessage(to, message)
		return
	}
	o.Forward(to, message, o.ctx.Self())
}

// Caller is a Prompt that takes replies as they are, which saves an allocation for each.
type Caller interface {
	Prompt
	Answer(messages.Reply)
}

// Reply is Send for the answer to a request.
func (o *Outbox) Reply(to *actor.PID, reply messages.Reply) {
	if caller, ok := o.cached(to).(Caller); ok {
		caller.Answer(reply)
	} else {
		o.Send(to, reply)
	}
}

// Forward is Send on behalf of another sender.
func (o *Outbox) Forward(to *actor.PID, message any, sender *actor.PID) {
	process, found := o.ctx.ActorSystem().ProcessRegistry.Get(to)
	if !found {
		return // a dead letter would put the payload in the system's log
	}
	envelope := &actor.MessageEnvelope{Message: message, Sender: sender}
	switch {
	case isPrompt(process):
		if _, lasting := process.(Prompt); lasting {
			o.lastPrompt.Store(&prompt{to, process})
		}
		process.SendUserMessage(to, envelope)
	case o.gate == nil:
		o.deliver(to, envelope)
	case o.staged:
		o.lanes.add("", func() { o.throughMiddleware(to, envelope) })
	default:
		o.lanes.add(to.Id, func() { o.throughMiddleware(to, envelope) })
	}
}

// Gone reports whether a local requester has stopped or, if it is a future, has
// timed out. It asks the registry, since watching a future would complete it.
func (o *Outbox) Gone(pid *actor.PID) bool {
	if pid == nil || o.cached(pid) != nil {
		return false
	}
	_, found := o.ctx.ActorSystem().ProcessRegistry.Get(pid)
	return !found
}

func (o *Outbox) cached(pid *actor.PID) actor.Process {
	if last := o.lastPrompt.Load(); last != nil && pid != nil && last.pid.Id == pid.Id && last.pid.Address == pid.Address {
		return last.process
	}
	return nil
}

func isPrompt(process actor.Process) bool {
	if g, ok := process.(*gate); ok {
		return g.intake != nil
	}
	_, ok := process.(Prompt)
	return ok
}

func (o *Outbox) deliver(to *actor.PID, envelope *actor.MessageEnvelope) {
	o.lanes.add(to.GetId(), func() { o.deliverNow(to, envelope) })
}

func (o *Outbox) deliverNow(to *actor.PID, envelope *actor.MessageEnvelope) {
	if process, found := o.ctx.ActorSystem().ProcessRegistry.Get(to); found {
		process.SendUserMessage(to, envelope)
	}
}

// bounce has a request answered that the actor will never see.
func (o *Outbox) bounce(mail any) {
	_, message, sender := actor.UnwrapEnvelope(mail)
	if o.answer != nil && sender != nil && !o.Gone(sender) {
		o.lanes.add(sender.Id, func() { o.answer(o.ctx.ActorSystem(), sender, message) })
	}
}

func (o *Outbox) flush() {
	if emptied := o.lanes.emptied(); emptied != nil {
		select {
		case <-emptied:
		case <-time.After(flushTimeout):
		}
	}
}
