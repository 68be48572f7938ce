package api_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster"
)

const (
	// warmCalls is enough barriers for a group on one machine to have moved to shared memory.
	warmCalls  = 8
	usesMemory = "collectives use shared memory"
)

func warm(ctx context.Context, g *muster.Group) (err error) {
	for range warmCalls {
		err = errors.Join(err, g.Barrier(ctx))
	}
	return err
}

// formShared returns a job whose next collective, number warmCalls+1, is in shared memory.
func formShared(t *testing.T, size int, options ...option) (*job, []*muster.Group) {
	t.Helper()
	var log logbook
	j := newJob(t, size, append(options, log.record)...)
	groups := j.form()
	each(t, groups, func(g *muster.Group) error { return warm(j.ctx, g) })
	eventually(t, func() error {
		if n := strings.Count(log.String(), usesMemory); n != size {
			return fmt.Errorf("%d of %d ranks use shared memory:\n%s", n, size, &log)
		}
		return nil
	})
	return j, groups
}

func TestSharedCollectivesForEachSizeAndLength(t *testing.T) {
	// They straddle what fits a slot, a small area and a round.
	lengths := []int{0, 1, 24, 25, 64, 65, 1001, 8*kib + 1, 70*kib + 3, mib + 9}
	for size, lengths := range map[int][]int{2: lengths, 3: lengths, 5: lengths[:9], 18: lengths[:8], 67: lengths[3:7]} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			j, groups := formShared(t, size)
			for _, n := range lengths {
				each(t, groups, func(g *muster.Group) error {
					return errors.Join(everyCollective(j.ctx, g, n), everyTypedCollective[int16](j.ctx, g, n/2/size), g.AllowResize(j.ctx))
				})
			}
			halves := split(j.ctx, t, groups, parity)
			for rank, half := range halves {
				equal(t, "the place in the split", []int{half.Rank(), half.Size()}, []int{rank / 2, (size + 1 - rank%2) / 2})
			}
			each(t, halves, func(g *muster.Group) error { return errors.Join(warm(j.ctx, g), everyCollective(j.ctx, g, 1001)) })
		})
	}
}

func TestSharedPartsOfEachLength(t *testing.T) {
	for _, size := range []int{2, 5, 40} {
		j, groups := formShared(t, size)
		for _, n := range []int{0, 3, 100, 1500, 3000, 9000} { // parts differ, so some go by each way
			each(t, groups, func(g *muster.Group) error { return everyTypedCollective[uint8](j.ctx, g, n) })
		}
	}
}

func TestSharedReductionsGiveTheBitsOfSockets(t *testing.T) {
	for _, size := range []int{2, 7, 19, 40} {
		overSockets := newJob(t, size, tcpOnly).form()
		j, shared := formShared(t, size)
		for _, length := range []int{1, 50, 3000, 30_000, 90_001} {
			reduce := func(groups []*muster.Group) [][]byte {
				results := make([][]byte, size)
				each(t, groups, func(g *muster.Group) error {
					random := rand.New(rand.NewPCG(1, uint64(g.Rank())))
					v := make([]float32, length+8)
					for i := range v {
						v[i] = float32(math.Ldexp(random.NormFloat64(), random.IntN(8)))
					}
					results[g.Rank()] = muster.Bytes(v)
					return errors.Join(muster.AllReduce(j.ctx, g, v[:length], muster.Sum), muster.Reduce(j.ctx, g, size/2, v[length:], muster.Sum))
				})
				return results
			}
			want := reduce(overSockets)
			for rank, got := range reduce(shared) {
				must(t, sameBytes(fmt.Sprintf("rank %d of %d, %d values", rank, size, length), got, want[rank]))
			}
		}
	}
}

func TestSharedSenderRunsAheadAndOverwritesNothing(t *testing.T) {
	const ahead, rounds = 30, 500
	j, groups := formShared(t, 3)
	from := func(g *muster.Group, first, last int) (err error) {
		for i := first; i < last && err == nil; i++ {
			buf := pattern(i+g.Rank(), 1+i%3*kib)
			err = errors.Join(g.BroadcastInto(j.ctx, 0, buf), sameBytes("broadcast", buf, pattern(i, len(buf))))
		}
		return err
	}
	must(t, from(groups[0], 0, ahead))
	root := do(t, func() error { return from(groups[0], ahead, rounds) })
	j.awaitCalls(0, 1)
	each(t, groups[1:], func(g *muster.Group) error { return from(g, 0, rounds) })
	root.value()
}

