package api_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

// run starts muster.Run for some ranks, and ends them with the test.
func (j *job) run(work collective, ranks ...int) (all []*task) {
	ctx, cancel := context.WithCancel(j.ctx)
	for _, rank := range ranks {
		cfg := j.config(rank)
		all = append(all, do(j.t, func() error { return muster.Run(ctx, cfg, work) }))
	}
	j.t.Cleanup(func() {
		cancel()
		for _, p := range all {
			_ = p.err() // the test has looked at those that matter
		}
	})
	return all
}

func idle(context.Context, *muster.Group) error { return nil }

func untilPoisoned(ctx context.Context, _ *muster.Group) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestRunReturnsNilOnlyWhenEveryRankHas(t *testing.T) {
	j := newJob(t, 3)
	release := make(chan struct{})
	early := j.run(idle, 0, 1)
	late := j.run(func(ctx context.Context, _ *muster.Group) error {
		select {
		case <-release:
		case <-ctx.Done():
		}
		return ctx.Err()
	}, 2)
	j.awaitState(messages.RankWaiting, 0, 1)
	early[0].stillWaits()
	early[1].stillWaits()
	close(release)
	values(append(early, late...))
}

func TestLatecomerIsToldThatTheJobIsOver(t *testing.T) {
	j := newJob(t, 2)
	values(j.run(barrier, 0, 1))
	j.options = append(j.options, startedAs("a replacement"))
	fails(t, j.run(func(context.Context, *muster.Group) error { return errors.New("worked again") }, 1)[0].err()).is(muster.ErrFinished)
	fails(t, j.join(0).err()).is(muster.ErrFinished, muster.ErrPeerClosed)
}

func TestRunFinishesWithoutItsRoot(t *testing.T) {
	j := newJob(t, 3)
	values(j.run(func(ctx context.Context, g *muster.Group) error {
		return errors.Join(g.Barrier(ctx), j.root.Close())
	}, 0, 1, 2))
}

func TestFailedWorkIsALossToThePeers(t *testing.T) {
	broken := errors.New("out of memory")
	for name, fail := range map[string]collective{
		"error": func(context.Context, *muster.Group) error { return broken },
		"panic": func(context.Context, *muster.Group) error { panic(broken) },
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t, 3)
			seen := make(chan error, 2)
			peers := j.run(func(ctx context.Context, g *muster.Group) error {
				if g.Epoch() == 1 {
					<-ctx.Done()
					seen <- context.Cause(ctx)
				}
				return nil
			}, 0, 2)
			if err := j.run(fail, 1)[0].err(); !errors.Is(err, broken) {
				t.Errorf("Run returned %v", err)
			}
			for range peers {
				fails(t, receive(t, "the poison", seen)).is(muster.ErrLost).blames(1).says("out of memory")
			}
			values(append(j.run(idle, 1), peers...))
		})
	}
}

func TestOtherPoisonIsFinal(t *testing.T) {
	for kind, poison := range map[error]collective{
		muster.ErrAborted:  func(_ context.Context, g *muster.Group) error { g.Abort(errors.New("stop")); return nil },
		muster.ErrMismatch: allGather(1),
	} {
		j := newJob(t, 3)
		var calls atomic.Int32
		peers := j.run(func(ctx context.Context, g *muster.Group) error { calls.Add(1); return g.Barrier(ctx) }, 0, 1)
		for _, p := range append(j.run(poison, 2), peers...) {
			fails(t, p.err()).is(kind).isNot(muster.ErrLost)
		}
		if calls.Load() > 2 {
			t.Errorf("work was called again after %v", kind)
		}
	}
}

func TestRunEndsWithItsContext(t *testing.T) {
	j := newJob(t, 3)
	var cancel context.CancelFunc
	j.ctx, cancel = context.WithCancel(j.ctx)
	defer cancel()
	runs := j.run(untilPoisoned, 0, 1, 2)
	j.awaitState(messages.RankRunning, 0, 1, 2)
	cancel()
	for _, p := range runs {
		if err := p.err(); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
}

func TestRunReportsUnreceivedMessages(t *testing.T) {
	runs := newJob(t, 1).run(func(ctx context.Context, g *muster.Group) error { return g.Send(ctx, 0, 41, nil) }, 0)
	fails(t, runs[0].err()).is(muster.ErrUnreceived).says("41")
}

func TestRunGivesUpWhenLiveRanksKeepLosingEachOther(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	j := newJob(t, 2).cabled()
	var epochs atomic.Int32
	began := time.Now()
	runs := j.run(func(ctx context.Context, g *muster.Group) error {
		if g.Barrier(ctx) == nil && g.Rank() == 0 {
			epochs.Add(1)
			j.breakLink(g, 0, 1)
		}
		return untilPoisoned(ctx, g)
	}, 0, 1)
	for _, p := range runs {
		fails(t, p.err()).is(muster.ErrLost).blames(0, 1).says("giving up")
	}
	if n := epochs.Load(); n < 3 || n > 10 || time.Since(began) < time.Second/2 {
		t.Errorf("gave up after %d epochs and %v", n, time.Since(began))
	}
}

func TestRunNeverGivesUpWhileRanksAreReplaced(t *testing.T) {
	const failures = 12
	j := newJob(t, 2)
	survivor := j.run(barrier, 0)[0]
	for range failures {
		if j.run(func(context.Context, *muster.Group) error { return errors.New("crash") }, 1)[0].err() == nil {
			t.Fatal("failed work returned nil")
		}
	}
	j.run(barrier, 1)[0].value()
	survivor.value()
}
