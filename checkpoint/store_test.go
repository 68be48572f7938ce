package checkpoint_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/checkpoint"
	"github.com/muster/muster/mustertest"
)

func TestTheLatestSaveCountsWhateverItsStep(t *testing.T) {
	bubble(t, checkpoint.Config{}, func(c *cluster) {
		nodes := c.nodes("abc")
		c.restore(nodes, nil)
		for i, step := range []uint64{5, 5, 3, 1<<64 - 1, 0} {
			s := c.save(nodes, step)
			nodes = c.replace(nodes, i%3)
			c.restore(nodes, s)
		}
	})
}

func TestNilWantIsTheRanksOwnPart(t *testing.T) {
	bubble(t, checkpoint.Config{}, func(c *cluster) {
		nodes := c.nodes("aabb")
		s := c.save(nodes, 4)
		own := func(r rank) error {
			step, data, err := r.Restore(r.ctx, r.g, nil)
			if err == nil && (step != 4 || !bytes.Equal(data, s.parts[r.g.Rank()])) {
				err = fmt.Errorf("rank %d got step %d and %d bytes", r.g.Rank(), step, len(data))
			}
			return err
		}
		must(c.t, c.run(c.replace(nodes, 1), own)...)
		wantAll(c.t, c.run(nodes[:3], own), nil, "want is nil", "saved by 4 ranks", "now has 3")
	})
}

func TestWholeHostsMayBeLost(t *testing.T) {
	for _, hosts := range []string{"aabb", "abab", "aaab", "aabbcc", "aaaabbc", "abbcccd"} {
		for copies := 2; copies <= 3 && slices.Max([]byte(hosts)) >= byte('a'+copies-1); copies++ {
			bubble(t, checkpoint.Config{Copies: copies}, func(c *cluster) {
				nodes := c.nodes(hosts)
				s := c.save(nodes, 1)
				// Each Restore makes the copies whole again, so all hosts can go in turn.
				for first := byte('a'); first <= slices.Max([]byte(hosts)); first++ {
					var lost []int
					for rank, n := range nodes {
						if n.host[0] >= first && n.host[0] < first+byte(copies-1) {
							lost = append(lost, rank)
						}
					}
					nodes = c.replace(nodes, lost...)
					c.restore(nodes, s)
				}
			})
		}
	}
}

func TestShrinkingAndGrowing(t *testing.T) {
	bubble(t, checkpoint.Config{}, func(c *cluster) {
		nodes := c.nodes("aabbcc")
		s := c.save(nodes, 1)
		for len(nodes) > 1 {
			nodes = nodes[1:]
			c.restore(nodes, s)
		}
		nodes = append(c.nodes("ddeeff"), nodes...)
		c.restore(nodes, s)
		nodes = nodes[:6] // the last that had saved it
		c.restore(nodes, s)
		c.restore(nodes[2:], c.save(nodes, 2))
	})
}

func TestMoreLossesThanCopiesAreGone(t *testing.T) {
	bubble(t, checkpoint.Config{}, func(c *cluster) {
		first := c.nodes("abcd")
		c.save(first, 40)
		nodes := c.replace(first, 0, 1, 2)
		c.wantGone(nodes, "restore", "step 40 lacks parts 0-1 of 4")
		c.wantGone(c.replace(nodes, 3), "step 40 lacks parts 0-1 of 4") // those that were told remember
		nodes[0], nodes[1], nodes[2] = first[0], first[1], first[2]
		c.wantGone(nodes) // although these three have all the parts
		c.restore(nodes, c.save(nodes, 0))
	})
}

func TestStaleReturneesNeverLead(t *testing.T) {
	bubble(t, checkpoint.Config{Copies: 3}, func(c *cluster) {
		nodes := c.nodes("abc")
		c.save(nodes, 100) // rank 0 has all of this
		s := c.save(nodes[1:], 50)
		c.restore(nodes, s)
		c.restore(nodes[:1], s)
	})
}

// Nobody is left to know of the returnee's checkpoints, so the new ones have lower numbers.
func TestReturneeCannotUndoAFreshStart(t *testing.T) {
	bubble(t, checkpoint.Config{}, func(c *cluster) {
		returnee := c.nodes("a")
		for step := range uint64(5) {
			c.save(returnee, step)
		}
		var starts atomic.Int32
		saved := make(chan struct{})
		job := mustertest.Start(c.t, mustertest.Config{Size: 2, Main: func(ctx context.Context, cfg muster.Config) error {
			store := checkpoint.New(c.cfg)
			if starts.Add(1) == 3 {
				store = returnee[0].Store
			}
			return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
				if g.Epoch() == 1 {
					err := store.Save(ctx, g, 77, []byte("fresh"))
					if err == nil && g.Rank() == 0 {
						close(saved)
					}
					<-ctx.Done()
					return err
				}
				step, data, err := store.Restore(ctx, g, nil)
				if step != 77 || string(data) != "fresh" {
					c.t.Errorf("got step %d, %q and %v", step, data, err)
				}
				return nil
			})
		}})
		<-saved
		job.Kill(0)
		must(c.t, job.Wait())
	})
}

