package matching

import (
	"fmt"

	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/actors/rank/internal/transfer"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/messages"
)

// receive is a Recv or a RecvInto.
type receive struct {
	*Matcher
	box     *mailbox
	request *requests.Request
	buf     []byte // nil for a Recv
	entry   Entry[*receive]
	matched *message // while its body is on the way
}

// Recv waits for a message in the request's view. With a buf, that is where it goes.
func (m *Matcher) Recv(q *requests.Request, from, tag int, buf []byte) {
	if tag < 0 && tag != messages.AnyTag {
		m.Requests.Fail(q, fault.Invalid("tag %d is negative, and is not AnyTag", tag))
		return
	}
	if q.Tag = tag; from != messages.AnyRank {
		if err := q.View.CheckRank(from); err != nil {
			m.Requests.Fail(q, err)
			return
		}
		q.Seat = q.View.Seat(from)
	}
	r := m.free
	if m.free = nil; r == nil {
		r = new(receive)
	}
	*r = receive{Matcher: m, box: m.mailbox(q.View), request: q, buf: buf}
	r.box.receives.Init(&r.entry, Key{From: from, Tag: tag}, r)
	r.seek()
}

// seek matches the receive, or else leaves it waiting.
func (r *receive) seek() {
	entry := r.box.unexpected.First(r.entry.Key)
	switch {
	case entry == nil:
		r.Requests.Wait(r.request, r)
		r.box.receives.Add(&r.entry)
		r.Peers.Expect(r.request.Seat)
		r.Review()
	case r.accepts(entry.Key, entry.Value.in.Length):
		r.box.unexpected.Remove(entry)
		r.match(entry.Value)
	}
}

// accepts fails the receive unless it can take a message that matches it.
func (r *receive) accepts(key Key, length int) bool {
	switch {
	case r.Requests.Abandoned(r.request):
		r.Requests.Fail(r.request, requests.ErrAbandoned())
	case r.buf != nil && length > len(r.buf):
		r.Requests.Fail(r.request, fault.New(messages.ErrTruncated, nil,
			"the message from rank %d with tag %d has %d bytes, and the buffer only %d", key.From, key.Tag, length, len(r.buf)))
	default:
		return true
	}
	return false
}

func (r *receive) match(msg *message) {
	var dst []byte
	if r.buf != nil {
		dst = r.buf[:msg.in.Length]
	}
	if m := r.Matcher; m.Receiver.Try(msg.in, r, dst) {
		r.complete(msg.entry.Key, msg.in)
		if *msg = (message{}); !pool.Scramble {
			m.freeMessage = msg
		}
	} else {
		r.matched = msg
		r.Requests.Wait(r.request, r)
	}
}

func (r *receive) complete(key Key, in *transfer.Incoming) {
	m := r.Matcher
	received := messages.Message{From: key.From, Tag: key.Tag}
	if r.buf != nil {
		if received.Data = r.buf[:in.Length]; !in.Borrowed {
			copy(received.Data, in.Data)
		}
		m.Receiver.Discard(in)
	} else {
		received.Data = m.Receiver.Keep(in)
	}
	in.Release()
	m.Requests.Answer(r.request, messages.Reply{Message: received})
	if *r = (receive{}); !pool.Scramble { // a test build never revives it, so that any use panics
		m.free = r
	}
}

func (r *receive) Arrived(in *transfer.Incoming) {
	if r.Requests.Abandoned(r.request) {
		r.giveUp(requests.ErrAbandoned())
	} else {
		r.complete(r.matched.entry.Key, in)
	}
}

func (r *receive) Retracted(*transfer.Incoming) {
	r.matched = nil
	r.seek()
}

// Withdraw is for a group that ends, and so drops a message half received. In a
// healthy one that closes, the message goes back, so that Close reports it.
func (r *receive) Withdraw() bool {
	r.box.receives.Remove(&r.entry)
	switch g, msg := r.request.View.Group, r.matched; {
	case msg == nil:
	case g.IsClosing() && g.Err() == nil:
		r.Receiver.GiveBack(msg.in)
		r.box.place(msg, nil)
	default:
		r.Receiver.Discard(msg.in)
	}
	r.matched = nil
	return false
}

func (r *receive) Cancel(c requests.Cancellation) {
	if c.Poison == nil {
		c.Err = fault.New(c.Reason, nil, "%v after %v of waiting for %s", c.Reason, c.Waited, r.wanted())
	}
	r.giveUp(c.Err)
}

// giveUp puts a message half received back in its place.
func (r *receive) giveUp(err *messages.Error) {
	msg := r.matched
	r.matched = nil
	if r.Requests.Fail(r.request, err); msg != nil {
		r.Receiver.GiveBack(msg.in)
		r.box.place(msg, r.box.takeReceive(msg.entry.Key, msg.in.Length))
	}
}

func (r *receive) wanted() string {
	from, tag := "any rank", "any tag"
	if r.request.Seat != messages.AnyRank {
		from = r.Peers.Who(r.request.Seat)
	}
	if r.request.Tag != messages.AnyTag {
		tag = fmt.Sprintf("tag %d", r.request.Tag)
	}
	return from + ", " + tag + fault.Unmatched(r.UnmatchedTags())
}

// Review makes sure that a waiting receive ends if no sender is left.
func (r *receive) Review() {
	v, seat := r.request.View, r.request.Seat
	switch g := v.Group; {
	case r.matched != nil:
	case seat != messages.AnyRank && g.HasStopped(seat):
		r.Requests.Fail(r.request, g.ErrStopped(seat))
	case seat != messages.AnyRank:
		g.Watch(seat)
	case !r.watchAnySender():
		r.Requests.Fail(r.request, fault.New(messages.ErrPeerClosed, nil, "every other rank has closed, or its work has returned"))
	}
}

// watchAnySender watches the next rank that is sure to be there, and the doubtful
// ones before it. It reports whether any rank could still send.
func (r *receive) watchAnySender() bool {
	v := r.request.View
	size := len(v.Members)
	possible := size == 1 // only its own sends could ever match
	for i := 1; i < size; i++ {
		if seat := v.Seat((v.Rank + i) % size); !v.Group.HasStopped(seat) {
			possible = true
			if v.Group.Watch(seat); !v.Group.Doubtful(seat) {
				break
			}
		}
	}
	return possible
}
