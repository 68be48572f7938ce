package mustertest_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/muster/muster"
	"github.com/muster/muster/mustertest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// onBothClocks runs a test inside and outside a bubble. A bubble fails on any leak.
func onBothClocks(t *testing.T, test func(*testing.T)) {
	t.Run("fake", func(t *testing.T) { synctest.Test(t, test) })
	t.Run("real", func(t *testing.T) {
		t.Parallel()
		test(t)
	})
}

// witness is a program that meets at barriers until it is told to finish.
type witness struct {
	epochs chan []muster.Member // rank 0's
	finish atomic.Bool
	starts atomic.Int32

	mu     sync.Mutex
	losses []*muster.Error // rank 0's
}

func newWitness() *witness { return &witness{epochs: make(chan []muster.Member, 100)} }

func (w *witness) main(ctx context.Context, cfg muster.Config) error {
	w.starts.Add(1)
	return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
		for round := 0; ; round++ {
			done := []int{0}
			if w.finish.Load() {
				done[0] = 1
			}
			err := muster.AllReduce(ctx, g, done, muster.Min)
			if loss, ok := errors.AsType[*muster.Error](err); ok && g.Rank() == 0 {
				w.mu.Lock()
				w.losses = append(w.losses, loss)
				w.mu.Unlock()
			}
			if err != nil || done[0] == 1 {
				return err
			}
			if round == 0 && g.Rank() == 0 {
				var members []muster.Member
				for rank := range g.Size() {
					members = append(members, g.Member(rank))
				}
				w.epochs <- members
			}
			time.Sleep(5 * time.Millisecond)
		}
	})
}

// end finishes the job, and checks whom the first loss blamed and how many processes ran.
func (w *witness) end(t *testing.T, job *mustertest.Job, blamed []int, starts int) {
	t.Helper()
	w.finish.Store(true)
	if err := job.Wait(); err != nil {
		t.Fatal(err)
	}
	var first []int
	if len(w.losses) > 0 {
		if first = w.losses[0].Ranks; !errors.Is(w.losses[0], muster.ErrLost) {
			t.Errorf("got %v, want ErrLost", w.losses[0])
		}
	}
	if !slices.Equal(first, blamed) || int(w.starts.Load()) != starts {
		t.Errorf("%d starts and the losses %v; want %d, and ranks %v blamed", w.starts.Load(), w.losses, starts, blamed)
	}
}

func TestKilledProcessSaysNoGoodbyeAndIsReplaced(t *testing.T) {
	onBothClocks(t, func(t *testing.T) {
		w := newWitness()
		job := mustertest.Start(t, mustertest.Config{Size: 3, Main: w.main})
		const kills = 12 // more than any budget of failures
		for range kills {
			<-w.epochs
			job.Kill(2)
		}
		if members := <-w.epochs; members[1].Since != 1 || members[2].Since != kills+1 {
			t.Errorf("the members are %v", members)
		}
		w.end(t, job, []int{2}, 3+kills)
		if text := w.losses[0].Error(); strings.Contains(text, "cancel") {
			t.Errorf("the peers heard of the end of its context: %s", text)
		}
	})
}

func TestKillBeforeJoining(t *testing.T) {
	onBothClocks(t, func(t *testing.T) {
		w := newWitness()
		job := mustertest.Start(t, mustertest.Config{Size: 2, Main: w.main})
		job.Kill(1)
		job.Kill(1) // its replacement
		w.finish.Store(true)
		if err := job.Wait(); err != nil || w.starts.Load() != 4 {
			t.Errorf("error %v after %d starts, want 4", err, w.starts.Load())
		}
		job.Kill(0) // nothing is left to strike
		job.Freeze(0)()
		job.Cut(0, 1)()
	})
}

func TestFrozenProcessIsLostAndReplaced(t *testing.T) {
	onBothClocks(t, func(t *testing.T) {
		w := newWitness()
		job := mustertest.Start(t, mustertest.Config{Size: 3, Main: w.main})
		<-w.epochs
		thaw := job.Freeze(1)
		<-w.epochs
		thaw()
		w.end(t, job, []int{1}, 4)
	})
}

func TestBriefFaultsHarmNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWitness()
		job := mustertest.Start(t, mustertest.Config{Size: 3, Main: w.main})
		<-w.epochs
		thaw, heal := job.Freeze(1), job.Cut(0, 2)
		time.Sleep(100 * time.Millisecond)
		thaw()
		heal()
		w.end(t, job, nil, 3)
	})
}

func TestCutBlamesBothEndsAndKillsNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWitness()
		job := mustertest.Start(t, mustertest.Config{Size: 3, Main: w.main})
		<-w.epochs
		heal := job.Cut(0, 2)
		time.Sleep(1500 * time.Millisecond)
		heal()
		w.end(t, job, []int{0, 2}, 3)
	})
}

func TestSpareTakesTheSeatThatIsStruck(t *testing.T) {
	onBothClocks(t, func(t *testing.T) {
		w := newWitness()
		job := mustertest.Start(t, mustertest.Config{Size: 3, Spares: 1, Main: w.main})
		before := <-w.epochs
		for _, seat := range []int{2, 1, 2} {
			job.Kill(seat)
			after := <-w.epochs
			for i := range after {
				if replaced := after[i].Since != before[i].Since; replaced != (i == seat) {
					t.Fatalf("after a kill in seat %d, the members %v have become %v", seat, before, after)
				}
			}
			before = after
		}
		w.finish.Store(true)
		if err := job.Wait(); err != nil {
			t.Error(err)
		}
	})
}

func TestJobShrinksIfNoReplacementJoins(t *testing.T) {
	onBothClocks(t, func(t *testing.T) {
		w := newWitness()
		var starts atomic.Int32
		job := mustertest.Start(t, mustertest.Config{Size: 4, MinSize: 2, Main: func(ctx context.Context, cfg muster.Config) error {
			if starts.Add(1) > 4 {
				<-ctx.Done()
				return ctx.Err()
			}
			return w.main(ctx, cfg)
		}})
		<-w.epochs
		job.Kill(1)
		<-w.epochs
		job.Freeze(2) // which is now the group's rank 1
		if left := <-w.epochs; len(left) != 2 || left[0].Rank != 0 || left[1].Rank != 3 {
			t.Errorf("the members are %v", left)
		}
		w.end(t, job, []int{1}, 4)
	})
}

func TestStuckProcessIsKilledAndReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWitness()
		var hung atomic.Bool
		job := mustertest.Start(t, mustertest.Config{Size: 2, Main: func(ctx context.Context, cfg muster.Config) error {
			if cfg.StuckTimeout = time.Second; cfg.Rank == 0 || hung.Swap(true) {
				return w.main(ctx, cfg)
			}
			return muster.Run(ctx, cfg, func(context.Context, *muster.Group) error {
				<-ctx.Done() // Main's, which only a kill ends
				return nil
			})
		}})
		<-w.epochs
		w.end(t, job, []int{1}, 2)
	})
}

func TestFailedMainIsReplaced(t *testing.T) {
	for name, fail := range map[string]func() error{
		"error":  func() error { return errors.New("out of luck") },
		"panic":  func() error { panic("out of luck") },
		"Goexit": func() error { runtime.Goexit(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w := newWitness()
				var failed atomic.Bool
				job := mustertest.Start(t, mustertest.Config{Size: 2, Main: func(ctx context.Context, cfg muster.Config) error {
					if cfg.Rank == 0 || failed.Swap(true) {
						return w.main(ctx, cfg)
					}
					if _, err := muster.Join(ctx, cfg); err != nil { // and never closed
						return err
					}
					return fail()
				}})
				<-w.epochs
				w.end(t, job, []int{1}, 2)
			})
		})
	}
}

func TestMainThatAlwaysFailsEndsTheJob(t *testing.T) {
	onBothClocks(t, func(t *testing.T) {
		broken, w := errors.New("broken"), newWitness()
		job := mustertest.Start(t, mustertest.Config{Size: 3, Main: func(ctx context.Context, cfg muster.Config) error {
			if cfg.Rank == 1 {
				return broken
			}
			return w.main(ctx, cfg)
		}})
		if err := job.Wait(); !errors.Is(err, broken) || !strings.Contains(err.Error(), "10 times on host1") {
			t.Errorf("got %v", err)
		}
	})
}

