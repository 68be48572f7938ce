package api_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

// In a group of 40, rank 0 is the top of the tree, and 16 and 32 have children.
// Whichever of them is frozen, the others must be known to have entered, at the
// cost of a few frames each.
func TestRollCallPassesRoundAFrozenRank(t *testing.T) {
	t.Parallel()
	const size, absent, bytesPerRank = 40, 21, 8 * kib
	for _, frozen := range []int{0, 16, 33} {
		t.Run(strconv.Itoa(frozen), func(t *testing.T) {
			t.Parallel()
			j := newJob(t, size).cabled()
			groups := j.form()
			healthy(j.ctx, t, groups...)
			j.stopRoot()
			carried := func() (total int64) {
				for _, cable := range j.cables {
					total += cable.Carried()
				}
				return total
			}
			before := carried()
			j.cables[frozen].Cut()
			defer j.cables[frozen].Mend()

			present := slices.DeleteFunc(slices.Clone(groups), func(g *muster.Group) bool { return g.Rank() == frozen || g.Rank() == absent })
			ctx := within(t, 5*time.Second)
			for _, call := range startEach(t, present, func(g *muster.Group) error { return g.Barrier(ctx) }) {
				fails(t, call.err()).is(muster.ErrAborted).blames(min(frozen, absent), max(frozen, absent))
			}
			if each := (carried() - before) / size; each > bytesPerRank {
				t.Errorf("the wait cost %d bytes a rank", each)
			}
		})
	}
}

// A collective may reach the head of the queue long after it was called.
func TestQueuedCollectiveGetsItsRollCall(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	j := newJob(t, 2)
	groups := j.form()
	first := do(t, func() error { return groups[0].Barrier(j.ctx) })
	j.awaitState(messages.RankWaiting, 0)
	queued := do(t, func() error { return errorOf(groups[0].Broadcast(j.ctx, 1, nil)) })
	<-within(t, 2*time.Second).Done() // the subject is a wait that outlasts its alarm
	must(t, groups[1].Barrier(j.ctx))
	must(t, first.err())
	// Rank 1 never calls it, so only rank 0's own roll call can name that rank.
	cancelled := do(t, func() error { return groups[0].Barrier(within(t, 2*time.Second)) })
	fails(t, cancelled.err()).is(muster.ErrAborted).blames(1)
	fails(t, queued.err()).is(muster.ErrAborted).blames(1)
}
