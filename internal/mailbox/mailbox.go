package mailbox

import (
	"sync"

	"github.com/asynkron/protoactor-go/actor"
)

// borrowed is how many messages a sender runs before a goroutine takes over.
const borrowed = 8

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

// Request sends a message that is to be answered to sender.
func (a Address) Request(message any, sender *actor.PID) {
	a.process.SendUserMessage(nil, &actor.MessageEnvelope{Message: message, Sender: sender})
}

// retire tells the mailbox that its actor has stopped, so that further mail is bounced.
type retire struct{}

// mailbox is a core's. An idle core runs on its sender's goroutine, which saves two
// goroutine switches a message, but only briefly, so that no sender is captured.
type mailbox struct {
	context actor.Context
	invoker actor.MessageInvoker

	mu           sync.Mutex
	system, user queue[any]
	running      bool
	started      bool
	// ending is set while the actor stops or restarts. It may then wait for its
	// log and its outbox, so it borrows nobody's goroutine.
	ending bool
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
	switch message.(type) {
	case *actor.Stop, *actor.Restart:
		m.ending = true
	case retire, *actor.ResumeMailbox:
		m.ending = false
	}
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
		if limit == 0 || limit > 0 && m.ending {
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
		if reason := recover(); reason != nil {
			m.escalate(reason, message)
		}
	}()
	if !system {
		if m.retired {
			NewOutbox(m.context).bounce(message)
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

func (m *mailbox) escalate(reason, message any) {
	if seen, ok := reason.(Seen); ok {
		reason = seen.Reason
	} else {
		NewOutbox(m.context).bounce(message)
	}
	if _, public := exported(actor.UnwrapEnvelopeMessage(message)); !public {
		message = nil // it may be a pooled frame, which no supervisor may read
	}
	m.invoker.EscalateFailure(reason, message)
}

// Seen is the panic of an actor that has dealt with the message in hand.
type Seen struct{ Reason any }
