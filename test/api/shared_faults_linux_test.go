package api_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster"
)

func TestSharedCollectivesFindEachMismatch(t *testing.T) {
	gather := func(ctx context.Context, g *muster.Group) error { return errorOf(muster.Gather(ctx, g, 0, []int{1})) }
	scatterFrom := func(root int) collective { return typedCollectives[int](root, 8)["scatter"] }
	fromSelf := func(ctx context.Context, g *muster.Group) error { return broadcast(g.Rank(), 8)(ctx, g) }
	fromNext := func(ctx context.Context, g *muster.Group) error { return broadcast((g.Rank()+1)%g.Size(), 8)(ctx, g) }
	for name, c := range map[string]struct {
		usual, odd collective
		says       []string
	}{
		"operation":           {barrier, allGather(4), []string{"barrier", "all-gather"}},
		"root":                {broadcast(0, 8), broadcast(1, 8), []string{"from 0", "from 1"}},
		"length":              {broadcast(0, 111), broadcast(0, 2*mib), []string{"111", "2097152"}},
		"reduction":           {allReduce[int32](mib, muster.Sum), allReduce[int32](mib, muster.Max), []string{"sum", "max"}},
		"element type":        {allReduce[int32](3, muster.Sum), allReduce[float32](3, muster.Sum), []string{"int32", "float32"}},
		"one takes the links": {barrier, gather, []string{"barrier", "gather"}},
		"one takes the board": {gather, broadcast(2, 8), []string{"broadcast", "gather"}},
		"two roots scatter":   {scatterFrom(0), scatterFrom(2), []string{"scatter", "from 2"}},
		"invalid":             {broadcast(0, 8), broadcast(-1, 8), []string{"invalid arguments"}},
		"all only send":       {fromSelf, fromSelf, []string{"broadcast"}},
		"all only wait":       {fromNext, fromNext, []string{"broadcast"}},
	} {
		t.Run(name, func(t *testing.T) {
			const odd = 2
			j, groups := formShared(t, 4)
			for _, call := range startEach(t, groups, func(g *muster.Group) error {
				if g.Rank() == odd {
					return c.odd(j.ctx, g)
				}
				return c.usual(j.ctx, g)
			}) {
				if err := call.err(); err != nil {
					fails(t, err) // and not wrong data
				}
			}
			for _, g := range groups {
				f := poisoned(t, g).is(muster.ErrMismatch).says(c.says...).says(fmt.Sprint("#", warmCalls+1))
				if len(f.err.Ranks) != 2 || len(c.says) > 1 && !slices.Contains(f.err.Ranks, odd) {
					t.Errorf("%q blames %v, want two ranks that differ", f.err, f.err.Ranks)
				}
			}
		})
	}
}

// Rank 2 stays out, so rank 1 sees only ranks that agree with it.
func TestSharedMismatchOverwritesNoBroadcast(t *testing.T) {
	for _, n := range []int{32, 70 * kib} {
		for name, odd := range map[string]collective{"another root": broadcast(3, n), "a gather": allGather(n / 4)} {
			t.Run(fmt.Sprint(name, " of ", n), func(t *testing.T) {
				j, groups := formShared(t, 4)
				must(t, broadcast(0, n)(j.ctx, groups[0]))
				stray := do(t, func() error { return odd(j.ctx, groups[3]) })
				// The reader races the poison, and may have the data or the error.
				if err := broadcast(0, n)(j.ctx, groups[1]); err != nil {
					fails(t, err).is(muster.ErrMismatch)
				}
				fails(t, stray.err()).is(muster.ErrMismatch).blames(0, 3)
			})
		}
	}
}

func TestSharedCallsThatAreInvalidOnEveryRankHarmNothing(t *testing.T) {
	j, groups := formShared(t, 3)
	each(t, groups, func(g *muster.Group) error {
		for range 100 {
			if invalidBroadcast(j.ctx, g) != nil || g.AllGatherInto(j.ctx, make([]byte, 4)) == nil {
				return errors.New("an invalid call has passed")
			}
		}
		return everyCollective(j.ctx, g, 100)
	})
}