func TestPartsMayBeEmptyOrAboveMaxMessage(t *testing.T) {
	for _, limits := range []muster.Config{{MaxMessage: 128}, {MaxMessage: 5000, MaxUnmatched: 1}, {}} {
		bubble(t, checkpoint.Config{}, func(c *cluster) {
			c.rank = limits
			nodes := c.nodes("aabbc")
			size := 20*limits.MaxMessage + 1
			if limits.MaxMessage == 0 {
				size = 1 << 20
			}
			for _, s := range []*state{{3, make([][]byte, 5)}, c.newState(4, 5, size)} {
				must(c.t, c.run(nodes, func(r rank) error { return r.save(s) })...)
				nodes = c.replace(nodes, 1)
				c.restore(nodes, s)
			}
		})
	}
}

func TestWildcardReceivesSeeNoCheckpoints(t *testing.T) {
	bubble(t, checkpoint.Config{}, func(c *cluster) {
		s := c.newState(1, 3, 100)
		must(c.t, c.run(c.nodes("abc"), func(r rank) error {
			next, buf := (r.g.Rank()+1)%3, make([]byte, 1<<16)
			wildcard := r.g.StartRecvInto(r.ctx, muster.AnyRank, muster.AnyTag, buf)
			err := r.save(s)
			got, restoreErr := r.restore()
			err = errors.Join(err, restoreErr, r.g.Send(r.ctx, next, 2, []byte("mine")))
			if m, _ := wildcard.Wait(); err == nil && (string(m.Data) != "mine" || !got.is(s)) {
				err = fmt.Errorf("the wildcard got %q", m.Data)
			}
			return err
		})...)
	})
}

func TestBadRangeNamesBothAndHarmsNothing(t *testing.T) {
	bubble(t, checkpoint.Config{}, func(c *cluster) {
		nodes := c.nodes("ab")
		s := c.save(nodes, 9)
		for _, bad := range [][2]int{{0, 208}, {-1, 5}, {6, 5}, {300, 300}} {
			wantAll(c.t, c.run(nodes, func(r rank) error {
				_, _, err := r.Restore(r.ctx, r.g, func(sizes []int) (lo, hi int) {
					clear(sizes)
					return bad[0] * r.g.Rank(), bad[1] * r.g.Rank()
				})
				if got, again := r.restore(); !got.is(s) {
					c.t.Errorf("the next Restore: %v", again)
				}
				return err
			}), nil, "rank 1", fmt.Sprintf("[%d, %d)", bad[0], bad[1]), "[0, 207)")
		}
	})
}

func TestRanksThatDifferAreAMismatch(t *testing.T) {
	var step uint64
	for want, other := range map[string]func(rank) error{
		"Save of step 2 with": func(r rank) error { return r.Save(r.ctx, r.g, 2, nil) },
		"Restore with":        func(r rank) error { _, err := r.restore(); return err },
		"CatchUp of 0 bytes":  func(r rank) error { return checkpoint.CatchUp(r.ctx, r.g, &step, nil) },
		"barrier":             func(r rank) error { return r.g.Barrier(r.ctx) },
		"Copies 3":            func(r rank) error { return checkpoint.New(checkpoint.Config{Copies: 3}).Save(r.ctx, r.g, 1, nil) },
		"and a Dir": func(r rank) error {
			return checkpoint.New(checkpoint.Config{Dir: t.TempDir()}).Save(r.ctx, r.g, 1, nil)
		},
	} {
		bubble(t, checkpoint.Config{}, func(c *cluster) {
			nodes := c.nodes("abc")
			s := c.save(nodes, 0)
			wantAll(c.t, c.run(nodes, func(r rank) error {
				if r.g.Rank() == 1 {
					return other(r)
				}
				return r.Save(r.ctx, r.g, 1, nil)
			}), muster.ErrMismatch, want, "rank 1")
			c.restore(nodes, s)
		})
	}
}

