package api_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

// everyCollective runs each one with about n bytes a rank, and checks the results.
func everyCollective(ctx context.Context, g *muster.Group, n int) error {
	for _, check := range []func(context.Context, *muster.Group, int) error{checkBroadcasts, checkAllGathers, checkAllReduce} {
		if err := check(ctx, g, n); err != nil {
			return err
		}
	}
	return g.Barrier(ctx)
}

func checkBroadcasts(ctx context.Context, g *muster.Group, n int) error {
	from := n % g.Size()
	got, err := g.Broadcast(ctx, from, pattern(g.Rank(), n))
	if err := errors.Join(err, sameBytes("broadcast", got, pattern(from, n))); err != nil {
		return err
	}
	clear(got)
	from = g.Size() - 1 - from
	buf := pattern(g.Rank(), n)
	defer clear(buf)
	return errors.Join(g.BroadcastInto(ctx, from, buf), sameBytes("broadcast in place", buf, pattern(from, n)))
}

func checkAllGathers(ctx context.Context, g *muster.Group, n int) error {
	uneven := func(rank int) []byte { return pattern(rank, n*((rank+1)%3)/2) }
	parts, err := g.AllGather(ctx, uneven(g.Rank()))
	if err != nil {
		return err
	}
	all := make([]byte, n*g.Size())
	defer clear(all)
	copy(all[n*g.Rank():], pattern(g.Rank(), n))
	err = g.AllGatherInto(ctx, all)
	for rank := 0; rank < g.Size() && err == nil; rank++ {
		err = errors.Join(sameBytes("all-gather", parts[rank], uneven(rank)), sameBytes("all-gather in place", all[n*rank:][:n], pattern(rank, n)))
		clear(parts[rank]) // no other rank may share it
	}
	return err
}

func checkAllReduce(ctx context.Context, g *muster.Group, n int) error {
	sums := make([]int, (n+7)/8)
	defer clear(sums)
	for i := range sums {
		sums[i] = i + g.Rank()
	}
	if err := muster.AllReduce(ctx, g, sums, muster.Sum); err != nil {
		return err
	}
	for i, got := range sums {
		if want := i*g.Size() + g.Size()*(g.Size()-1)/2; got != want {
			return fmt.Errorf("sum %d: got %d, want %d", i, got, want)
		}
	}
	return nil
}

func TestCollectivesForEachSizeAndLayout(t *testing.T) {
	for _, size := range []int{1, 2, 3, 4, 5, 7, 8, 13, 33} {
		for _, hosts := range []string{"a", "abcdefghijklmnopqrstuvwxyz", "aabcbba"} {
			t.Run(fmt.Sprint(size, " on ", hosts), func(t *testing.T) {
				ctx, groups := form(t, size, onHosts(hosts))
				for _, n := range []int{0, 1, 1001} {
					each(t, groups, func(g *muster.Group) error { return everyCollective(ctx, g, n) })
				}
			})
		}
	}
}

func TestCollectivesFarLargerThanASocketBuffer(t *testing.T) {
	overEachLink(t, 3, func(t *testing.T, j *job) {
		groups := j.form()
		for _, n := range []int{0, 100*kib + 1, mib + 3} {
			each(t, groups, func(g *muster.Group) error { return everyCollective(j.ctx, g, n) })
		}
	}, onHosts("aba"), budget(64*kib))

	// TCP's buffers grow to several megabytes, and here both ends send first.
	ctx, groups := form(t, 2, tcpOnly, onHosts("ab"))
	const part = 12 * mib
	want := pattern(1, 2*part)
	each(t, groups, func(g *muster.Group) error {
		all := make([]byte, 2*part)
		copy(all[g.Rank()*part:][:part], want[g.Rank()*part:])
		return errors.Join(g.AllGatherInto(ctx, all), sameBytes("all-gather", all, want))
	})
}

func TestLargeCollectivesAcrossManyHosts(t *testing.T) {
	ctx, groups := form(t, 7, onHosts("abcdeab"))
	each(t, groups, func(g *muster.Group) error { return everyCollective(ctx, g, 300*kib+5) })
}