func TestSharedCollectivesKeepTheirOrderAmongStartedOnes(t *testing.T) {
	j, groups := formShared(t, 3)
	each(t, groups, func(g *muster.Group) error {
		for round := range 200 {
			sums := [][]int{make([]int, 1+round%2*20_000), {0}, {0}}
			for i := range sums {
				sums[i][0] = round + i
			}
			first, second := muster.StartAllReduce(j.ctx, g, sums[0], muster.Sum), muster.StartAllReduce(j.ctx, g, sums[1], muster.Sum)
			if err := errors.Join(muster.AllReduce(j.ctx, g, sums[2], muster.Sum), muster.WaitAll(first, second), g.Barrier(j.ctx)); err != nil {
				return err
			}
			for i := range sums {
				if sums[i][0] != 3*(round+i) {
					return fmt.Errorf("round %d: sum %d is %d", round, i, sums[i][0])
				}
			}
		}
		return nil
	})
}

// The calls have no order, but they are all alike.
func TestSharedCollectivesFromSeveralGoroutines(t *testing.T) {
	const callers, rounds = 3, 300
	j, groups := formShared(t, 2)
	each(t, slices.Repeat(groups, callers), func(g *muster.Group) error {
		for range rounds {
			sum := []int{g.Rank() + 1}
			if err := muster.AllReduce(j.ctx, g, sum, muster.Sum); err != nil || sum[0] != 3 {
				return fmt.Errorf("the sum is %d: %w", sum[0], err)
			}
		}
		return nil
	})
	equal(t, "the all-reduces counted", groups[0].Stats()["all-reduce"].Calls, callers*rounds)
	report := j.await("the count", func(*muster.Report) bool { return true })
	equal(t, "the collectives in the status", report.Ranks[1].Collectives, warmCalls+callers*rounds)
}

// The race detector would report the counter if it did not see the order.
func TestSharedBarrierOrdersGoroutines(t *testing.T) {
	const rounds = 100
	j, groups := formShared(t, 2)
	counter := 0
	each(t, groups, func(g *muster.Group) (err error) {
		for round := 0; round < rounds && err == nil; round++ {
			if round%2 == g.Rank() {
				counter++
			}
			err = g.Barrier(j.ctx)
		}
		return err
	})
	equal(t, "the counter", counter, rounds)
}

func TestSharedMemoryIsNotUsedIfOneRankCannot(t *testing.T) {
	for refuser := range 3 {
		var log logbook
		ctx, groups := form(t, 3, log.record, func(c *muster.Config) { c.Net.TCPOnly = c.Rank == refuser })
		each(t, groups, func(g *muster.Group) error {
			return errors.Join(warm(ctx, g), everyCollective(ctx, g, 70*kib), g.Close())
		})
		if strings.Contains(log.String(), usesMemory) {
			t.Errorf("with rank %d on TCP: %s", refuser, &log)
		}
	}
}

// mappedBoards counts the mappings of this process that are as large as a board of two ranks.
func mappedBoards(t *testing.T) (n int) {
	maps, err := os.ReadFile("/proc/self/maps")
	must(t, err)
	for line := range strings.Lines(string(maps)) {
		var lo, hi uint64
		if _, err := fmt.Sscanf(line, "%x-%x", &lo, &hi); err == nil && strings.Contains(line, "memfd:muster") && hi-lo > 5*mib && hi-lo < 7*mib {
			n++
		}
	}
	return n
}

func TestSharedMemoryIsBoundedAndFreed(t *testing.T) {
	const splits, perRank = 100, 16
	before := mappedBoards(t)
	j, groups := formShared(t, 2)
	var mu sync.Mutex
	var open []*muster.Group
	each(t, groups, func(g *muster.Group) error {
		for range splits {
			part, err := g.Split(j.ctx, 0, 0)
			if err != nil {
				return err
			}
			mu.Lock()
			open = append(open, part)
			mu.Unlock()
			if err := errors.Join(warm(j.ctx, part), checkAllReduce(j.ctx, part, 8)); err != nil {
				return err
			}
		}
		return nil
	})
	equal(t, "the boards of both ranks", mappedBoards(t)-before, 2*perRank)
	each(t, open, (*muster.Group).Close)
	equal(t, "the boards after the splits have closed", mappedBoards(t)-before, 2)
	each(t, groups, (*muster.Group).Close)
	equal(t, "the boards in the end", mappedBoards(t), before)
}
