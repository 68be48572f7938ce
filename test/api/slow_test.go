package api_test

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/mustertest"
)

// A step is one round of a rank's work. Computing is sleeping, on a fake clock.
type step func(ctx context.Context, g *muster.Group) error

const tick = 10 * time.Millisecond

// compute takes a tick, or 30 in one of those seats.
func compute(g *muster.Group, slow ...int) {
	if time.Sleep(tick); slices.Contains(slow, seatOf(g)) {
		time.Sleep(29 * tick)
	}
}

func inLockstep(slow ...int) step {
	return func(ctx context.Context, g *muster.Group) error {
		compute(g, slow...)
		return muster.AllReduce(ctx, g, []int{1}, muster.Sum)
	}
}

// longSteps has only rank 1 compute.
func longSteps(length time.Duration) step {
	return func(ctx context.Context, g *muster.Group) error {
		if g.Rank() == 1 {
			select {
			case <-time.After(length):
			case <-ctx.Done():
			}
		}
		return g.Barrier(ctx)
	}
}

// pipeline passes a message down the ranks, each of which takes that many ticks.
func pipeline(ticks ...time.Duration) step {
	return func(ctx context.Context, g *muster.Group) error {
		if g.Rank() > 0 {
			if err := recvError(ctx, g, g.Rank()-1, 0); err != nil {
				return err
			}
		}
		if time.Sleep(ticks[g.Rank()] * tick); g.Rank() == g.Size()-1 {
			return nil
		}
		return g.Send(ctx, g.Rank()+1, 0, nil)
	}
}

// verdictAfter repeats a step on every rank, and asks for the status just once.
func verdictAfter(t *testing.T, size int, wait time.Duration, work step) (report *muster.Report) {
	synctest.Test(t, func(t *testing.T) {
		inspectors := make(chan muster.Inspector, 1)
		cfg := mustertest.Config{Size: size}
		cfg.Main = func(ctx context.Context, c muster.Config) error {
			c.FailureTimeout = 2 * time.Second
			return muster.Run(ctx, c, func(ctx context.Context, g *muster.Group) error {
				select {
				case inspectors <- muster.Inspector{ID: c.ID, Net: c.Net}:
				default:
				}
				for ctx.Err() == nil {
					if err := work(ctx, g); err != nil {
						return err
					}
				}
				return ctx.Err()
			})
		}
		mustertest.Start(t, cfg)
		time.Sleep(wait)
		var err error
		report, err = (<-inspectors).Status(t.Context())
		must(t, err)
	})
	return report
}

