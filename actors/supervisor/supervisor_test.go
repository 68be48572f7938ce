package supervisor_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/messages"
)

var (
	errBroken = errors.New("broken")
	system    = actor.NewActorSystem(
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }),
		actor.WithDeadLetterThrottleInterval(time.Millisecond), // a dead letter keeps a goroutine for this long
	)
)

// gang is a supervisor beneath a parent that hands its events to the test.
type gang struct {
	t      *testing.T
	pid    *actor.PID
	events chan any
}

func spawn(t *testing.T, cfg supervisor.Config) *gang {
	g := &gang{t: t, events: make(chan any, 1024)}
	pids := make(chan *actor.PID)
	parent := system.Root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
		if _, started := ctx.Message().(*actor.Started); started {
			pids <- ctx.Spawn(supervisor.Props(cfg))
		}
		g.events <- ctx.Message()
	}))
	t.Cleanup(func() { system.Root.Stop(parent) })
	g.pid = <-pids
	return g
}

// next skips to the next event of one type.
func next[T any](g *gang) (event T) {
	g.t.Helper()
	for {
		e := receive(g.t, g.events)
		if event, ok := e.(T); ok {
			return event
		}
		if verdict, ok := e.(messages.Verdict); ok {
			g.t.Fatalf("got the verdict %+v before a %T", verdict, event)
		}
	}
}

func receive[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(testjob.Patience):
		t.Fatalf("no %T came", value)
	}
	return value
}

func (g *gang) succeeds(restarts int) {
	g.t.Helper()
	if v := next[messages.Verdict](g); v.Err != nil || v.Restarts != restarts {
		g.t.Fatalf("verdict %+v, want success after %d restarts", v, restarts)
	}
}

func config(seat supervisor.Seat) muster.Config {
	return muster.Config{ID: seat.ID, Rank: seat.Rank, Size: seat.Size}
}

func TestPolicies(t *testing.T) {
	for policy, want := range map[supervisor.Policy][]int{supervisor.RestartFailed: {1}, supervisor.RestartAll: {0, 1, 2}} {
		var starts atomic.Int32
		g := spawn(t, supervisor.Config{Size: 3, Policy: policy, Member: supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
			starts.Add(1)
			return muster.Run(ctx, config(seat), func(ctx context.Context, g *muster.Group) error {
				if seat.Rank == 1 && seat.Attempt == 0 {
					return errBroken
				}
				return g.Barrier(ctx)
			})
		})})
		if r := next[messages.Restarted](g); !slices.Equal(r.Ranks, want) || r.Delay != 0 || r.Cause.Rank != 1 || !errors.Is(r.Cause.Err, errBroken) {
			t.Errorf("policy %d: %+v", policy, r)
		}
		g.succeeds(1)
		if int(starts.Load()) != 3+len(want) {
			t.Errorf("policy %d: %d starts", policy, starts.Load())
		}
	}
}

func TestFailuresThatFollowAreFree(t *testing.T) {
	spawn(t, supervisor.Config{Size: 4, Policy: supervisor.RestartFailed, MaxRestarts: 1, Member: supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
		g, err := muster.Join(ctx, config(seat))
		if err != nil {
			return err
		}
		if seat.Rank == 2 && seat.Attempt == 0 {
			g.Abort(errBroken)
		}
		return errors.Join(g.Barrier(ctx), g.Close())
	})}).succeeds(1)
}

func TestGivingUpLeavesNoRankWaiting(t *testing.T) {
	released := make(chan error, 1)
	g := spawn(t, supervisor.Config{Size: 2, Policy: supervisor.RestartFailed, Backoff: time.Millisecond, Grace: time.Hour,
		Member: supervisor.Func(func(_ context.Context, seat supervisor.Seat) error {
			if seat.Rank == 1 {
				panic(errBroken)
			}
			_, err := muster.Join(context.Background(), config(seat))
			released <- err
			return err
		})})
	for _, want := range []time.Duration{0, time.Millisecond, 2 * time.Millisecond} {
		if r := next[messages.Restarted](g); r.Delay != want {
			t.Errorf("restart %d waits %v, want %v", r.Attempt, r.Delay, want)
		}
	}
	if err := receive(t, released); !errors.Is(err, muster.ErrAborted) && !errors.Is(err, muster.ErrNoRoot) {
		t.Errorf("the waiting rank got %v", err)
	}
	v := next[messages.Verdict](g)
	if !errors.Is(v.Err, errBroken) || v.Culprit.Rank != 1 || v.Restarts != 3 || len(v.Consequences) != 1 {
		t.Errorf("verdict %+v", v)
	}
}

