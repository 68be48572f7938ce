package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/checkpoint"
)

// atEveryWrite runs a test for each rank and each of its writes to the network, until the
// test reports that the call has ended before that write. A write holds a frame or a few.
func atEveryWrite(t *testing.T, cfg checkpoint.Config, ranks int, test func(c *cluster, victim, write int) (struck bool)) {
	t.Parallel()
	stride := 1
	if testing.Short() {
		ranks, stride = 1, 7
	}
	for victim := range ranks {
		write := 1
		for struck := true; struck; write += stride {
			bubble(t, cfg, func(c *cluster) {
				defer func() {
					if c.t.Failed() {
						c.t.Logf("rank %d was struck at write %d", victim, write)
					}
				}()
				c.seed = uint64(1000 * (1000*victim + write))
				struck = test(c, victim, write)
			})
		}
		if write < 8 {
			t.Errorf("rank %d was struck at only %d writes", victim, write)
		}
	}
}

// crash runs a call in which the victim crashes at a write. It reports whether that came
// before the call's end, and whether any rank saw the call succeed.
func (c *cluster) crash(nodes []node, victim, write int, call func(rank) error) (struck, succeeded bool) {
	c.t.Helper()
	errs := c.run(nodes, func(r rank) error {
		if r.g.Rank() != victim {
			return call(r)
		}
		r.process.CrashAtWrite(write)
		err := call(r)
		if struck = r.crashed(); struck {
			return muster.ErrLost // it has not lived to see its result
		}
		r.process.Crash()
		return err
	})
	for rank, err := range errs {
		if err != nil && !errors.Is(err, muster.ErrLost) && !errors.Is(err, checkpoint.ErrNone) {
			c.t.Fatalf("rank %d got %v, want ErrLost", rank, err)
		}
	}
	return struck, slices.Contains(errs, nil)
}

// crashInSave returns the states that a Restore may give after a crash in a Save.
func (c *cluster) crashInSave(nodes []node, before *state, victim, write int) (struck bool, allowed []*state) {
	c.t.Helper()
	next := c.newState(7, len(nodes), 100) // every step is 7, so that none can go by it
	struck, succeeded := c.crash(nodes, victim, write, func(r rank) error { return r.save(next) })
	if succeeded {
		return struck, []*state{next}
	}
	return struck, []*state{before, next}
}

func TestCrashAtEveryWriteOfSave(t *testing.T) {
	atEveryWrite(t, checkpoint.Config{}, 4, func(c *cluster, victim, write int) bool {
		nodes := c.nodes("aabb")
		struck, allowed := c.crashInSave(nodes, c.save(nodes, 7), victim, write)
		next := c.replace(nodes, victim)
		got := c.restore(next, allowed...)
		// The victim was only away. It returns with what the Restore had to do without,
		// in place of a rank that knows better.
		next[(victim+1)%4] = nodes[victim]
		c.restore(next, got)
		return struck
	})
}

func TestCrashAtEveryWriteOfTheFirstSave(t *testing.T) {
	atEveryWrite(t, checkpoint.Config{}, 3, func(c *cluster, victim, write int) bool {
		nodes := c.nodes("abc")
		struck, allowed := c.crashInSave(nodes, nil, victim, write)
		nodes = c.replace(nodes, victim)
		c.restore(nodes, c.restore(nodes, allowed...))
		return struck
	})
}

func TestCrashAtEveryWriteOfRestore(t *testing.T) {
	atEveryWrite(t, checkpoint.Config{Copies: 3}, 4, func(c *cluster, victim, write int) bool {
		nodes := c.nodes("abcd")
		_, allowed := c.crashInSave(nodes, c.save(nodes, 7), 1, 5+write%12)
		nodes = c.replace(nodes, 1)
		var seen atomic.Pointer[state]
		struck, _ := c.crash(nodes, victim, write, func(r rank) error {
			got, err := r.restore()
			if i := slices.IndexFunc(allowed, got.is); err == nil && i >= 0 {
				seen.Store(allowed[i])
			} else if err == nil {
				c.t.Errorf("rank %d restored what no Save has saved", r.g.Rank())
			}
			return err
		})
		if s := seen.Load(); s != nil {
			allowed = []*state{s}
		}
		c.restore(slices.Delete(nodes, victim, victim+1), allowed...)
		return struck
	})
}

