package rank

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/rankctl"
	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/internal/wire"
)

// A rank that waits for a larger or more scattered group says that it waits for
// everybody, which keeps a large job's status small and quick.
const (
	maxAwaitedSeats = 256
	maxAwaitedRuns  = 16
)

func (r *rank) shareTally(requester *actor.PID) {
	process, _ := mailbox.Local(r.ctx.ActorSystem(), requester)
	if keeper, ok := process.(rankctl.TallyKeeper); ok {
		keeper.KeepTally(r.requests.Tally)
	}
}

func (r *rank) onInquiry(inquiry *wire.Inquiry) {
	if inquiry.GetStacks() {
		if r.stacks == nil {
			r.stacks = map[uint64]uint64{}
		}
		r.stacks[r.proxies.Stacks()] = inquiry.GetId()
		return
	}
	activity := r.activity()
	if inquiry.GetTotals() {
		activity.Totals = r.requests.Totals()
	}
	if most := int(min(inquiry.GetCalls(), tally.Kept)); most > 0 {
		activity.Trace = r.requests.Trace(most, r.joiner.Identity.Last)
	}
	r.report(&wire.Findings{Id: inquiry.GetId(), Activity: activity}, nil)
}

func (r *rank) report(findings *wire.Findings, payload []byte) {
	r.joiner.Root.Send(&wire.Frame{Body: &wire.Frame_Findings{Findings: findings}}, payload)
}

// activity is what the rank is doing.
func (r *rank) activity() *wire.Activity {
	activity := &wire.Activity{}
	if e := r.epoch; e != nil {
		r.requests.Sweep()
		activity.Waits, activity.Load = r.requests.Waits(), e.load()
		if world := e.groups.World(); world != nil {
			activity.Collectives, activity.Poisoned = e.collectives.Entered(world.Whole), world.Err() != nil
		}
	}
	return activity
}

func (e *epoch) load() *wire.Load {
	load := e.requests.Load()
	out := &wire.Load{SpanMs: uint32(load.Span.Milliseconds()), WaitedMs: uint32(load.Waited.Milliseconds())}
	switch {
	case 2*out.GetWaitedMs() < out.GetSpanMs():
		out.Backlog = e.matcher.HasBacklog()
	case load.For.Kind == tally.OneSeat:
		out.Seats = ranges.Of(int(load.For.Seat))
	case load.For.Kind == tally.WholeGroup:
		out.Seats = e.seatsOf(load.For.Group)
		out.Everybody = len(out.GetSeats()) == 0
	}
	return out
}

// seatsOf returns nil for the world, and for a group that has closed or is hard to list.
func (e *epoch) seatsOf(group tally.Group) ranges.Set {
	if group == 0 {
		return nil
	}
	view := e.groups.Labelled(group)
	if view == nil || len(view.Members) > maxAwaitedSeats {
		return nil
	}
	seats := make([]int, len(view.Members))
	for rank := range seats {
		seats[rank] = view.Seat(rank)
	}
	if set := ranges.Of(seats...); len(set) <= 2*maxAwaitedRuns {
		return set
	}
	return nil
}
