package api_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

// inSplit runs a collective in a split of all ranks, which it closes as programs do.
func inSplit(c collective) collective {
	return func(ctx context.Context, g *muster.Group) error {
		part, err := g.Split(ctx, 0, 0)
		if err != nil {
			return err
		}
		return errors.Join(c(ctx, part), part.Close())
	}
}

func asIs(c collective) collective { return c }

// firstEpochOnly does nothing once the group has formed again.
func firstEpochOnly(c collective) collective {
	return func(ctx context.Context, g *muster.Group) error {
		if g.Epoch() > 1 {
			return nil
		}
		return c(ctx, g)
	}
}

func TestEndOfRunsContextCostsOneRank(t *testing.T) {
	for name, c := range map[string]struct {
		within        func(collective) collective
		leaver, peers collective
	}{
		"in a collective": {asIs, barrier, untilPoisoned},
		"in a split":      {inSplit, barrier, untilPoisoned},
		"under a deadline of work's own": {asIs, func(ctx context.Context, g *muster.Group) error {
			ctx, cancel := context.WithTimeout(ctx, never)
			defer cancel()
			return g.Barrier(ctx)
		}, untilPoisoned},
		"in a collective that was started": {asIs, func(ctx context.Context, g *muster.Group) error {
			return errorOf(muster.StartAllReduce(ctx, g, []int{1}, muster.Sum).Wait())
		}, untilPoisoned},
		"in the finish":         {asIs, idle, untilPoisoned},
		"closing a split first": {inSplit, untilPoisoned, barrier},
		"work then returns nil": {asIs, func(ctx context.Context, _ *muster.Group) error { <-ctx.Done(); return nil }, barrier},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, 3)
			entered := make(chan struct{}, j.size)
			work := func(then collective) collective {
				return firstEpochOnly(c.within(func(ctx context.Context, g *muster.Group) error {
					entered <- struct{}{}
					return then(ctx, g)
				}))
			}
			peers := j.run(work(c.peers), 0, 2)
			ctx, terminate := context.WithCancel(j.ctx)
			defer terminate()
			leaver := do(t, func() error { return muster.Run(ctx, j.config(1), work(c.leaver)) })
			for range j.size {
				receive(t, "work to begin", entered)
			}
			j.await("a rank that waits", func(r *muster.Report) bool { return len(r.Ranks[0].Waits)+len(r.Ranks[1].Waits) > 0 })
			terminate()
			if err := leaver.err(); !errors.Is(err, context.Canceled) {
				t.Errorf("the leaver's Run returned %v", err)
			}
			j.awaitState(messages.RankJoining, 0, 2)
			values(append(j.run(idle, 1), peers...))
		})
	}
}

func TestEndOfRunsContextIsALossThatNamesItsRank(t *testing.T) {
	j := newJob(t, 2)
	peer := j.join(0)
	ctx, expire := context.WithCancelCause(j.ctx)
	leaver := do(t, func() error { return muster.Run(ctx, j.config(1), barrier) })
	g := peer.value()
	j.awaitCalls(1, 1)
	expire(context.DeadlineExceeded)
	poisoned(t, g).is(muster.ErrLost).blames(1).says("deadline exceeded")
	fails(t, leaver.err()).is(context.DeadlineExceeded)
}

func TestDeadlineThatWorkSetsStillAborts(t *testing.T) {
	j := newJob(t, 2)
	hasty := j.run(func(ctx context.Context, g *muster.Group) error {
		ctx, cancel := context.WithTimeout(ctx, time.Millisecond)
		defer cancel()
		return g.Barrier(ctx)
	}, 0)
	for _, p := range append(hasty, j.run(untilPoisoned, 1)...) {
		fails(t, p.err()).is(muster.ErrAborted).isNot(muster.ErrLost)
	}
}

func TestRankLeavesWhenWorkCallsGoexit(t *testing.T) {
	j := newJob(t, 2)
	peer := j.join(0)
	exited := j.run(func(context.Context, *muster.Group) error { runtime.Goexit(); return nil }, 1)[0]
	poisoned(t, peer.value()).is(muster.ErrLost).blames(1).says("Goexit")
	exited.value()
}

func TestWorkCannotCloseOrRejoinItsGroup(t *testing.T) {
	j := newJob(t, 2)
	values(j.run(func(ctx context.Context, g *muster.Group) error {
		if _, err := g.Rejoin(ctx); err == nil || !strings.Contains(err.Error(), "Run does the rejoining") {
			return fmt.Errorf("work got %w from Rejoin", err)
		}
		return errors.Join(g.Close(), g.Barrier(ctx), g.Close())
	}, 0, 1))
}
