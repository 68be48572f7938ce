package collective

import (
	"bytes"
	"math"
	"slices"
	"sync"

	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/messages"
)

// routing moves parts that each have one sender and one receiver: small ones in
// bundles along a route, and then large ones directly. See schedule/route.go.
type routing struct {
	small   int
	bundles []bundle // one for each send of the route
	gifts   []gift   // in place of those, for a board

	// thenDirect gives the steps for the large parts. It is nil once they have begun.
	thenDirect directSchedule
	to, from   []schedule.Part
	giving     [][]byte // the bytes of to

	// received has a part for each sender from first on, and total bytes when whole.
	received     [][]byte
	first, total int
	only         [1][]byte // the memory of received, if there is one sender
	fromAll      bool
}

// gift is one of the caller's parts, with its bytes if it is small.
type gift struct {
	label
	small []byte
}

type directSchedule func(l *schedule.Layout, rank int, to, from []schedule.Part) []schedule.Step

// routings saves small calls several allocations.
var routings = sync.Pool{New: func() any { return &routing{} }}

// route starts a plan on a route.
func route(p *Plan, steps func(l *schedule.Layout, rank int) []schedule.Step, thenDirect directSchedule) *routing {
	r := routings.Get().(*routing)
	if r.small, r.thenDirect = p.planner.SmallOnBoard, thenDirect; r.small == 0 {
		r.small = schedule.SmallPart(p.planner.Layout)
		p.setSteps(steps)
	}
	for i, step := range p.steps {
		for _, t := range step.Send {
			r.bundles = append(r.bundles, bundle{Transfer: t, step: i})
		}
	}
	p.mover = r
	return r
}

func (r *routing) isDirect() bool { return r.thenDirect == nil }

func (r *routing) receiveFromAll(p *Plan) {
	r.received, r.fromAll = make([][]byte, p.planner.Layout.Size()), true
}

func (r *routing) receiveFrom(rank int) { r.received, r.first = r.only[:], rank }

// give takes one of the caller's parts.
func (r *routing) give(p *Plan, to int, part []byte) *messages.Error {
	me := p.planner.Rank
	switch err := p.planner.checkLength(len(part)); {
	case err != nil || len(part) == 0:
		return err
	case to == me:
		r.received[me-r.first], r.total = slices.Clip(bytes.Clone(part)), len(part)
		return nil
	}
	l := label{me, to, len(part)}
	if len(part) > r.small {
		r.to, r.giving, part = append(r.to, schedule.Part{Peer: to, Length: len(part)}), append(r.giving, part), nil
	}
	if p.planner.SmallOnBoard > 0 {
		r.gifts = append(r.gifts, gift{l, part})
	} else {
		r.bundleFor(p, to).add(l, part)
	}
	return nil
}

// bundleFor returns nil if no step that is still to come leads to the rank.
func (r *routing) bundleFor(p *Plan, rank int) *bundle {
	layout := p.planner.Layout
	position := layout.Position(rank)
	for i := range r.bundles {
		if b := &r.bundles[i]; b.Carries(layout, position) && b.step >= p.next {
			return b
		}
	}
	return nil
}

func (r *routing) outgoing(_ *Plan, t schedule.Transfer) []byte {
	if r.isDirect() {
		return r.giving[t.Part][t.Lo:t.Hi]
	}
	for i := range r.bundles {
		if b := &r.bundles[i]; b.Lo == t.Lo {
			return b.data
		}
	}
	return nil
}

func (r *routing) expect(p *Plan, t schedule.Transfer, length int) ([]byte, error) {
	switch {
	case !r.isDirect() && length/p.planner.Layout.Size() <= maxBundled*(labelSize+r.small):
		return nil, nil
	case !r.isDirect() || length != t.Hi-t.Lo:
		return nil, ErrMalformed
	case length == r.from[t.Part].Length:
		return nil, nil
	}
	return r.segment(t), nil
}

// segment returns the place of a transfer that is less than its whole part.
func (r *routing) segment(t schedule.Transfer) []byte {
	part := &r.received[t.Peer-r.first]
	if length := r.from[t.Part].Length; len(*part) != length {
		*part = slices.Clip(pool.Get(length))
	}
	return (*part)[t.Lo:t.Hi]
}

func (r *routing) absorb(p *Plan, t schedule.Transfer, data []byte) (kept bool, err error) {
	switch {
	case !r.isDirect():
		return r.unbundle(p, data)
	case len(data) == r.from[t.Part].Length:
		r.received[t.Peer-r.first] = slices.Clip(data)
		return true, nil
	}
	copy(r.segment(t), data)
	return false, nil
}

func (r *routing) unbundle(p *Plan, data []byte) (kept bool, err error) {
	// Parts stay in their bundle, unless the result would then hold others' too.
	relays := len(r.bundles) > 0 && r.bundles[len(r.bundles)-1].step >= p.next
	for len(data) > 0 {
		l, small, rest, err := cutPart(data, p.planner.Layout.Size(), r.small)
		switch data = rest; {
		case err != nil:
		case l.to != p.planner.Rank:
			err = r.relay(p, l, small)
		case relays:
			err = r.receive(p, l, bytes.Clone(small))
		default:
			err, kept = r.receive(p, l, small), true
		}
		if err != nil {
			return false, err
		}
	}
	return kept, nil
}

func (r *routing) relay(p *Plan, l label, small []byte) error {
	b := r.bundleFor(p, l.to)
	if b == nil {
		return ErrMalformed
	}
	b.add(l, small)
	return nil
}

func (r *routing) receive(p *Plan, l label, small []byte) error {
	i := l.from - r.first
	if i < 0 || i >= len(r.received) || l.length%p.element.size != 0 || l.length > math.MaxInt-r.total {
		return ErrMalformed
	}
	r.received[i], r.total = slices.Clip(small), r.total+l.length
	if l.length > r.small {
		r.from = append(r.from, schedule.Part{Peer: l.from, Length: l.length})
	}
	return asError(p.planner.checkLength(r.total))
}

func (r *routing) stepped(p *Plan) {
	if r.isDirect() {
		return
	}
	for i := range r.bundles {
		if b := &r.bundles[i]; b.step < p.next {
			b.free()
		}
	}
	if p.next == len(p.steps) {
		if len(r.to)+len(r.from) > 0 {
			p.extend(r.thenDirect(p.planner.Layout, p.planner.Rank, r.to, r.from))
		}
		r.thenDirect = nil
	}
}

func (r *routing) laterPeers(*Plan) (peers []int) {
	if !r.isDirect() {
		for _, part := range r.to {
			peers = append(peers, part.Peer)
		}
	}
	return peers
}

func (r *routing) result(*Plan) (messages.Reply, error) {
	for i, part := range r.received {
		if part == nil {
			r.received[i] = []byte{}
		}
	}
	if len(r.received) == 1 && !r.fromAll {
		return messages.Reply{Data: r.received[0]}, nil
	}
	return messages.Reply{Parts: r.received}, nil
}

func (r *routing) release() {
	for i := range r.bundles {
		r.bundles[i].free()
	}
	clear(r.gifts)
	*r = routing{bundles: r.bundles[:0], gifts: r.gifts[:0]}
	routings.Put(r)
}
