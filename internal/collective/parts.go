package collective

import (
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/messages"
)

func planGather(p *Plan, a arguments) *messages.Error {
	r := route(p, func(l *schedule.Layout, rank int) []schedule.Step { return schedule.Gather(l, rank, a.root) }, schedule.Direct)
	if a.root == p.planner.Rank {
		r.receiveFromAll(p)
	}
	return r.give(p, a.root, a.data)
}

func planScatter(p *Plan, a arguments) *messages.Error {
	r := route(p, func(l *schedule.Layout, rank int) []schedule.Step { return schedule.Scatter(l, rank, a.root) }, schedule.DealOut)
	r.receiveFrom(a.root)
	if a.root != p.planner.Rank {
		return nil
	}
	return r.giveToEach(p, a.parts)
}

func planAllToAll(p *Plan, a arguments) *messages.Error {
	r := route(p, schedule.AllToAll, schedule.Direct)
	r.receiveFromAll(p)
	return r.giveToEach(p, a.parts)
}

func (r *routing) giveToEach(p *Plan, parts [][]byte) *messages.Error {
	if size := p.planner.Layout.Size(); len(parts) != size {
		return fault.Invalid("there are %d parts for %d ranks", len(parts), size)
	}
	for rank, part := range parts {
		if err := r.give(p, rank, part); err != nil {
			return err
		}
	}
	return nil
}