func TestSharedCollectivesKeepToMaxMessage(t *testing.T) {
	for name, call := range map[string]collective{
		"what a rank sends": allReduce[byte](4*kib, muster.Sum),
		"what it receives": func(ctx context.Context, g *muster.Group) error {
			return errorOf(g.Broadcast(ctx, 0, make([]byte, 2*kib)))
		},
		"the parts together": func(ctx context.Context, g *muster.Group) error { return errorOf(g.AllGather(ctx, make([]byte, kib))) },
	} {
		t.Run(name, func(t *testing.T) {
			j, groups := formShared(t, 2, func(c *muster.Config) { c.MaxMessage = []int{mib, kib}[c.Rank] })
			calls := startEach(t, groups, func(g *muster.Group) error { return call(j.ctx, g) })
			fails(t, calls[1].err()).is(muster.ErrTooLarge)
			poisoned(t, groups[0]).is(muster.ErrTooLarge)
			_ = calls[0].err() // it may have had all that it needs
		})
	}
}

func TestSharedTimeoutAndStatusNameTheAbsent(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	manyBroadcasts := func(ctx context.Context, g *muster.Group) (err error) {
		for err == nil {
			err = broadcast(0, 8)(ctx, g)
		}
		return err
	}
	for name, enter := range map[string]collective{"barrier": barrier, "all-reduce": allReduce[int](mib, muster.Min), "broadcast": manyBroadcasts} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j, groups := formShared(t, 6)
			ctx, cancel := context.WithCancel(j.ctx)
			defer cancel()
			calls := startEach(t, without(without(groups, 4), 1), func(g *muster.Group) error { return enter(ctx, g) })
			report := j.await("long waits", func(r *muster.Report) bool {
				return !slices.ContainsFunc([]int{0, 2, 3, 5}, func(rank int) bool {
					waits := r.Ranks[rank].Waits
					return len(waits) != 1 || time.Since(waits[0].Since) < 2*time.Second
				})
			})
			equal(t, "whom rank 5 waits for", report.Ranks[5].Waits[0].For, []int{1, 4})
			equal(t, "its call", report.Ranks[5].Waits[0].Op, name)
			cancel()
			for _, call := range calls {
				fails(t, call.err()).is(muster.ErrAborted).blames(1, 4).says("have not entered " + name)
			}
		})
	}
}

func TestSharedCollectiveEndsWithItsContextOrAPoison(t *testing.T) {
	loop := func(ctx context.Context, g *muster.Group, call collective, running chan<- struct{}) (err error) {
		for i := 0; err == nil; i++ {
			if err = call(ctx, g); i == 2 {
				running <- struct{}{}
			}
		}
		return err
	}
	splitting := func(ctx context.Context, g *muster.Group) error { return errorOf(g.Split(ctx, muster.NoColor, 0)) }
	for name, call := range map[string]collective{"barrier": barrier, "split": splitting, "large": allReduce[int](mib/2, muster.Sum)} {
		for _, by := range []string{"context", "abort"} {
			t.Run(name+" by "+by, func(t *testing.T) {
				j, groups := formShared(t, 2)
				ctx, cancel := context.WithCancel(j.ctx)
				defer cancel()
				running := make(chan struct{}, len(groups))
				calls := startEach(t, groups, func(g *muster.Group) error { return loop(ctx, g, call, running) })
				receive(t, "some calls", running)
				began := time.Now()
				if by == "context" {
					cancel()
				} else {
					groups[1].Abort(errors.New("enough"))
				}
				for _, call := range calls {
					fails(t, call.err()).is(muster.ErrAborted)
				}
				noLaterThan(t, began, time.Second/2)
			})
		}
	}
}

