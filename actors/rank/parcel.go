package rank

import (
	"container/list"
	"math"
	"slices"
	"sync"
	"unsafe"

	"github.com/muster/muster/actors/rank/internal/match"
	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/wire"
)

// parcel is incoming data, from its envelope until it is used or dropped.
type parcel struct {
	from   *peer
	view   *view
	length int
	// data is the body, or the buffer that it is arriving in.
	data    []byte
	transit *transit // nil once all of it is here
	taker   taker    // nil until something wants it

	entry *match.Entry[*parcel] // of a message
	// Those of a collective say which one, and the sender's rank in the view.
	number    uint64
	signature collective.Signature
	source    int

	ended    bool
	borrowed bool // data is the taker's buffer
	held     bool // it is charged to the budget
	onCredit bool // it is charged to the sender's window for collectives
}

var parcels = sync.Pool{New: func() any { return &parcel{} }}

// release reuses a parcel that has ended, and that nothing refers to.
func (p *parcel) release() {
	*p = parcel{}
	parcels.Put(p)
}

// transit is the state of a parcel whose body is still to come.
type transit struct {
	key    streamKey
	pulled bool // or pushed
	// copied: the body landed in a buffer that has been given back, and data has
	// a copy.
	copied bool
	offer  *list.Element
}

// taker is what a parcel is for. Just one of its methods is called.
type taker interface {
	arrived(*parcel)
	retracted(*parcel)
}

// offerQueue holds the messages that wait for room in the budget.
type offerQueue = list.List

// onEnvelope takes in data for a group, which is nil if that has ended.
func (e *epoch) onEnvelope(from *peer, g *group, envelope *wire.Envelope, f *mesh.Frame) {
	p := parcels.Get().(*parcel)
	p.from, p.length, p.data = from, len(f.Payload), f.Payload
	eager := envelope.GetStream() == 0 || envelope.GetPushed()
	if envelope.GetStream() != 0 {
		p.length, p.data = int(min(envelope.GetLength(), math.MaxInt)), nil
		p.transit = &transit{key: streamKey{f.Link, envelope.GetStream()}, pulled: eager}
	}
	isCollective := envelope.GetKind() == wire.Envelope_COLLECTIVE
	p.onCredit = eager && isCollective
	if eager && !isCollective {
		e.budget.Spent(&from.account, p.length)
	}
	if g != nil && e.inquests[from.rank] == nil { // else earlier data may be lost
		p.view = g.view(envelope.GetView())
		if p.transit != nil {
			e.parcels[p.transit.key] = p
		}
	}
	switch {
	case p.view == nil:
		e.discard(p)
	case isCollective:
		e.onCollectiveData(p, envelope)
	case envelope.GetKind() == wire.Envelope_MESSAGE:
		e.onMessage(p, envelope)
	case envelope.GetKind() == wire.Envelope_REQUEST:
		e.onCall(p, envelope)
	default:
		e.onReply(p, envelope)
	}
	if !isCollective && g != nil {
		e.grant(from, e.budget.TopUp(&from.account), 0)
	}
}

func (e *epoch) grant(to *peer, user, collective int) {
	if user+collective > 0 && to.link != nil {
		e.tell(to, 0, &wire.Frame{Body: &wire.Frame_Credit{Credit: &wire.Credit{User: uint64(user), Collective: uint64(collective)}}})
	}
}

// take hands a parcel to its taker, now or when it has arrived. If dst is not nil
// the body may land there, which sets borrowed.
func (e *epoch) take(p *parcel, t taker, dst []byte) {
	if p.taker = t; p.transit == nil {
		t.arrived(p)
	} else if p.data == nil {
		e.fetch(p, dst)
	}
}

// fetch gets the body of a parcel moving, into dst or else a buffer of its own.
func (e *epoch) fetch(p *parcel, dst []byte) {
	t := p.transit
	e.unqueue(t)
	if p.data, p.borrowed = dst, dst != nil; dst == nil {
		p.data = pool.Get(p.length)
	}
	t.key.link.Expect(t.key.stream, p.data)
	if !t.pulled {
		t.pulled = true
		e.pull(p, 0)
	}
}

func (e *epoch) pull(p *parcel, limit int) {
	frame := &wire.Frame{Body: &wire.Frame_Pull{Pull: &wire.Pull{Stream: p.transit.key.stream, Limit: uint64(limit)}}}
	e.stamp(p.from, 0, frame)
	p.transit.key.link.Send(mesh.Urgent, frame, nil)
}