func TestSaveAfterAFailureNeedsNoRestore(t *testing.T) {
	atEveryWrite(t, checkpoint.Config{Copies: 3}, 2, func(c *cluster, victim, write int) bool {
		nodes := c.nodes("abc")
		_, before := c.crashInSave(nodes, c.save(nodes, 7), 2, 5+write%12)
		nodes = c.replace(nodes, 2)
		struck, allowed := c.crashInSave(nodes, before[0], victim, write)
		if len(allowed) > 1 {
			allowed = append(allowed, before...)
		}
		c.restore(c.replace(nodes, victim), allowed...)
		return struck
	})
}

func TestContextThatEndsAtAnyPointLeavesACheckpointWhole(t *testing.T) {
	atEveryWrite(t, checkpoint.Config{}, 1, func(c *cluster, _, write int) (struck bool) {
		nodes := c.nodes("abc")
		before, next := c.save(nodes, 1), c.newState(2, 3, 100)
		var saved atomic.Bool
		errs := c.run(nodes, func(r rank) error {
			if r.g.Rank() == write%3 {
				ctx, cancel := context.WithCancel(r.ctx)
				defer cancel()
				moment := r.net.AfterWrites(write)
				go func() {
					select {
					case <-moment:
						cancel()
					case <-ctx.Done():
					}
				}()
				r.ctx = ctx
			}
			err := r.save(next)
			if err == nil {
				saved.Store(true)
				_, err = r.restore()
			}
			return err
		})
		for rank, err := range errs {
			if struck = struck || err != nil; err != nil && !errors.Is(err, muster.ErrAborted) && !errors.Is(err, context.Canceled) {
				c.t.Errorf("rank %d got %v", rank, err)
			}
		}
		if saved.Load() {
			before = next
		}
		c.restore(c.replace(nodes, write/3%3), before, next)
		return struck
	})
}

// Here ranks are lost without limit, return, and join in any number. The outcome is always
// one Save's, and never one that was passed over.
func TestRandomHistories(t *testing.T) {
	t.Parallel()
	seeds := uint64(30)
	if testing.Short() {
		seeds = 2
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			cfg := checkpoint.Config{Copies: 1 + random.IntN(3)}
			if seed%4 == 0 {
				cfg.Dir = t.TempDir()
			}
			bubble(t, cfg, func(c *cluster) {
				c.seed = 1000 * seed
				playHistory(c, random)
			})
		})
	}
}

func playHistory(c *cluster, random *rand.Rand) {
	nodes, away := c.nodes("aabbc"[:2+random.IntN(4)]), []node(nil)
	saves := []*state{c.save(nodes, 7)} // those not passed over, oldest first
	for range 6 {
		sure, lost := len(saves)-1, 0 // rule 25 allows saves[sure:]
		leave := func(rank int) {
			away, nodes, lost = append(away, nodes[rank]), slices.Delete(nodes, rank, rank+1), lost+1
		}
		copies := min(c.cfg.Copies, len(nodes))
		if len(nodes) > 1 && random.IntN(3) > 0 {
			victim := random.IntN(len(nodes))
			_, allowed := c.crashInSave(nodes, nil, victim, 1+random.IntN(25))
			if saves = append(saves, allowed[len(allowed)-1]); len(allowed) == 1 {
				sure++
			}
			leave(victim)
		}
		for len(nodes) > 1 && random.IntN(3) == 0 {
			leave(random.IntN(len(nodes)))
		}
		for len(nodes) < 6 && random.IntN(2) == 0 {
			comer := c.nodes(string(rune('a' + random.IntN(4))))[0]
			if i := random.IntN(2*len(away) + 1); i < len(away) {
				comer, away = away[i], slices.Delete(slices.Clone(away), i, i+1)
			}
			nodes = slices.Insert(nodes, random.IntN(len(nodes)+1), comer)
		}

		if lost < copies {
			saves = saves[:1+slices.Index(saves, c.restore(nodes, saves[sure:]...))]
		} else if got, errs := c.tryRestore(nodes, saves...); got != nil {
			saves = saves[:1+slices.Index(saves, got)]
		} else {
			wantAll(c.t, errs, checkpoint.ErrGone)
			saves = nil
		}
		if len(saves) == 0 || random.IntN(2) == 0 {
			saves = append(saves, c.save(nodes, 7))
		}
	}
}
