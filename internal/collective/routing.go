package collective

import (
	"bytes"
	"encoding/binary"
	"math"
	"sync"

	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/messages"
)

// labelSize is what goes before each part in a bundle: the ranks of its sender and
// receiver, in 4 bytes each, and its length in 8. That keeps the parts aligned.
// Empty parts are left out.
const labelSize = 16

// maxBundled is how many small parts for each rank a bundle may hold. No route comes
// near it.
const maxBundled = 256

// routing moves parts that each have one sender and one receiver: small ones in
// bundles along a route, and then large ones directly. See schedule/route.go.
type routing struct {
	inPlace
	small   int
	bundles []bundle // one for each send of the route

	// thenDirect gives the steps for the large parts. It is nil once they have begun.
	thenDirect directSchedule
	to, from   []schedule.Part
	giving     [][]byte // the bytes of to

	// received has a part for each sender from first on, and total bytes when whole.
	received     [][]byte
	first, total int
	only         [1][]byte // is received, for one sender
	fromAll      bool
}

type directSchedule func(l *schedule.Layout, rank int, to, from []schedule.Part) []schedule.Step

type bundle struct {
	schedule.Transfer
	step int
	data []byte
}

// minBundle is large enough for the pool to recycle.
const minBundle = 512

func (b *bundle) add(data []byte) {
	if b.data == nil {
		b.data = pool.Get(max(len(data), minBundle))[:0]
	}
	b.data = append(pool.Grow(b.data, len(data)), data...)
}

func (b *bundle) free() {
	pool.Put(b.data)
	b.data = nil
}

// Allocating a routing and its bundles would be a fifth of a small call.
var routings = sync.Pool{New: func() any { return &routing{} }}

// route starts a plan on a route.
func route(p *Plan, steps func(l *schedule.Layout, rank int) []schedule.Step, thenDirect directSchedule) *routing {
	p.setSteps(steps)
	r := routings.Get().(*routing)
	r.small, r.thenDirect = schedule.SmallPart(p.planner.Layout), thenDirect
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
		r.received[me-r.first], r.total = bytes.Clone(part)[:len(part):len(part)], len(part)
		return nil
	}
	var label [labelSize]byte
	binary.BigEndian.PutUint32(label[0:], uint32(me))
	binary.BigEndian.PutUint32(label[4:], uint32(to))
	binary.BigEndian.PutUint64(label[8:], uint64(len(part)))
	if len(part) > r.small {
		r.to, r.giving, part = append(r.to, schedule.Part{Peer: to, Length: len(part)}), append(r.giving, part), nil
	}
	b := r.bundleFor(p, to)
	b.add(label[:])
	b.add(part)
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
		*part = pool.Get(length)[:length:length]
	}
	return (*part)[t.Lo:t.Hi]
}

// labelled is a part in a bundle.
type labelled struct {
	from, to, length int
	bytes            []byte // the label, and the part if that is small
}

func (r *routing) read(p *Plan, bundle []byte) (labelled, error) {
	if len(bundle) < labelSize {
		return labelled{}, ErrMalformed
	}
	size := uint32(p.planner.Layout.Size())
	from, to, length := binary.BigEndian.Uint32(bundle), binary.BigEndian.Uint32(bundle[4:]), binary.BigEndian.Uint64(bundle[8:])
	end := labelSize
	if length <= uint64(r.small) {
		end += int(length)
	}
	if from >= size || to >= size || from == to || end > len(bundle) ||
		length > uint64(math.MaxInt-r.total) || length&uint64(p.element.size-1) != 0 {
		return labelled{}, ErrMalformed
	}
	return labelled{int(from), int(to), int(length), bundle[:end:end]}, nil
}

func (r *routing) absorb(p *Plan, t schedule.Transfer, data []byte) (kept bool, err error) {
	switch {
	case !r.isDirect():
		return r.unbundle(p, data)
	case len(data) == r.from[t.Part].Length:
		r.received[t.Peer-r.first] = data[:len(data):len(data)]
		return true, nil
	}
	copy(r.segment(t), data)
	return false, nil
}

func (r *routing) unbundle(p *Plan, data []byte) (kept bool, err error) {
	// Parts stay in their bundle, unless the result would then hold others' too.
	relays := len(r.bundles) > 0 && r.bundles[len(r.bundles)-1].step >= p.next
	for len(data) > 0 {
		part, err := r.read(p, data)
		switch {
		case err != nil:
		case part.to != p.planner.Rank:
			err = r.relay(p, part)
		case relays:
			err = r.receive(p, part, bytes.Clone(part.bytes[labelSize:]))
		default:
			err, kept = r.receive(p, part, part.bytes[labelSize:]), true
		}
		if err != nil {
			return false, err
		}
		data = data[len(part.bytes):]
	}
	return kept, nil
}

func (r *routing) relay(p *Plan, part labelled) error {
	b := r.bundleFor(p, part.to)
	if b == nil {
		return ErrMalformed
	}
	b.add(part.bytes)
	return nil
}

func (r *routing) receive(p *Plan, part labelled, data []byte) error {
	i := part.from - r.first
	if i < 0 || i >= len(r.received) {
		return ErrMalformed
	}
	r.received[i], r.total = data[:len(data):len(data)], r.total+part.length
	if part.length > r.small {
		r.from = append(r.from, schedule.Part{Peer: part.from, Length: part.length})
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
	*r = routing{bundles: r.bundles[:0]}
	routings.Put(r)
}
