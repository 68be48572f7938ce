package rank

import (
	"slices"
	"time"

	"github.com/muster/muster/actors/rank/internal/proxies"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// These keep the status of a large job small.
const (
	maxWaits     = 8
	maxWaitedFor = 64
)

func (r *rank) onInquiry(inquiry *wire.Inquiry) {
	findings := &wire.Findings{Id: inquiry.GetId(), Activity: r.activity()}
	frame := &wire.Frame{Body: &wire.Frame_Findings{Findings: findings}}
	if !inquiry.GetStacks() {
		r.toRoot(frame, nil)
		return
	}
	r.await(r.proxies.Stacks(), func(result proxies.Result) {
		if result.Err != nil {
			findings.Error = fault.Text(result.Err.Error())
		}
		r.toRoot(frame, result.Reply)
	})
}

func (r *rank) activity() *wire.Activity {
	activity := &wire.Activity{}
	if r.epoch == nil {
		return activity
	}
	if world := r.epoch.groups[worldKey]; world != nil {
		activity.Collectives, activity.Poisoned = world.whole.order.entered, world.poison != nil
	}
	var blocked []*request
	for _, q := range r.pending {
		if _, isIdle := q.task.(idle); !isIdle && q.view != nil {
			blocked = append(blocked, q)
		}
	}
	slices.SortFunc(blocked, func(a, b *request) int { return a.since.Compare(b.since) })
	for _, q := range blocked[:min(len(blocked), maxWaits)] {
		activity.Waits = append(activity.Waits, &wire.Activity_Wait{
			Op: q.op, Group: q.view.name(), Number: q.seq, Tag: int64(q.tag),
			Ranks: q.waitsFor(), AgeNs: int64(time.Since(q.since)),
		})
	}
	return activity
}

func (q *request) waitsFor() ranges.Set {
	if r, ok := q.task.(*run); ok {
		if absent, _ := r.absent(maxWaitedFor); len(absent) > 0 {
			return absent
		}
		return ranges.Of(r.awaited()...)
	}
	if q.peer == messages.AnyRank {
		return nil
	}
	return ranges.Of(q.peer)
}
