//go:build unix

package api_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster"
)

// BenchmarkOpenSplits reports CPU time for each split, which should not grow with
// the number that are open.
func BenchmarkOpenSplits(b *testing.B) {
	const size = 3
	for _, splits := range []int{400, 4000} {
		b.Run(fmt.Sprint(splits), func(b *testing.B) {
			began := cpuTime(b)
			for b.Loop() {
				root, err := muster.NewRoot(muster.RootConfig{Listen: loopback})
				if err != nil {
					b.Fatal(err)
				}
				var ranks sync.WaitGroup
				for rank := range size {
					ranks.Go(func() {
						if err := churnSplits(b.Context(), muster.Config{ID: root.ID(), Rank: rank, Size: size, Handlers: echoing}, splits); err != nil {
							b.Error(err)
						}
					})
				}
				if ranks.Wait(); root.Close() != nil {
					b.Error("the root did not close")
				}
			}
			b.ReportMetric(float64((cpuTime(b)-began).Microseconds())/float64(b.N*splits), "cpu-µs/split")
		})
	}
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// churnSplits opens all splits, uses all, aborts every other one, and closes all.
func churnSplits(ctx context.Context, cfg muster.Config, count int) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	world, err := muster.Join(ctx, cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, world.Close()) }()
	splits, next := make([]*muster.Group, count), (cfg.Rank+1)%cfg.Size
	for _, phase := range []func(i int) error{
		func(i int) (err error) {
			splits[i], err = world.Split(ctx, 0, 0)
			return err
		},
		func(i int) error {
			splits[i].Done() // leaves a request waiting in each
			g := splits[i]
			return errors.Join(g.Send(ctx, next, 0, nil), recvError(ctx, g, muster.AnyRank, 0), errorOf(g.Call(ctx, next, "echo", nil)), g.Barrier(ctx))
		},
		func(i int) error {
			if i%2 == 0 {
				return nil
			}
			if cfg.Rank == 0 {
				splits[i].Abort(errors.New("enough"))
			}
			if err := splits[i].Barrier(ctx); !errors.Is(err, muster.ErrAborted) {
				return errors.Join(errors.New("an aborted split works"), err)
			}
			return nil
		},
		func(i int) error { return splits[i].Close() },
	} {
		for i := range splits {
			if err := phase(i); err != nil {
				return err
			}
		}
		if err := world.Barrier(ctx); err != nil {
			return err
		}
	}
	return nil
}