func TestSharedCollectiveThatIsCancelledAtOnceBlamesNobody(t *testing.T) {
	j, groups := formShared(t, 3)
	ctx, cancel := context.WithCancel(j.ctx)
	cancel()
	fails(t, broadcast(0, 8)(ctx, groups[0])).is(context.Canceled).blames()
	poisoned(t, groups[2]).blames()
}

func TestSharedCollectiveThatNeedsAClosedRankFails(t *testing.T) {
	const size, closer = 20, 18 // to most ranks it is no neighbour
	untilItFails := func(ctx context.Context, g *muster.Group) (err error) {
		for err == nil {
			err = broadcast(1, 8)(ctx, g)
		}
		return err
	}
	for name, call := range map[string]collective{"barrier": barrier, "it is the root": broadcast(closer, 8), "it would receive": untilItFails} {
		for _, first := range []string{"the closing", "the calls"} {
			t.Run(name+", "+first+" first", func(t *testing.T) {
				j, groups := formShared(t, size)
				if first == "the closing" {
					must(t, groups[closer].Close())
				}
				calls := startEach(t, without(groups, closer), func(g *muster.Group) error { return call(j.ctx, g) })
				if first == "the calls" {
					j.awaitCalls(0, 1)
					must(t, groups[closer].Close())
				}
				for _, call := range calls {
					fails(t, call.err()).is(muster.ErrPeerClosed).blames(closer)
				}
				must(t, groups[0].Err())
			})
		}
	}
}

func TestSharedDataOutlivesARankThatCloses(t *testing.T) {
	j, groups := formShared(t, 3)
	must(t, errors.Join(broadcast(0, 8)(j.ctx, groups[0]), broadcast(0, 70*kib)(j.ctx, groups[0]), groups[0].Close()))
	each(t, groups[1:], func(g *muster.Group) error {
		return errors.Join(broadcast(0, 8)(j.ctx, g), broadcast(0, 70*kib)(j.ctx, g))
	})
}

func TestSharedCollectiveThatWaitsForFinishedWorkEnds(t *testing.T) {
	j := newJob(t, 3)
	got := make(chan error, 1)
	values(j.run(func(ctx context.Context, g *muster.Group) error {
		part, err := g.Split(ctx, 0, 0)
		if err == nil {
			err = warm(ctx, part)
		}
		if err == nil && g.Rank() == 2 {
			got <- part.Barrier(ctx)
		}
		return err
	}, upTo(3)...))
	fails(t, <-got).is(muster.ErrPeerClosed).says("has returned")
}

func TestSharedMemoryThatComesAfterAPeersWorkHasReturned(t *testing.T) {
	j := newJob(t, 2)
	got := make(chan error, 1)
	values(j.run(func(ctx context.Context, g *muster.Group) error {
		part, err := g.Split(ctx, 0, 0)
		if err == nil && g.Rank() == 0 {
			_ = recvError(ctx, g, 1, 0) // it ends when that rank's work has
		}
		for range warmCalls {
			err = errors.Join(err, broadcast(1, 8)(ctx, part))
		}
		if err == nil && g.Rank() == 0 {
			_ = errorOf(g.Call(ctx, 1, "none", nil)) // by now that rank has had the offer
			got <- part.Barrier(ctx)
		}
		return err
	}, 0, 1))
	fails(t, <-got).is(muster.ErrPeerClosed).says("has returned")
}

func TestSharedCollectiveEvictsTheStuck(t *testing.T) {
	t.Parallel()
	j, groups := formShared(t, 4, func(c *muster.Config) { c.StuckTimeout = 2 * time.Second })
	for _, call := range startEach(t, without(groups, 2), func(g *muster.Group) error { return g.Barrier(j.ctx) }) {
		fails(t, call.err()).is(muster.ErrLost).blames(2).says("stuck in its own code")
	}
	j.replaces(groups, 2)
}
