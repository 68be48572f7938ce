package main

import (
	"context"
	"math"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/mustertest"
)

// alone returns the model that one undisturbed rank trains.
func alone(t *testing.T, steps uint64) *model {
	m := newModel()
	job := mustertest.Start(t, mustertest.Config{Size: 1, Main: func(ctx context.Context, cfg muster.Config) error {
		return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error { return m.train(ctx, g, steps) })
	}})
	if err := job.Wait(); err != nil {
		t.Fatal(err)
	}
	return m
}

// wantSame allows for sums that are rounded in another order.
func wantSame(t *testing.T, got, want *model) {
	t.Helper()
	for i := range want.weights {
		if !(math.Abs(got.weights[i]-want.weights[i]) < 1e-9) {
			t.Fatalf("after step %d, weight %d is %v, want %v", got.step, i, got.weights[i], want.weights[i])
		}
	}
}

func TestItLearns(t *testing.T) {
	if before, after := newModel().loss(), alone(t, 1000).loss(); !(after < before/20) {
		t.Errorf("the loss went from %v to %v", before, after)
	}
}

func TestSurvivesAKill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var result atomic.Pointer[model]
		job := mustertest.Start(t, mustertest.Config{Size: 3, Main: func(ctx context.Context, cfg muster.Config) error {
			m := newModel() // this process's memory
			return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
				for steps := uint64(10); steps <= 100; steps += 10 {
					if err := m.train(ctx, g, steps); err != nil {
						return err
					}
					time.Sleep(time.Second)
				}
				result.Store(m)
				return nil
			})
		}})
		time.Sleep(3 * time.Second)
		job.Kill(0)
		if err := job.Wait(); err != nil {
			t.Fatal(err)
		}
		wantSame(t, result.Load(), alone(t, 100))
	})
}

func TestSurvivesShrinkingAndGrowing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			starts, size atomic.Int32
			result       atomic.Pointer[model]
		)
		repaired := make(chan struct{})
		job := mustertest.Start(t, mustertest.Config{Size: 4, MinSize: 2, Main: func(ctx context.Context, cfg muster.Config) error {
			if starts.Add(1) > 4 { // a replacement has to wait for its machine
				select {
				case <-repaired:
				case <-ctx.Done():
				}
			}
			m := newModel()
			return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
				size.Store(int32(g.Size()))
				for steps := uint64(0); m.step < 300; steps = m.step + 25 {
					if err := m.train(ctx, g, steps); err != nil {
						return err
					}
					time.Sleep(time.Second)
				}
				result.Store(m)
				return nil
			})
		}})
		then := func(want int32) {
			t.Helper()
			if time.Sleep(4 * time.Second); size.Load() != want {
				t.Fatalf("the group has %d ranks, want %d", size.Load(), want)
			}
		}
		then(4)
		job.Kill(0)
		job.Kill(2)
		then(2)
		close(repaired)
		then(4)
		if err := job.Wait(); err != nil {
			t.Fatal(err)
		}
		wantSame(t, result.Load(), alone(t, 300))
	})
}