func TestStatusNamesTheSlowRank(t *testing.T) {
	const nobody = `^(nothing is stuck|no rank is at fault)`
	for _, c := range []struct {
		name    string
		size    int
		after   time.Duration
		work    step
		verdict string
		blamed  []int
	}{
		{"one of four", 4, 12 * time.Second, inLockstep(2), `^rank 2 is slow: the others spent 9[67]% of the last 10s waiting, and it spent 0%$`, []int{2}},
		{"one of two, early on", 2, 3 * time.Second, inLockstep(0), `^rank 0 is slow: rank 1 spent 9[67]% of the last 3s waiting`, []int{0}},
		{"two of five", 5, 3 * time.Second, inLockstep(1, 2), `^ranks 1-2 are slow: the others .* they spent 0%$`, []int{1, 2}},
		{"in a call that has not ended", 3, 2900 * time.Millisecond, longSteps(time.Second), `^rank 1 is slow: the others spent 100% of the last 3s`, []int{1}},
		{"steps of several seconds", 3, 14500 * time.Millisecond, longSteps(4 * time.Second),
			`^rank 1 has not entered barrier #4; 2 ranks have waited 2s; rank 1 is slow: the others spent 100% of the last 10s`, []int{1}},
		{"hung, not slow", 3, 14500 * time.Millisecond, longSteps(20 * time.Second), `^rank 1 has not entered barrier #1; 2 ranks have waited 14s$`, []int{1}},
		{"too early to tell", 4, time.Second, inLockstep(2), nobody, nil},
		{"balanced", 4, 3 * time.Second, inLockstep(), nobody, nil},
		{"most are slow", 4, 3 * time.Second, inLockstep(0, 1, 2), nobody, nil},
		{"idle", 3, 12 * time.Second, func(ctx context.Context, _ *muster.Group) error { <-ctx.Done(); return nil }, nobody, nil},
		{"each is slow in turn", 4, 12 * time.Second, func(ctx context.Context, g *muster.Group) error {
			return inLockstep(int(g.Stats()["all-reduce"].Calls%4))(ctx, g)
		}, nobody, nil},
		{"slow no longer", 3, 14 * time.Second, func(ctx context.Context, g *muster.Group) error {
			if g.Stats()["all-reduce"].Calls < 25 {
				return inLockstep(1)(ctx, g)
			}
			return inLockstep(0, 1, 2)(ctx, g)
		}, nobody, nil},
		{"all but one listen", 4, 3 * time.Second, func(ctx context.Context, g *muster.Group) error {
			if g.Rank() == 3 {
				<-ctx.Done()
			}
			return recvError(ctx, g, anyRank, 0)
		}, nobody, nil},
		{"waiting in Wait", 3, 3 * time.Second, func(ctx context.Context, g *muster.Group) error {
			compute(g, 1)
			return errorOf(muster.StartAllReduce(ctx, g, []int{1}, muster.Sum).Wait())
		}, `^rank 1 is slow: the others spent 9\d%`, []int{1}},
		{"computing beside a request", 3, 3 * time.Second, func(ctx context.Context, g *muster.Group) error {
			if g.Rank() == 1 {
				return inLockstep(1)(ctx, g)
			}
			request := muster.StartAllReduce(ctx, g, []int{1}, muster.Sum)
			time.Sleep(28 * tick)
			return errorOf(request.Wait())
		}, nobody, nil},
		{"several goroutines wait a little", 3, 3 * time.Second, func(ctx context.Context, g *muster.Group) error {
			time.Sleep(7 * tick)
			if g.Rank() == 0 {
				time.Sleep(3 * tick)
				return errors.Join(g.Send(ctx, 1, 0, nil), g.Send(ctx, 1, 1, nil), g.Send(ctx, 2, 0, nil), g.Send(ctx, 2, 1, nil))
			}
			other := make(chan error)
			go func() { other <- recvError(ctx, g, 0, 1) }()
			return errors.Join(recvError(ctx, g, 0, 0), <-other)
		}, nobody, nil},
		{"a pipeline's second stage", 4, 3 * time.Second, pipeline(1, 30, 1, 1), `^rank 1 is slow: ranks 2-3 spent 9\d%`, []int{1}},
		{"a pipeline's late stage", 5, 3 * time.Second, pipeline(1, 1, 1, 30, 1), `^rank 3 is slow: rank 4 spent 9\d%`, []int{3}},
		{"a pipeline's light last stage", 4, 3 * time.Second, pipeline(10, 10, 10, 1), nobody, nil},
		{"a coordinator of even workers", 3, 3 * time.Second, func(ctx context.Context, g *muster.Group) error {
			if g.Rank() == 0 {
				return errors.Join(recvError(ctx, g, 1, 0), recvError(ctx, g, 2, 0))
			}
			compute(g)
			return g.Send(ctx, 0, 0, nil)
		}, nobody, nil},
		{"a bystander of a subset", 5, 3 * time.Second, func(ctx context.Context, g *muster.Group) error {
			if g.Rank() == 0 {
				<-ctx.Done()
				return nil
			}
			rest, err := g.Subset([]int{1, 2, 3, 4}, 0)
			if err != nil {
				return err
			}
			return inLockstep(3)(ctx, rest)
		}, `^rank 3 is slow: ranks 1-2, 4 spent`, []int{3}},
	} {
		t.Run(c.name, func(t *testing.T) {
			report := verdictAfter(t, c.size, c.after, c.work)
			if !regexp.MustCompile(c.verdict).MatchString(report.Verdict) {
				t.Errorf("the verdict is %q, want %q", report.Verdict, c.verdict)
			}
			equal(t, "blamed", report.Blamed, c.blamed)
		})
	}
}

// The verdict has seats, and a new epoch forgets the waiting of the one before.
func TestSlowRankOfAShrunkenJob(t *testing.T) {
	if testing.Short() {
		t.Skip("takes two seconds")
	}
	t.Parallel()
	j := newJob(t, 5, atLeast(3), vacancy(time.Millisecond))
	groups := values(j.joinAll(0, 2, 4))
	steps := startEach(t, groups, func(g *muster.Group) (err error) {
		for err == nil {
			err = inLockstep(4)(j.ctx, g)
		}
		return err
	})
	report := j.await("a slow rank", func(r *muster.Report) bool { return r.Blamed != nil })
	contains(t, report.Verdict, "rank 4 is slow: the others spent")
	equal(t, "blamed", report.Blamed, []int{4})
	next := rejoin(j.ctx, t, groups[0])
	for _, s := range steps {
		fails(t, s.err())
	}
	values(append(next, rejoin(j.ctx, t, groups[1:]...)...))
	contains(t, j.awaitState(messages.RankRunning, 0, 2, 4).Verdict, "nothing is stuck")
}