// Segments go through more slots than the shared-memory pool has, and down two levels of the tree.
func TestLargeCollectivesWithinHosts(t *testing.T) {
	for name, options := range map[string][]option{"one host": nil, "two hosts": {onHosts("aab")}, "tcp": {tcpOnly}} {
		t.Run(name, func(t *testing.T) {
			const size, length = 19, 5*mib + 8
			ctx, groups := form(t, size, options...)
			each(t, groups, func(g *muster.Group) error {
				return errors.Join(broadcast(0, length)(ctx, g), broadcast(size-1, length)(ctx, g),
					checkAllGathers(ctx, g, 70*kib), checkAllReduce(ctx, g, (mib+40)/8))
			})
		})
	}
}

func TestBarrierWaitsForEveryRank(t *testing.T) {
	j := newJob(t, 5, onHosts("aabbc"))
	groups := j.form()
	for last, g := range groups {
		early := startEach(t, without(groups, last), func(g *muster.Group) error { return g.Barrier(j.ctx) })
		j.awaitState(messages.RankWaiting, without(upTo(5), last)...)
		for _, p := range early {
			p.stillWaits()
		}
		must(t, g.Barrier(j.ctx))
		values(early)
	}
}

func reduces[T muster.Number](ctx context.Context, g *muster.Group) error {
	of := func(rank, i int) T { return T((rank*7+i*3)%5*60 - 100) } // small sums wrap around
	combine := map[muster.ReduceOp]func(a, b T) T{
		muster.Sum: func(a, b T) T { return a + b },
		muster.Min: func(a, b T) T { return min(a, b) },
		muster.Max: func(a, b T) T { return max(a, b) },
	}
	for _, op := range []muster.ReduceOp{muster.Sum, muster.Min, muster.Max} {
		got, want := make([]T, 5), make([]T, 5)
		for i := range got {
			got[i], want[i] = of(g.Rank(), i), of(0, i)
			for rank := 1; rank < g.Size(); rank++ {
				want[i] = combine[op](want[i], of(rank, i))
			}
		}
		if err := muster.AllReduce(ctx, g, got, op); err != nil {
			return err
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("operation %d on %T: got %v, want %v", op, got, got, want)
		}
	}
	return nil
}

func TestAllReduceOfEveryType(t *testing.T) {
	ctx, groups := form(t, 3)
	each(t, groups, func(g *muster.Group) error {
		return errors.Join(reduces[int](ctx, g), reduces[int8](ctx, g), reduces[int16](ctx, g), reduces[int32](ctx, g), reduces[int64](ctx, g),
			reduces[uint](ctx, g), reduces[uint8](ctx, g), reduces[uint16](ctx, g), reduces[uint32](ctx, g), reduces[uint64](ctx, g),
			reduces[float32](ctx, g), reduces[float64](ctx, g), reduces[time.Duration](ctx, g))
	})
}

func TestAllReduceGivesTheSameBits(t *testing.T) {
	for _, length := range []int{50, 40_000} {
		var first []byte
		for run := range 2 {
			ctx, groups := form(t, 7, onHosts("abcdeab"))
			results := make([][]byte, 7)
			each(t, groups, func(g *muster.Group) error {
				random := rand.New(rand.NewPCG(1, uint64(g.Rank())))
				v := make([]float64, length)
				for i := range v {
					v[i] = math.Ldexp(random.NormFloat64(), random.IntN(40))
				}
				v[0] = math.Float64frombits(0x7ff8_0000_0000_0001 + uint64(g.Rank())) // NaNs that differ
				results[g.Rank()] = messages.NumbersOf(v).Bytes()
				time.Sleep(time.Duration((g.Rank()*(1+5*run))%7) * time.Millisecond) // another order of arrival
				return muster.AllReduce(ctx, g, v, muster.Sum)
			})
			if run == 0 {
				first = results[0]
			}
			for rank, got := range results {
				must(t, sameBytes(fmt.Sprintf("run %d, rank %d", run, rank), got, first))
			}
		}
	}
}

func TestMinAndMaxKeepNaN(t *testing.T) {
	ctx, groups := form(t, 3)
	each(t, groups, func(g *muster.Group) error {
		for _, op := range []muster.ReduceOp{muster.Min, muster.Max} {
			v := []float64{1, 2, 3}
			v[g.Rank()] = math.NaN()
			if err := muster.AllReduce(ctx, g, v, op); err != nil {
				return err
			}
			if slices.ContainsFunc(v, func(x float64) bool { return !math.IsNaN(x) }) {
				return fmt.Errorf("operation %d gave %v", op, v)
			}
		}
		return nil
	})
}