func TestARankThatFinishesWithoutJoiningStrandsNobody(t *testing.T) {
	for _, policy := range []supervisor.Policy{supervisor.RestartNever, supervisor.RestartAll} {
		g := spawn(t, supervisor.Config{Size: 2, Policy: policy, Member: supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
			if seat.Rank == 0 && seat.Attempt == 0 {
				return nil
			}
			return muster.Run(ctx, config(seat), func(context.Context, *muster.Group) error { return nil })
		})})
		if policy == supervisor.RestartAll {
			g.succeeds(1)
		} else if v := next[messages.Verdict](g); !errors.Is(v.Err, muster.ErrAborted) {
			t.Errorf("verdict %+v", v)
		}
	}
}

func TestCancelling(t *testing.T) {
	for name, c := range map[string]struct {
		cancel func(*actor.PID)
		want   error
	}{
		"EndJob": {func(pid *actor.PID) { system.Root.Send(pid, messages.EndJob{Cause: errBroken}) }, errBroken},
		"Poison": {system.Root.Poison, context.Canceled},
		"Stop":   {system.Root.Stop, context.Canceled},
	} {
		ended := make(chan error, 3)
		g := spawn(t, supervisor.Config{Size: 3, Member: supervisor.Func(func(ctx context.Context, seat supervisor.Seat) error {
			err := muster.Run(ctx, config(seat), func(ctx context.Context, g *muster.Group) error {
				_, err := g.Recv(ctx, muster.AnyRank, 0)
				return err
			})
			ended <- err
			return err
		})})
		next[messages.Formed](g)
		c.cancel(g.pid)
		if v := next[messages.Verdict](g); !errors.Is(v.Err, c.want) || v.Culprit != nil || v.Restarts != 0 {
			t.Errorf("%s: verdict %+v", name, v)
		}
		for range 3 {
			if receive(t, ended) == nil {
				t.Errorf("%s: a rank succeeded", name)
			}
		}
	}
}

func TestRunAbandonsAFunctionThatWillNotStop(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	v := supervisor.Run(ctx, system, supervisor.Config{Size: 1, Grace: time.Millisecond, Member: supervisor.Func(func(context.Context, supervisor.Seat) error {
		cancel()
		<-t.Context().Done()
		return nil
	})}, nil)
	if !errors.Is(v.Err, context.Canceled) {
		t.Errorf("verdict %+v", v)
	}
}

func TestWhatCannotWorkIsAVerdict(t *testing.T) {
	idle := supervisor.Func(func(context.Context, supervisor.Seat) error { return nil })
	for name, cfg := range map[string]supervisor.Config{
		"no size":       {Member: idle},
		"no member":     {Size: 1},
		"bad policy":    {Size: 1, Member: idle, Policy: 9},
		"bad grace":     {Size: 1, Member: idle, Grace: -1},
		"bad root":      {Size: 1, Member: idle, Root: root.Config{Listen: "127.0.0.1:99999"}},
		"no command":    {Size: 2, Member: supervisor.Process{}},
		"missing props": {Size: 2, Member: supervisor.Actor(func(supervisor.Seat) *actor.Props { return nil })},
	} {
		v := next[messages.Verdict](spawn(t, cfg))
		if _, ok := errors.AsType[*muster.Error](v.Err); !ok || v.Restarts != 0 {
			t.Errorf("%s: verdict %+v", name, v)
		}
	}
}