// decline drops a parcel, and frees a sender that waits to be asked for it.
func (e *epoch) decline(p *parcel) {
	if p.transit != nil && !p.transit.pulled {
		e.pull(p, e.rank.cfg.MaxMessage)
	}
	e.discard(p)
}

// hold keeps user data that nothing wants yet, as far as the budget allows.
func (e *epoch) hold(p *parcel) {
	switch t := p.transit; {
	case t == nil || t.pulled || e.budget.Fits(p.length):
		if !p.held {
			p.held = true
			e.budget.Hold(p.length)
		}
		if t != nil && p.data == nil {
			e.fetch(p, nil)
		}
	case t.offer == nil && e.budget.MayFit(p.length):
		t.offer = e.offers.PushBack(p)
	}
}

func (e *epoch) unqueue(t *transit) {
	if t.offer != nil {
		e.offers.Remove(t.offer)
		t.offer = nil
	}
}

// giveBack returns a borrowed buffer to its owner, and keeps the parcel whole.
func (e *epoch) giveBack(p *parcel) {
	if p.taker = nil; !p.borrowed {
		return
	}
	own := pool.Get(p.length)
	if t := p.transit; !t.key.link.Expect(t.key.stream, own) {
		copy(own, p.data) // it has landed, and the news is in the mailbox
		t.copied = true
	}
	p.data, p.borrowed = own, false
}

func (e *epoch) endTransit(p *parcel) {
	if t := p.transit; t != nil {
		t.key.link.Forget(t.key.stream)
		e.unqueue(t)
		delete(e.parcels, t.key)
		p.transit = nil
	}
}

func (e *epoch) onBody(f *mesh.Frame) {
	p := e.parcels[streamKey{f.Link, f.Header.GetStream()}]
	if p == nil || len(f.Payload) != p.length {
		return
	}
	if !p.transit.copied && unsafe.SliceData(f.Payload) != unsafe.SliceData(p.data) {
		// It overtook the buffer that was meant for it.
		defer recycle(p.data, p.borrowed)
		p.data, p.borrowed = f.Payload, false
	}
	e.endTransit(p)
	if p.taker != nil {
		p.taker.arrived(p)
	}
}

func recycle(buf []byte, borrowed bool) {
	if !borrowed {
		pool.Put(buf)
	}
}

func (e *epoch) onRetract(key streamKey) {
	p := e.parcels[key]
	if p == nil {
		return
	}
	taker := p.taker
	if early := p.view.order.early; slices.Contains(early[p.number], p) {
		early[p.number] = slices.DeleteFunc(early[p.number], func(other *parcel) bool { return other == p })
	}
	e.discard(p)
	if taker != nil {
		taker.retracted(p)
	}
}

// keep ends a parcel, and returns its data for good.
func (e *epoch) keep(p *parcel) []byte {
	data := p.data
	p.data = nil
	e.discard(p)
	return data[:len(data):len(data)]
}

// discard ends a parcel, and gives its room to others.
func (e *epoch) discard(p *parcel) {
	// A buffer in transit may be in a frame that is still in the mailbox, but
	// nothing will read it there.
	e.endTransit(p)
	recycle(p.data, p.borrowed)
	p.data, p.taker, p.ended = nil, nil, true
	if p.entry != nil {
		p.view.unmatched.Remove(p.entry)
	}
	if p.onCredit {
		p.onCredit = false
		e.grant(p.from, 0, p.from.account.FreeCollective(p.length))
	}
	if !p.held {
		return
	}
	p.held = false
	e.budget.Release(p.length)
	for e.offers.Len() > 0 {
		next := e.offers.Front().Value.(*parcel)
		if !e.budget.Fits(next.length) {
			break
		}
		e.hold(next)
	}
}

// dropData frees all that is on its way in or out of a group that has ended.
func (e *epoch) dropData(g *group) {
	for _, s := range e.shipments {
		if s.group == g {
			s.withdraw()
		}
	}
	for _, p := range e.parcels {
		if p.view.group == g {
			e.unqueue(p.transit) // so that freeing the others pulls none of these
		}
	}
	for _, p := range e.parcels {
		if p.view.group == g {
			e.discard(p)
		}
	}
	for _, v := range g.views {
		for entry := v.unmatched.First(anyMessage); entry != nil; entry = v.unmatched.First(anyMessage) {
			e.discard(entry.Value)
		}
		for _, early := range v.order.early {
			for _, p := range early {
				e.discard(p)
			}
		}
		v.order.early = nil
	}
}
