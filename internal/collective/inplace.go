package collective

import (
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

func planBarrier(p *Plan, a arguments) *messages.Error {
	if p.planner.Level <= wire.FirstLevel {
		return planFinish(p, a)
	}
	return p.start(nil, schedule.Barrier)
}

// planFinish has one rank decide that all have entered.
func planFinish(p *Plan, _ arguments) *messages.Error { return p.start(nil, upAndDown) }

func upAndDown(l *schedule.Layout, rank int) []schedule.Step { return schedule.Combine(l, rank, 0) }

func planBroadcastInto(p *Plan, a arguments) *messages.Error {
	return p.start(a.data, func(l *schedule.Layout, rank int) []schedule.Step {
		return schedule.Broadcast(l, rank, a.root, len(a.data))
	})
}

func planAllGatherInto(p *Plan, a arguments) *messages.Error {
	all, layout, rank := a.data, p.planner.Layout, p.planner.Rank
	if len(all)%layout.Size() != 0 {
		return fault.Invalid("a buffer of %d bytes does not divide into equal parts for %d ranks", len(all), layout.Size())
	}
	part := len(all) / layout.Size()
	err := p.start(all, func(l *schedule.Layout, rank int) []schedule.Step { return schedule.AllGather(l, rank, part) })
	if err == nil && !layout.InOrder() {
		p.inRankOrder, p.buf = all, pool.Get(len(all))
		copy(p.buf[layout.Position(rank)*part:], all[rank*part:][:part])
	}
	return err
}

func planAllReduce(p *Plan, a arguments) *messages.Error {
	return p.start(a.data, func(l *schedule.Layout, rank int) []schedule.Step {
		return schedule.AllReduce(l, rank, len(a.data)/p.element.size, p.element.size)
	})
}

// inPlace moves ranges of the plan's buffer, whose length every rank knows. Other
// movers embed it for the methods that they have no use for.
type inPlace struct{}

func (inPlace) outgoing(p *Plan, t schedule.Transfer) []byte { return p.buf[t.Lo:t.Hi] }

func (inPlace) expect(p *Plan, t schedule.Transfer, length int) ([]byte, error) {
	switch {
	case length != t.Hi-t.Lo:
		return nil, ErrMalformed
	case t.Combine:
		return nil, nil
	}
	return p.buf[t.Lo:t.Hi], nil
}

func (inPlace) absorb(p *Plan, t schedule.Transfer, data []byte) (kept bool, err error) {
	switch {
	case len(data) == 0:
	case t.Combine:
		p.fold(p.buf[t.Lo:t.Hi], data)
	default:
		copy(p.buf[t.Lo:t.Hi], data)
	}
	return false, nil
}

func (inPlace) result(p *Plan) (messages.Reply, error) {
	if layout := p.planner.Layout; p.inRankOrder != nil {
		part := len(p.buf) / layout.Size()
		for position := range layout.Size() {
			copy(p.inRankOrder[layout.Rank(position)*part:], p.buf[position*part:][:part])
		}
	}
	return messages.Reply{}, nil
}

func (inPlace) stepped(*Plan)          {}
func (inPlace) laterPeers(*Plan) []int { return nil }
func (inPlace) release()               {}