func TestJobEndsWithItsTest(t *testing.T) {
	onBothClocks(t, func(t *testing.T) {
		var running atomic.Int32
		t.Cleanup(func() {
			if n := running.Load(); n != 0 {
				t.Errorf("%d processes outlive the test", n)
			}
		})
		w := newWitness()
		job := mustertest.Start(t, mustertest.Config{Size: 3, Main: func(_ context.Context, cfg muster.Config) error {
			running.Add(1)
			defer running.Add(-1)
			return w.main(context.Background(), cfg) // even with no context to end it
		}})
		<-w.epochs
		job.Freeze(1)
		job.Cut(0, 2)
	})
}

// recorder is a test whose failures are the subject of another.
type recorder struct {
	testing.TB
	mu       sync.Mutex
	failures []string
	cleanups []func()
}

func (r *recorder) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

func (r *recorder) Errorf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures = append(r.failures, fmt.Sprintf(format, args...))
}

func (r *recorder) Fatalf(format string, args ...any) {
	r.Errorf(format, args...)
	runtime.Goexit()
}

// wantFailure runs a test in a bubble, and checks that it fails once, with all these words.
func wantFailure(t *testing.T, test func(testing.TB), words ...string) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &recorder{TB: t}
		var running sync.WaitGroup
		running.Go(func() { test(r) })
		running.Wait()
		for _, f := range slices.Backward(r.cleanups) {
			f()
		}
		if len(r.failures) != 1 || slices.ContainsFunc(words, func(w string) bool { return !strings.Contains(r.failures[0], w) }) {
			t.Errorf("the failures are %q; want one with %q", r.failures, words)
		}
	})
}

func deadlock(ctx context.Context, cfg muster.Config) error {
	return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
		_, err := g.Recv(ctx, 1-g.Rank(), 7)
		return err
	})
}

func TestHangFailsTheTestWithTheVerdict(t *testing.T) {
	wantFailure(t, func(tb testing.TB) {
		if err := mustertest.Start(tb, mustertest.Config{Size: 2, Main: deadlock}).Wait(); err == nil {
			t.Error("Wait returned nil")
		}
	}, "30s", "deadlock", "rank 1 is waiting; in recv")

	wantFailure(t, func(tb testing.TB) {
		mustertest.Start(tb, mustertest.Config{Size: 2, Main: deadlock, Timeout: time.Second})
		time.Sleep(time.Minute) // as a test that waits for a channel of its own
	}, "10s", "deadlock")
}

func TestLeaksFailTheTest(t *testing.T) {
	wantFailure(t, func(tb testing.TB) {
		release := make(chan struct{})
		tb.Cleanup(func() { close(release) })
		mustertest.Start(tb, mustertest.Config{Size: 1, Main: func(context.Context, muster.Config) error {
			<-release
			return nil
		}})
		synctest.Wait()
	}, "Main on host0 has not returned")

	wantFailure(t, func(tb testing.TB) {
		_ = mustertest.Start(tb, mustertest.Config{Size: 1, Main: func(ctx context.Context, cfg muster.Config) error {
			_, err := cfg.Net.Transport.Dial(ctx, "tcp", cfg.ID.Addr())
			return err
		}}).Wait()
	}, "never closed")
}

func TestBadArgumentsFailTheTest(t *testing.T) {
	for want, cfg := range map[string]mustertest.Config{
		"Size is 0":      {Main: deadlock},
		"MinSize is 3":   {Size: 2, MinSize: 3, Main: deadlock},
		"-1 Spares":      {Size: 2, Spares: -1, Main: deadlock},
		"no Main":        {Size: 1},
		"Timeout of -1s": {Size: 1, Main: deadlock, Timeout: -time.Second},
	} {
		wantFailure(t, func(tb testing.TB) { mustertest.Start(tb, cfg) }, want)
	}
	for want, fault := range map[string]func(*mustertest.Job){
		"Kill: seat 2 is out of range for size 2": func(j *mustertest.Job) { j.Kill(2) },
		"Freeze: seat -1":                         func(j *mustertest.Job) { j.Freeze(-1)() },
		"two different seats":                     func(j *mustertest.Job) { j.Cut(1, 1)() },
	} {
		wantFailure(t, func(tb testing.TB) { fault(mustertest.Start(tb, mustertest.Config{Size: 2, Main: deadlock})) }, want)
	}
}
