package collective

import (
	"slices"

	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/messages"
)

func planBroadcast(p *Plan, a arguments) *messages.Error {
	if a.root != p.planner.Rank {
		a.data = nil
	}
	p.mover = whole{}
	return p.start(a.data, func(l *schedule.Layout, rank int) []schedule.Step { return schedule.Broadcast(l, rank, a.root, 0) })
}

// whole moves all of the plan's buffer at once, since only its sender knows its
// length.
type whole struct{ inPlace }

func (whole) outgoing(p *Plan, _ schedule.Transfer) []byte { return p.buf }

func (whole) expect(p *Plan, _ schedule.Transfer, length int) ([]byte, error) {
	return nil, asError(p.planner.checkLength(length))
}

func (whole) absorb(p *Plan, _ schedule.Transfer, data []byte) (kept bool, err error) {
	p.buf = data
	return true, nil
}

func (whole) result(p *Plan) (messages.Reply, error) {
	return messages.Reply{Data: slices.Clip(p.buf)}, nil
}
