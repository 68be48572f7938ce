package supervisor_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/rank"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/messages"
)

// shortGrace is for gangs in which some member has to be stopped.
const shortGrace = 400 * time.Millisecond

// hanging has rank 2 hang until it is stopped in its first hangs lives, and then
// return outcome. The others give up on it after patience.
func hanging(hangs int32, patience time.Duration, outcome error) supervisor.Func {
	var lives atomic.Int32
	return func(stop context.Context, seat supervisor.Seat) error {
		g, err := muster.Join(stop, config(seat))
		if err != nil {
			return err
		}
		defer func() { _ = g.Close() }() // the barrier has the outcome
		if seat.Rank == 2 && lives.Add(1) <= hangs {
			<-stop.Done()
			return outcome
		}
		if g.Epoch() > uint64(hangs) {
			return g.Barrier(stop)
		}
		ctx, cancel := context.WithTimeout(stop, patience)
		defer cancel()
		return g.Barrier(ctx)
	}
}

func TestRankThatHangsThroughAnAbortIsStoppedAndReplaced(t *testing.T) {
	t.Parallel()
	for _, outcome := range []error{errBroken, nil} {
		spawn(t, supervisor.Config{
			Size: 4, Policy: supervisor.RestartFailed, MaxRestarts: 1, Grace: shortGrace, Member: hanging(1, 10*time.Millisecond, outcome),
		}).succeeds(1)
	}
}

func TestRankThatAnAbortBlamesIsTheFirstFailure(t *testing.T) {
	if testing.Short() {
		t.Skip("a collective names the absent only after 2 s")
	}
	t.Parallel()
	g := spawn(t, supervisor.Config{
		Size: 4, Policy: supervisor.RestartFailed, MaxRestarts: 1, Grace: shortGrace, Member: hanging(2, 2500*time.Millisecond, nil),
	})
	v := next[messages.Verdict](g)
	if v.Culprit == nil || v.Culprit.Rank != 2 || !strings.Contains(v.Culprit.Note, "has not entered barrier") || len(v.Consequences) != 3 {
		t.Errorf("verdict %+v with the culprit %+v", v, v.Culprit)
	}
}

func TestRankThatRejoinsAfterAnAbortIsNotStopped(t *testing.T) {
	t.Parallel()
	var starts atomic.Int32
	spawn(t, supervisor.Config{Size: 2, Policy: supervisor.RestartFailed, Grace: shortGrace, Member: supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
		if starts.Add(1); seat.Attempt > 0 {
			time.Sleep(2 * shortGrace) // a slow start is the subject
		}
		pid := system.Root.Spawn(rank.Props(rank.Config{ID: seat.ID, Rank: seat.Rank, Size: seat.Size}))
		g, err := muster.Attach(ctx, system, pid)
		if err == nil && seat.Attempt == 0 {
			if seat.Rank == 1 {
				g.Abort(errBroken)
				system.Root.Stop(pid) // as an exit would; after a Close nobody could rejoin
				return errBroken
			}
			<-g.Done()
			g, err = g.Rejoin(ctx)
		}
		if err != nil {
			return err
		}
		return errors.Join(g.Barrier(ctx), g.Close())
	})}).succeeds(1)
	if starts.Load() != 3 {
		t.Errorf("%d starts, want 3", starts.Load())
	}
}

func TestRankThatFreezesWhenNoPeerNeedsItIsKilled(t *testing.T) {
	for _, size := range []int{1, 3} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			t.Parallel()
			cable := testjob.NewCable(t)
			g := spawn(t, supervisor.Config{Size: size, Policy: supervisor.RestartNever, Member: supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
				cfg := config(seat)
				if seat.Rank == 0 {
					cfg.FailureTimeout, cfg.Net.Transport = time.Second, cable
				}
				g, err := muster.Join(ctx, cfg)
				if err != nil {
					return err
				}
				if seat.Rank == 0 {
					<-ctx.Done()
				}
				return g.Close()
			})})
			next[messages.Formed](g)
			for range size - 1 {
				next[messages.MemberExited](g)
			}
			cable.Cut()
			if v := next[messages.Verdict](g); v.Culprit == nil || v.Culprit.Rank != 0 || !strings.Contains(v.Culprit.Note, "stopped responding") {
				t.Errorf("verdict %+v", v)
			}
		})
	}
}

func explode() error { panic(errBroken) }

func TestPanicOfAFuncHasItsStack(t *testing.T) {
	for name, member := range map[string]supervisor.Func{
		"its own": func(context.Context, supervisor.Seat) error { return explode() },
		"under Run": func(ctx context.Context, seat supervisor.Seat) error {
			return muster.Run(ctx, config(seat), func(context.Context, *muster.Group) error { return explode() })
		},
	} {
		v := supervisor.Run(t.Context(), system, supervisor.Config{Size: 1, Policy: supervisor.RestartNever, Member: member}, nil)
		if !errors.Is(v.Err, errBroken) || !strings.Contains(v.Culprit.Err.Error(), "supervisor_test.explode") {
			t.Errorf("%s: the culprit's error is %v", name, v.Culprit.Err)
		}
		if !strings.HasSuffix(v.Err.Error(), "panicked: broken; giving up: restarts are off") {
			t.Errorf("%s: the verdict is %q", name, v.Err)
		}
	}
}

func TestRankThatClosesTooEarlyIsTheFirstFailure(t *testing.T) {
	for name, exit := range map[string]func(context.Context) error{
		"fails at once":         func(context.Context) error { return errBroken },
		"succeeds at once":      func(context.Context) error { return nil },
		"fails when stopped":    func(ctx context.Context) error { <-ctx.Done(); return errBroken },
		"succeeds when stopped": func(ctx context.Context) error { <-ctx.Done(); return nil },
	} {
		for _, policy := range []supervisor.Policy{supervisor.RestartNever, supervisor.RestartFailed} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				v := next[messages.Verdict](spawn(t, supervisor.Config{Size: 4, Policy: policy, MaxRestarts: 1, Grace: shortGrace,
					Member: supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
						g, err := muster.Join(ctx, config(seat))
						switch {
						case err != nil:
							return err
						case seat.Rank == 2:
							return errors.Join(g.Close(), exit(ctx))
						}
						return errors.Join(g.Barrier(ctx), g.Close())
					}),
				}))
				if v.Culprit == nil || v.Culprit.Rank != 2 {
					t.Errorf("policy %d: verdict %+v", policy, v)
				}
			})
		}
	}
}
