package collective

import (
	"slices"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/messages"
)

func planReduce(p *Plan, a arguments) *messages.Error {
	err := p.start(a.data, func(l *schedule.Layout, rank int) []schedule.Step {
		return schedule.Reduce(l, rank, a.root, len(a.data))
	})
	if err == nil && a.root != p.planner.Rank && len(p.steps[0].Recv) > 0 {
		p.mover = &folding{}
	}
	return err
}

func planReduceScatter(p *Plan, a arguments) *messages.Error {
	layout := p.planner.Layout
	if count := len(a.data) / p.element.size; count%layout.Size() != 0 {
		return fault.Invalid("%d values do not divide into equal shares for %d ranks", count, layout.Size())
	}
	share := len(a.data) / layout.Size()
	if err := p.start(a.data, func(l *schedule.Layout, rank int) []schedule.Step { return schedule.ReduceScatter(l, rank, share) }); err != nil {
		return err
	}
	s := &sharing{}
	if p.mover = s; !layout.InOrder() {
		inLine := pool.Get(len(a.data))
		for rank := range layout.Size() {
			copy(inLine[layout.Position(rank)*share:], a.data[rank*share:][:share])
		}
		s.partials = []partial{{0, inLine}}
	}
	return nil
}

// folding leaves the caller's values as they are. It folds them into the first
// buffer that arrives for a range, which then stands in for that range.
type folding struct {
	inPlace
	partials []partial // the latest last
}

type partial struct {
	lo   int
	data []byte
}

// find returns a range's latest bytes, and whether they are still the caller's.
func (f *folding) find(p *Plan, lo, hi int) (data []byte, callers bool) {
	for _, part := range slices.Backward(f.partials) {
		if part.lo <= lo && hi <= part.lo+len(part.data) {
			return part.data[lo-part.lo : hi-part.lo], false
		}
	}
	return p.buf[lo:hi], true
}

func (f *folding) outgoing(p *Plan, t schedule.Transfer) []byte {
	data, _ := f.find(p, t.Lo, t.Hi)
	return data
}

func (f *folding) expect(p *Plan, t schedule.Transfer, length int) ([]byte, error) {
	_, err := f.inPlace.expect(p, t, length)
	return nil, err
}

func (f *folding) absorb(p *Plan, t schedule.Transfer, data []byte) (kept bool, err error) {
	switch sofar, callers := f.find(p, t.Lo, t.Hi); {
	case len(data) == 0:
		return false, nil
	case t.Combine && !callers:
		p.fold(sofar, data)
		return false, nil
	case t.Combine:
		p.fold(data, sofar)
	}
	f.partials = append(f.partials, partial{t.Lo, data})
	return true, nil
}

// stepped frees what the last step has passed on whole.
func (f *folding) stepped(p *Plan) {
	if p.next == 0 {
		return
	}
	for _, t := range p.steps[p.next-1].Send {
		if i := slices.IndexFunc(f.partials, func(part partial) bool { return part.lo == t.Lo && len(part.data) == t.Hi-t.Lo }); i >= 0 {
			pool.Put(f.partials[i].data)
			f.partials = slices.Delete(f.partials, i, i+1)
		}
	}
}

func (f *folding) release() {
	for _, part := range f.partials {
		pool.Put(part.data)
	}
}

// sharing is folding that ends with the rank's own share in the caller's values.
type sharing struct{ folding }

func (s *sharing) result(p *Plan) (messages.Reply, error) {
	layout, rank := p.planner.Layout, p.planner.Rank
	size := len(p.buf) / layout.Size()
	folded, _ := s.find(p, layout.Position(rank)*size, (layout.Position(rank)+1)*size)
	share := p.buf[rank*size:][:size:size]
	copy(share, folded)
	return messages.Reply{Data: share}, nil
}
