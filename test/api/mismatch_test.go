package api_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

type collective func(context.Context, *muster.Group) error

func barrier(ctx context.Context, g *muster.Group) error { return g.Barrier(ctx) }

// broadcast returns a plain error, and so fails the test, if it yields wrong data.
func broadcast(from, n int) collective {
	return func(ctx context.Context, g *muster.Group) error {
		buf := pattern(g.Rank(), n)
		if err := g.BroadcastInto(ctx, from, buf); err != nil {
			return err
		}
		return sameBytes("broadcast", buf, pattern(from, n))
	}
}

func allGather(n int) collective {
	return func(ctx context.Context, g *muster.Group) error {
		return g.AllGatherInto(ctx, make([]byte, n*g.Size()))
	}
}

func allReduce[T muster.Number](n int, op muster.ReduceOp) collective {
	return func(ctx context.Context, g *muster.Group) error { return muster.AllReduce(ctx, g, make([]T, n), op) }
}

func TestDifferentCollectivesAreAMismatch(t *testing.T) {
	t.Parallel()
	splitting := func(ctx context.Context, g *muster.Group) error { return errorOf(g.Split(ctx, 0, 0)) }
	for name, c := range map[string]struct {
		usual, odd collective
		says       []string
	}{
		"operation":         {barrier, allGather(4), []string{"barrier", "all-gather"}},
		"split":             {barrier, splitting, []string{"barrier", "split"}},
		"root":              {broadcast(0, 8), broadcast(1, 8), []string{"broadcast"}},
		"broadcast length":  {broadcast(0, 111), broadcast(0, 222), []string{"111", "222"}},
		"all-gather length": {allGather(4), allGather(mib), []string{"all-gather"}},
		"all-reduce length": {allReduce[int32](3, muster.Sum), allReduce[int32](0, muster.Sum), []string{"all-reduce"}},
		"reduction":         {allReduce[int32](3, muster.Sum), allReduce[int32](3, muster.Max), []string{"all-reduce"}},
		"element type":      {allReduce[int32](3, muster.Sum), allReduce[float32](3, muster.Sum), []string{"int32", "float32"}},
	} {
		t.Run(name, func(t *testing.T) {
			const odd = 3
			ctx, groups := form(t, 5, onHosts("aabbc"))
			calls := startEach(t, groups, func(g *muster.Group) error {
				if g.Rank() == odd {
					return c.odd(ctx, g)
				}
				return c.usual(ctx, g)
			})
			fails(t, calls[odd].err()).is(muster.ErrMismatch, muster.ErrAborted)
			for rank, g := range groups {
				if err := calls[rank].err(); err != nil {
					fails(t, err).is(muster.ErrMismatch)
				}
				f := poisoned(t, g).is(muster.ErrMismatch).says(c.says...)
				if len(f.err.Ranks) != 2 || !slices.Contains(f.err.Ranks, odd) {
					t.Errorf("%q blames %v, want rank %d and one other", f.err, f.err.Ranks, odd)
				}
			}
		})
	}
}

func TestMismatchWhenBothOnlyWait(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2)
	groups := j.form()
	j.stopRoot()
	for _, call := range startEach(t, groups, func(g *muster.Group) error { return broadcast(1-g.Rank(), 8)(j.ctx, g) }) {
		fails(t, call.err()).is(muster.ErrMismatch).blames(0, 1).says("rank 0", "rank 1")
	}
}

func TestMismatchWhenBothOnlySend(t *testing.T) {
	ctx, groups := form(t, 2)
	for _, call := range startEach(t, groups, func(g *muster.Group) error {
		return errors.Join(broadcast(g.Rank(), 8)(ctx, g), g.Barrier(ctx))
	}) {
		fails(t, call.err()).is(muster.ErrMismatch).blames(0, 1)
	}
}

func TestEndedContextPoisonsTheCollective(t *testing.T) {
	j := newJob(t, 3)
	groups := j.form()
	ctx, cancel := context.WithCancel(j.ctx)
	quitter := do(t, func() error { return groups[0].Barrier(ctx) })
	stayer := do(t, func() error { return groups[1].Barrier(j.ctx) })
	j.awaitState(messages.RankWaiting, 0, 1)
	began := time.Now()
	cancel()
	fails(t, quitter.err()).is(context.Canceled, muster.ErrAborted).says("barrier #1")
	noLaterThan(t, began, time.Second/2)
	fails(t, stayer.err()).is(muster.ErrAborted)
	poisoned(t, groups[2])

	_, groups = form(t, 2)
	fails(t, groups[0].Barrier(ctx)).is(context.Canceled)
	poisoned(t, groups[1])
}

func TestTimeoutNamesTheRanksThatNeverEntered(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	const wait = 3 * time.Second
	absent := []int{5, 10}
	// All cases share one wait.
	calls := map[string][]*task{}
	for name, enter := range map[string]collective{"barrier": barrier, "all-gather": allGather(8), "all-reduce": allReduce[int](2, muster.Min)} {
		j := newJob(t, 12, onHosts("aabbbcd"))
		groups := j.form()
		healthy(j.ctx, t, groups...)
		if name == "barrier" {
			j.stopRoot()
		}
		ctx := within(t, wait)
		calls[name] = startEach(t, without(without(groups, absent[1]), absent[0]), func(g *muster.Group) error { return enter(ctx, g) })
	}
	began := time.Now()
	for name, all := range calls {
		for _, call := range all {
			fails(t, call.err()).is(muster.ErrAborted).blames(absent...).says(fmt.Sprint(name, " #2"))
		}
	}
	noLaterThan(t, began, wait+time.Second/2)
}
