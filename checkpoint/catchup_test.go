package checkpoint_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/muster/muster"
	"github.com/muster/muster/checkpoint"
	"github.com/muster/muster/mustertest"
)

// stateOf returns bytes that tell both the rank and their own position.
func stateOf(rank, length int) []byte {
	state := make([]byte, length)
	for i := range state {
		state[i] = byte(rank + i%251)
	}
	return state
}

func TestCatchUpFollowsTheLowestRankWithTheHighestStep(t *testing.T) {
	for _, test := range []struct {
		steps                      []uint64
		leader, length, maxMessage int
	}{
		{[]uint64{3}, 0, 10, 0},
		{[]uint64{0, 0, 0}, 0, 10, 0},
		{[]uint64{4, 5, 5, 0}, 1, 0, 0},
		{[]uint64{4, 1 << 63, 1<<64 - 1}, 2, 100_000, 0},
		{[]uint64{1, 2, 1}, 1, 10_001, 300},
	} {
		bubble(t, checkpoint.Config{}, func(c *cluster) {
			c.rank.MaxMessage = test.maxMessage
			must(c.t, c.run(c.nodes("aabb"[:len(test.steps)]), func(r rank) error {
				step, state := test.steps[r.g.Rank()], stateOf(r.g.Rank(), test.length)
				err := checkpoint.CatchUp(r.ctx, r.g, &step, state)
				if err == nil && (step != test.steps[test.leader] || !bytes.Equal(state, stateOf(test.leader, test.length))) {
					err = fmt.Errorf("of the steps %v, rank %d has %d, or the wrong state", test.steps, r.g.Rank(), step)
				}
				return err
			})...)
		})
	}
}

func TestCatchUpDoesNotFollowANewcomer(t *testing.T) {
	for _, claimed := range []uint64{0, 5, 99} {
		synctest.Test(t, func(t *testing.T) {
			var starts atomic.Int32
			formed := make(chan struct{}, 3)
			job := mustertest.Start(t, mustertest.Config{Size: 3, Main: func(ctx context.Context, cfg muster.Config) error {
				step, state := uint64(5), stateOf(cfg.Rank, 10)
				if starts.Add(1) > 3 {
					step = claimed
				}
				return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
					if g.Epoch() == 1 {
						formed <- struct{}{}
						<-ctx.Done()
						return ctx.Err()
					}
					if err := checkpoint.CatchUp(ctx, g, &step, state); step != 5 || !bytes.Equal(state, stateOf(1, 10)) {
						t.Errorf("rank %d has step %d, state %v and error %v", g.Rank(), step, state, err)
					}
					return nil
				})
			}})
			for range 3 {
				<-formed
			}
			job.Kill(0)
			must(t, job.Wait())
		})
	}
}

func TestFailedCatchUpChangesNothing(t *testing.T) {
	atEveryWrite(t, checkpoint.Config{}, 2, func(c *cluster, victim, write int) bool {
		c.rank.MaxMessage = 200
		struck, _ := c.crash(c.nodes("abc"), victim, write, func(r rank) error {
			want := r.g.Rank()
			step, state := uint64(9-want), stateOf(want, 1500)
			err := checkpoint.CatchUp(r.ctx, r.g, &step, state)
			if err == nil {
				want = 0
			}
			if step != uint64(9-want) || !slices.Equal(state, stateOf(want, 1500)) {
				c.t.Errorf("after %v, rank %d has step %d, or the wrong state", err, r.g.Rank(), step)
			}
			return err
		})
		return struck
	})
}

func TestCatchUpNamesStatesOfTwoLengths(t *testing.T) {
	bubble(t, checkpoint.Config{}, func(c *cluster) {
		wantAll(c.t, c.run(c.nodes("abc"), func(r rank) error {
			return checkpoint.CatchUp(r.ctx, r.g, new(uint64), make([]byte, 10+r.g.Rank()/2))
		}), muster.ErrMismatch, "rank 0", "of 10 bytes", "rank 2", "of 11 bytes")
	})
}
