// Package mailbox is the protoactor mailbox of muster's actors. It differs from
// the stock one in three ways:
//
//   - An idle actor runs on its sender's goroutine, which saves two goroutine
//     switches a message, but only briefly, so that no sender is captured.
//   - The actor sees a PoisonPill, as Poisoned, and stops when it is ready.
//   - Mail for a stopped actor goes to a callback instead of vanishing.
package mailbox

import (
	"sync"

	"github.com/asynkron/protoactor-go/actor"
)

// borrowed is how many messages a sender runs before a goroutine takes over.
const borrowed = 8

// Poisoned arrives in place of a PoisonPill.
type Poisoned struct{}

// Bounce handles a message that its actor will never see. The sender may be nil.
type Bounce func(system *actor.ActorSystem, sender *actor.PID, message any)

// Option returns the props option that installs the mailbox. Bounce may be nil.
func Option(bounce Bounce) actor.PropsOption {
	return actor.WithMailbox(func() actor.Mailbox { return &mailbox{bounce: bounce} })
}

// Address posts to a local actor from any goroutine. Unlike mail sent to its
// PID, late mail is never logged as a dead letter.
type Address struct{ process actor.Process }

// Of returns the address of a running actor.
func Of(system *actor.ActorSystem, pid *actor.PID) Address {
	process, _ := system.ProcessRegistry.Get(pid)
	return Address{process}
}

// Post sends a message with no sender.
func (a Address) Post(message any) { a.process.SendUserMessage(nil, message) }

// Retire tells the mailbox that its actor has stopped. Call it on actor.Stopped.
func (a Address) Retire() { a.process.SendSystemMessage(nil, retire{}) }

type retire struct{}

type mailbox struct {
	bounce  Bounce
	context actor.Context
	invoker actor.MessageInvoker

	mu           sync.Mutex
	system, user queue
	running      bool
	started      bool
	// Only the goroutine that runs the actor touches these.
	suspended, retired bool
}

func (m *mailbox) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	m.invoker = invoker
	m.context, _ = invoker.(actor.Context)
}

// Start follows the posting of actor.Started.
func (m *mailbox) Start() {
	m.mu.Lock()
	m.started = true
	m.run(borrowed)
}

func (m *mailbox) PostUserMessage(message any) {
	if _, ok := actor.UnwrapEnvelopeMessage(message).(*actor.PoisonPill); ok {
		message = Poisoned{}
	}
	m.mu.Lock()
	m.user.push(message)
	m.run(borrowed)
}

func (m *mailbox) PostSystemMessage(message any) {
	m.mu.Lock()
	m.system.push(message)
	m.run(borrowed)
}

func (m *mailbox) UserMessageCount() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.user.len()
}

// run takes over the held lock, and runs the actor unless somebody else does.
func (m *mailbox) run(limit int) {
	if m.running || !m.started {
		m.mu.Unlock()
		return
	}
	m.running = true
	m.drain(limit)
}

// drain takes over the held lock. A negative limit is none.
func (m *mailbox) drain(limit int) {
	for ; ; limit-- {
		next := &m.system
		if next.len() == 0 && (!m.suspended || m.retired) {
			next = &m.user
		}
		if next.len() == 0 {
			m.running = false
			break
		}
		if limit == 0 {
			go func() {
				m.mu.Lock()
				m.drain(-1)
			}()
			break
		}
		message := next.pop()
		m.mu.Unlock()
		m.invoke(message, next == &m.system)
		m.mu.Lock()
	}
	m.mu.Unlock()
}

func (m *mailbox) invoke(message any, system bool) {
	defer func() {
		switch reason := recover().(type) {
		case nil:
		case Seen:
			m.invoker.EscalateFailure(reason.Reason, message)
		default: // as from middleware, before the actor saw the message
			m.undeliverable(message)
			m.invoker.EscalateFailure(reason, message)
		}
	}()
	if !system {
		if m.retired {
			m.undeliverable(message)
		} else {
			m.invoker.InvokeUserMessage(message)
		}
		return
	}
	switch message.(type) {
	case *actor.SuspendMailbox:
		m.suspended = true
	case *actor.ResumeMailbox:
		m.suspended = false
	case retire:
		m.retired = true
	case *actor.Restart:
		if !m.retired { // protoactor would raise a stopped actor from the dead
			m.invoker.InvokeSystemMessage(message)
		}
	default:
		m.invoker.InvokeSystemMessage(message)
	}
}

// Seen is the panic of an actor that has dealt with the message in hand.
type Seen struct{ Reason any }

func (m *mailbox) undeliverable(message any) {
	if m.bounce != nil {
		_, message, sender := actor.UnwrapEnvelope(message)
		m.bounce(m.context.ActorSystem(), sender, message)
	}
}

// queue reuses its memory while it keeps emptying, and frees it after a burst.
type queue struct {
	items []any
	head  int
}

func (q *queue) len() int         { return len(q.items) - q.head }
func (q *queue) push(message any) { q.items = append(q.items, message) }

func (q *queue) pop() any {
	message := q.items[q.head]
	q.items[q.head] = nil
	q.head++
	switch {
	case q.len() == 0 && cap(q.items) <= 64:
		q.items, q.head = q.items[:0], 0
	case q.head > 32 && q.head >= q.len():
		q.items, q.head = append([]any(nil), q.items[q.head:]...), 0
	}
	return message
}
