package rank

import (
	"fmt"

	"github.com/muster/muster/actors/rank/internal/match"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

var anyMessage = match.Key{From: messages.AnyRank, Tag: messages.AnyTag}

func (e *epoch) checkLength(length int) *messages.Error {
	if limit := e.rank.cfg.MaxMessage; length > limit {
		return fault.TooLarge(length, limit)
	}
	return nil
}

// destination checks where a send or call goes, and fails the request if need be.
func (e *epoch) destination(q *request, to, length int) *contact {
	err := q.view.checkRank(to)
	if err == nil {
		err = e.checkLength(length)
	}
	var c *contact
	if err == nil {
		q.peer = q.view.world(to)
		c, err = e.reach(q.view.group, q.peer)
	}
	if err != nil {
		e.rank.fail(q, err)
	}
	return c
}

func (e *epoch) send(q *request, to, tag int, data []byte) {
	if q.tag = tag; tag < 0 {
		e.rank.fail(q, fault.Invalid("tag %d is negative", tag))
		return
	}
	c := e.destination(q, to, len(data))
	if c == nil {
		return
	}
	v := q.view
	s := e.ship(v.group, c, e.newEnvelope(wire.Envelope_MESSAGE, v, uint64(tag)), data)
	if s == nil {
		e.rank.answerAndReuse(q, messages.Reply{})
		return
	}
	s.done = func(err *messages.Error) {
		if err != nil {
			e.rank.fail(q, err)
		}
		e.rank.answer(q, messages.Reply{})
	}
	e.rank.wait(q, s)
}

// receive is a Recv or a RecvInto.
type receive struct {
	*request
	epoch  *epoch
	buf    []byte
	into   bool
	entry  *match.Entry[*receive]
	parcel *parcel // once matched
}

func (e *epoch) recv(q *request, from, tag int, buf []byte, into bool) {
	r, v := e.rank.spares.receive.take(), q.view
	*r = receive{request: q, epoch: e, buf: buf, into: into}
	if tag < 0 && tag != messages.AnyTag {
		e.rank.fail(r.request, fault.Invalid("tag %d is negative, and is not AnyTag", tag))
		return
	}
	if from != messages.AnyRank {
		if err := v.checkRank(from); err != nil {
			e.rank.fail(r.request, err)
			return
		}
		r.peer = v.world(from)
	}
	r.tag = tag
	r.entry = v.receives.New(match.Key{From: from, Tag: tag}, r)
	if message := v.unmatched.First(r.entry.Key); message == nil || message.Value.transit != nil {
		e.rank.wait(r.request, r)
	}
	r.seek()
}

// seek matches the receive, or else leaves it waiting.
func (r *receive) seek() {
	if message := r.view.unmatched.First(r.entry.Key); message != nil {
		r.accept(message.Value)
		return
	}
	r.view.receives.Add(r.entry)
	r.watchSender()
}

// watchSender makes sure that a waiting receive ends if no sender is left.
func (r *receive) watchSender() {
	e, v := r.epoch, r.view
	if r.parcel != nil {
		return
	}
	if r.peer != messages.AnyRank {
		if e.hasClosed(v.group, r.peer) {
			e.rank.fail(r.request, e.errPeerClosed(r.peer))
		} else {
			e.watch(v.group, r.peer)
		}
		return
	}
	size := len(v.members)
	hope := size == 1 // only its own sends could ever match
	for i := 1; i < size; i++ {
		rank := v.world((v.me() + i) % size)
		if e.hasClosed(v.group, rank) {
			continue
		}
		hope = true
		if e.watch(v.group, rank); !e.doubtful(v.group, rank) {
			return
		}
	}
	if !hope {
		e.rank.fail(r.request, fault.New(messages.ErrPeerClosed, nil, "every other rank has closed"))
	}
}

func (e *epoch) onMessage(p *parcel, envelope *wire.Envelope) {
	key := match.Key{From: int(envelope.GetSource()), Tag: int(envelope.GetNumber())}
	if key.Tag < 0 || p.transit != nil && !p.transit.pulled && p.length > e.rank.cfg.MaxMessage {
		e.decline(p)
		return
	}
	p.entry = p.view.unmatched.New(key, p)
	e.deliver(p)
}

// deliver gives a message to the earliest receive that can take it, or holds it.
func (e *epoch) deliver(p *parcel) {
	for {
		waiting := p.view.receives.First(p.entry.Key)
		if waiting == nil {
			p.view.unmatched.Add(p.entry)
			e.hold(p)
			return
		}
		p.view.receives.Remove(waiting)
		if waiting.Value.accept(p) {
			return
		}
	}
}

// accept takes a message that matches, unless it does not fit.
func (r *receive) accept(p *parcel) bool {
	if r.into && p.length > len(r.buf) {
		r.epoch.rank.fail(r.request, fault.New(messages.ErrTruncated, nil,
			"the message from rank %d with tag %d has %d bytes, and the buffer only %d", p.entry.Key.From, p.entry.Key.Tag, p.length, len(r.buf)))
		return false
	}
	r.view.unmatched.Remove(p.entry)
	r.parcel = p
	var dst []byte
	if r.into {
		dst = r.buf[:p.length]
	}
	r.epoch.take(p, r, dst)
	return true
}

func (r *receive) arrived(p *parcel) {
	message := messages.Message{From: p.entry.Key.From, Tag: p.entry.Key.Tag}
	if r.into {
		if message.Data = r.buf[:p.length]; !p.borrowed {
			copy(message.Data, p.data)
		}
		r.epoch.discard(p)
	} else {
		message.Data = r.epoch.keep(p)
	}
	p.release()
	r.buf, r.parcel = nil, nil
	r.epoch.rank.spares.receive.put(r)
	r.epoch.rank.answerAndReuse(r.request, messages.Reply{Message: message})
}

func (r *receive) retracted(*parcel) {
	r.parcel = nil
	r.seek()
}

// withdraw is for a group that has ended, and so drops a message half received.
func (r *receive) withdraw() bool {
	r.view.receives.Remove(r.entry)
	if r.parcel != nil {
		r.epoch.discard(r.parcel)
	}
	return false
}

// cancel puts a message half received back in its place.
func (r *receive) cancel(err *messages.Error) {
	p := r.parcel
	if r.parcel = nil; p != nil {
		r.epoch.giveBack(p)
		r.epoch.deliver(p)
	}
	r.epoch.rank.fail(r.request, err)
}

func (r *receive) String() string {
	from, tag := "any rank", "any tag"
	if r.peer != messages.AnyRank {
		from = r.epoch.who(r.peer)
	}
	if r.tag != messages.AnyTag {
		tag = fmt.Sprintf("tag %d", r.tag)
	}
	return from + ", " + tag
}
