// Package matching has tagged sends and receives. It pairs each message with the
// earliest receive that wants it, and keeps the unexpected ones in order of arrival.
package matching

import (
	"slices"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/actors/rank/internal/transfer"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Matcher holds one epoch's unexpected messages and waiting receives.
type Matcher struct {
	transfer.Parts
	views map[*groups.View]*mailbox
	// These save allocations for a caller with one receive, or one message, at a time.
	free        *receive
	freeMessage *message

	workDone bool
}

// mailbox is the state of one view. Its keys have the view's ranks.
type mailbox struct {
	matcher    *Matcher
	unexpected Messages[*message]
	receives   Receives[*receive]
}

// message is one that could not be handed to a receive at once.
type message struct {
	mailbox *mailbox
	in      *transfer.Incoming
	entry   Entry[*message]
}

// New returns an empty matcher.
func New(parts transfer.Parts) *Matcher { return &Matcher{Parts: parts} }

func (m *Matcher) mailbox(v *groups.View) *mailbox {
	box := m.views[v]
	if box == nil {
		if m.views == nil {
			m.views = map[*groups.View]*mailbox{}
		}
		box = &mailbox{matcher: m}
		m.views[v] = box
	}
	return box
}

// Send sends data to a rank of the request's view.
func (m *Matcher) Send(q *requests.Request, to, tag int, data []byte) {
	if q.Tag = tag; tag < 0 {
		m.Requests.Fail(q, fault.Invalid("tag %d is negative", tag))
		return
	}
	contact := m.Destination(q, to, len(data))
	if contact == nil {
		return
	}
	if out := m.Sender.Send(contact, m.Sender.Envelope(wire.Envelope_MESSAGE, q.View, uint64(tag)), data); out == nil {
		m.Requests.Answer(q, messages.Reply{})
	} else {
		s := &send{m, q, out}
		out.Owner = s
		m.Requests.Wait(q, s)
	}
}

// send is a Send whose buffer is still needed.
type send struct {
	matcher *Matcher
	request *requests.Request
	out     *transfer.Outgoing
}

func (s *send) Sent(_ *transfer.Outgoing, err *messages.Error) {
	if err != nil {
		s.matcher.Requests.Fail(s.request, err)
	} else {
		s.matcher.Requests.Answer(s.request, messages.Reply{})
	}
}

func (s *send) Withdraw() bool                 { return s.matcher.Sender.Withdraw(s.out) }
func (s *send) Cancel(c requests.Cancellation) { s.matcher.Requests.Fail(s.request, c.Err) }

// Review has nothing to do: the transfer itself fails if its peer closes.
func (s *send) Review() {}

// OnMessage takes in a user's message.
func (m *Matcher) OnMessage(in *transfer.Incoming, envelope *wire.Envelope) {
	key := Key{From: int(envelope.GetSource()), Tag: int(envelope.GetNumber())}
	if key.Tag < 0 || in.Unasked() && in.Length > m.MaxMessage {
		m.Receiver.Decline(in)
		return
	}
	box := m.mailbox(in.View)
	r := box.takeReceive(key, in.Length)
	if r != nil && in.Complete() {
		r.complete(key, in)
		return
	}
	msg := m.freeMessage
	if m.freeMessage = nil; msg == nil {
		msg = new(message)
	}
	msg.mailbox, msg.in = box, in
	box.unexpected.Init(&msg.entry, key, msg)
	box.place(msg, r)
}

// takeReceive returns the earliest receive that can take a message, or nil. It
// fails the earlier ones that match but cannot.
func (b *mailbox) takeReceive(key Key, length int) *receive {
	for entry := b.receives.First(key); entry != nil; entry = b.receives.First(key) {
		if b.receives.Remove(entry); entry.Value.accepts(key, length) {
			return entry.Value
		}
	}
	return nil
}

// place gives a message to a receive or, if that is nil, holds it.
func (b *mailbox) place(msg *message, r *receive) {
	if r != nil {
		r.match(msg)
		return
	}
	b.unexpected.Add(&msg.entry)
	if b.matcher.Receiver.Hold(msg.in, msg); b.matcher.workDone {
		msg.refuseUnlessHeld()
	}
}

// OnWorkDone frees the senders that wait for room, now and later: no receive will make any.
func (m *Matcher) OnWorkDone() {
	m.workDone = true
	for _, box := range ordered.By(m.views, func(v *groups.View) uint64 { return v.Group.Key ^ v.Key }) {
		for _, entry := range slices.Collect(box.unexpected.All()) {
			entry.Value.refuseUnlessHeld()
		}
	}
}

func (msg *message) refuseUnlessHeld() {
	if msg.in.Unasked() {
		msg.mailbox.unexpected.Remove(&msg.entry)
		msg.mailbox.matcher.Receiver.DeclineForGood(msg.in)
	}
}

func (*message) Arrived(*transfer.Incoming)       {}
func (msg *message) Retracted(*transfer.Incoming) { msg.mailbox.unexpected.Remove(&msg.entry) }

// Drop discards the unexpected messages of a group that has ended.
func (m *Matcher) Drop(g *groups.Group) {
	for v := range g.Views() {
		if box := m.views[v]; box != nil {
			for entry := range box.unexpected.All() {
				m.Receiver.Discard(entry.Value.in)
			}
			delete(m.views, v)
		}
	}
}