func TestMisuseFailsEveryRankWithTheCause(t *testing.T) {
	save := func(r rank) error { return r.Save(r.ctx, r.g, 1, nil) }
	bubble(t, checkpoint.Config{Copies: -1}, func(c *cluster) {
		wantAll(c.t, c.run(c.nodes("ab"), save), nil, "copies is -1")
	})
	bubble(t, checkpoint.Config{}, func(c *cluster) {
		nodes := c.nodes("ab")
		must(c.t, nodes[1].Close(), nodes[1].Close())
		wantAll(c.t, c.run(nodes, save), nil, "rank 1", "is closed")
		wantAll(c.t, c.run([]node{nodes[0], nodes[0]}, save), nil, "each rank needs its own")
		wantAll(c.t, []error{nodes[0].Save(c.t.Context(), nil, 1, nil), checkpoint.CatchUp(c.t.Context(), nil, nil, nil)}, nil, "group is nil")
		wantAll(c.t, c.run(nodes, func(r rank) error {
			return checkpoint.CatchUp(r.ctx, r.g, []*uint64{new(uint64), nil}[r.g.Rank()], nil)
		}), nil, "rank 1", "step is nil")
		c.rank.MaxMessage = 50
		wantAll(c.t, c.run(c.nodes("ab"), save), muster.ErrTooLarge, "MaxMessage")
	})
}

// A rank that is told to stop in the middle of a Save must cost the job that rank alone.
func TestRunRecoversFromARankThatLeavesInSave(t *testing.T) {
	for moment := range 12 {
		synctest.Test(t, func(t *testing.T) {
			var starts, finished atomic.Int32
			job := mustertest.Start(t, mustertest.Config{Size: 3, Main: func(ctx context.Context, cfg muster.Config) error {
				starts.Add(1)
				store := checkpoint.New(checkpoint.Config{})
				ctx, stop := context.WithCancel(ctx)
				defer stop()
				cfg.MaxMessage = 256
				return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
					step, part, err := store.Restore(ctx, g, nil)
					if errors.Is(err, checkpoint.ErrNone) {
						part, err = make([]byte, 2000), nil
					}
					for ; err == nil && step < 5; step++ {
						part[0]++
						if g.Epoch() == 1 && g.Rank() == 1 && step == 2 {
							go stopAfterYields(moment*moment, stop)
						}
						err = store.Save(ctx, g, step+1, part)
						time.Sleep(time.Millisecond)
					}
					if err == nil && part[0] == 5 {
						finished.Add(1)
					}
					return err
				})
			}})
			if err := job.Wait(); err != nil || starts.Load() != 4 || finished.Load() != 3 {
				t.Fatalf("error %v after %d starts, and %d right results", err, starts.Load(), finished.Load())
			}
		})
	}
}

// One Restore and one Save are all the recovery that this program has.
func TestRunKeepsItsDataAsItShrinksAndGrows(t *testing.T) {
	const cells, steps = 60, 200
	synctest.Test(t, func(t *testing.T) {
		var starts, size, finished atomic.Int32
		repaired := make(chan struct{})
		job := mustertest.Start(t, mustertest.Config{Size: 4, MinSize: 2, Main: func(ctx context.Context, cfg muster.Config) error {
			if starts.Add(1) > 4 {
				select {
				case <-repaired:
				case <-ctx.Done():
				}
			}
			store := checkpoint.New(checkpoint.Config{})
			return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
				size.Store(int32(g.Size()))
				lo, hi := cells*g.Rank()/g.Size(), cells*(g.Rank()+1)/g.Size()
				step, mine, err := store.Restore(ctx, g, func([]int) (int, int) { return lo, hi })
				if errors.Is(err, checkpoint.ErrNone) && g.Epoch() == 1 {
					mine, err = stateOf(0, cells)[lo:hi], nil
				}
				for ; err == nil && step < steps; step++ {
					for i := range mine {
						mine[i]++
					}
					if err = store.Save(ctx, g, step+1, mine); err == nil {
						err = g.AllowResize(ctx)
					}
					time.Sleep(100 * time.Millisecond)
				}
				if err == nil && bytes.Equal(mine, stateOf(steps, cells)[lo:hi]) {
					finished.Add(1)
				}
				return err
			})
		}})
		for _, phase := range []struct {
			begin func()
			size  int32
		}{
			{func() {}, 4}, {func() { job.Kill(0) }, 3}, {func() { job.Freeze(1) }, 2}, {func() { close(repaired) }, 4}, {func() { job.Kill(2) }, 4},
		} {
			phase.begin()
			if time.Sleep(3 * time.Second); size.Load() != phase.size {
				t.Fatalf("the group has %d ranks, want %d", size.Load(), phase.size)
			}
		}
		if err := job.Wait(); err != nil || starts.Load() != 7 || finished.Load() != 4 {
			t.Errorf("error %v after %d starts, and %d right results", err, starts.Load(), finished.Load())
		}
	})
}

func stopAfterYields(yields int, stop func()) {
	for range yields {
		runtime.Gosched()
	}
	stop()
}
