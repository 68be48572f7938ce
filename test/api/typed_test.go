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

// partFor returns what one rank has for another: none, half or all of n values.
func partFor[T muster.Number](from, to, n int) []T {
	part := make([]T, n*((from+2*to+1)%3)/2)
	for i := range part {
		part[i] = T(from*31 + to*7 + i%101)
	}
	return part
}

func partsFrom[T muster.Number](g *muster.Group, n int) (parts [][]T) {
	for to := range g.Size() {
		parts = append(parts, partFor[T](g.Rank(), to, n))
	}
	return parts
}

// sameParts also spoils the parts, which no other rank or part may share.
func sameParts[T muster.Number](what string, got [][]T, count int, want func(i int) []T) error {
	if len(got) != count {
		return fmt.Errorf("%s: got %d parts, want %d", what, len(got), count)
	}
	for i, part := range got {
		if err := sameBytes(fmt.Sprint(what, ", part ", i), muster.Bytes(part), muster.Bytes(want(i))); err != nil {
			return err
		}
		clear(part[:cap(part)])
	}
	return nil
}

// everyTypedCollective runs each one with up to n values a part, and checks the results.
func everyTypedCollective[T muster.Number](ctx context.Context, g *muster.Group, n int) error {
	me, size, root := g.Rank(), g.Size(), (n+2)%g.Size()
	mine := partsFrom[T](g, n)
	toMe := func(from int) []T { return partFor[T](from, me, n) }

	got, err := muster.AllToAll(ctx, g, mine)
	if err = errors.Join(err, sameParts("all-to-all", got, size, toMe)); err != nil {
		return err
	}
	got, err = muster.AllGather(ctx, g, mine[0])
	if err = errors.Join(err, sameParts("all-gather", got, size, func(from int) []T { return partFor[T](from, 0, n) })); err != nil {
		return err
	}
	if got, err = muster.Gather(ctx, g, root, mine[root]); me == root || got != nil {
		err = errors.Join(err, sameParts("gather", got, size, toMe))
	}
	if err != nil {
		return err
	}
	if me != root {
		mine = nil
	}
	part, err := muster.Scatter(ctx, g, root, mine)
	if err = errors.Join(err, sameParts("scatter", [][]T{part}, 1, func(int) []T { return toMe(root) })); err != nil {
		return err
	}
	return checkReductions[T](ctx, g, root, n)
}

func checkReductions[T muster.Number](ctx context.Context, g *muster.Group, root, share int) error {
	me := g.Rank()
	own, sum := make([]T, share*g.Size()), make([]T, share*g.Size())
	for i := range own {
		own[i], sum[i] = T(me+i%101), T(g.Size()*(g.Size()-1)/2+g.Size()*(i%101))
	}
	values, want := slices.Clone(own), own
	if me == root {
		want = sum
	}
	if err := errors.Join(muster.Reduce(ctx, g, root, values, muster.Sum), sameBytes("reduce", muster.Bytes(values), muster.Bytes(want))); err != nil {
		return err
	}
	values = slices.Clone(own)
	got, err := muster.ReduceScatter(ctx, g, values, muster.Sum)
	if err != nil {
		return err
	}
	if len(got) != share || share > 0 && &got[0] != &values[me*share] {
		return fmt.Errorf("the share of %d values is not in place", len(got))
	}
	copy(own[me*share:], sum[me*share:][:share])
	return sameBytes("reduce-scatter", muster.Bytes(values), muster.Bytes(own))
}

func TestTypedCollectivesForEachSizeAndLayout(t *testing.T) {
	for _, size := range []int{1, 2, 3, 5, 8, 19} {
		for _, hosts := range []string{"a", "abcdefghijklmnopqrstuvwxyz", "aabcbba"} {
			t.Run(fmt.Sprint(size, " on ", hosts), func(t *testing.T) {
				ctx, groups := form(t, size, onHosts(hosts))
				each(t, groups, func(g *muster.Group) error {
					return errors.Join(everyTypedCollective[int](ctx, g, 0), everyTypedCollective[int8](ctx, g, 3),
						everyTypedCollective[float32](ctx, g, 21), everyTypedCollective[time.Duration](ctx, g, 1001))
				})
			})
		}
	}
}

func TestTypedCollectivesFarLargerThanASocketBuffer(t *testing.T) {
	overEachLink(t, 3, func(t *testing.T, j *job) {
		each(t, j.form(), func(g *muster.Group) error { return everyTypedCollective[float64](j.ctx, g, 140_001) })
	}, onHosts("aba"), budget(64*kib))
	ctx, groups := form(t, 6)
	each(t, groups, func(g *muster.Group) error { return everyTypedCollective[uint16](ctx, g, 100_001) })
}

// The parts have more segments than shared memory has slots, and all differ.
func TestScatterWithinAHost(t *testing.T) {
	ctx, groups := form(t, 7)
	var parts [][]byte
	for rank := range groups {
		parts = append(parts, pattern(rank, rank*mib/2+40*kib))
	}
	for range 3 { // the first only sets the memory up
		each(t, groups, func(g *muster.Group) error {
			got, err := muster.Scatter(ctx, g, 3, parts)
			return errors.Join(err, sameBytes("scatter", got, parts[g.Rank()]))
		})
	}
}

func TestTypedCollectivesInSubsetsLeaveWildcardsAlone(t *testing.T) {
	ctx, groups := form(t, 4, onHosts("ab"))
	each(t, groups[1:], func(g *muster.Group) error {
		subset, err := g.Subset([]int{3, 1, 2}, 0)
		if err != nil {
			return err
		}
		wildcard := subset.StartRecvInto(ctx, muster.AnyRank, muster.AnyTag, make([]byte, mib))
		err = errors.Join(everyTypedCollective[int32](ctx, subset, 5000), subset.Send(ctx, subset.Rank(), 7, []byte("mine")))
		m, failure := wildcard.Wait()
		return errors.Join(err, failure, sameBytes("the wildcard's message", m.Data, []byte("mine")))
	})
}

func TestReductionsGiveTheSameBitsOnEachRun(t *testing.T) {
	const size = 7
	for _, share := range []int{5, 5000} {
		var results [2][size][]byte
		for run := range results {
			ctx, groups := form(t, size, onHosts("abcaaab"))
			each(t, groups, func(g *muster.Group) error {
				random := rand.New(rand.NewPCG(1, uint64(g.Rank())))
				v := make([]float64, size*share)
				for i := range v {
					v[i] = math.Ldexp(random.NormFloat64(), random.IntN(40))
				}
				results[run][g.Rank()] = muster.Bytes(v)
				time.Sleep(time.Duration((g.Rank()*(1+5*run))%size) * time.Millisecond) // another order of arrival
				return errors.Join(muster.Reduce(ctx, g, 4, v, muster.Sum), errorOf(muster.ReduceScatter(ctx, g, v, muster.Sum)))
			})
		}
		for rank := range size {
			must(t, sameBytes(fmt.Sprint("rank ", rank), results[1][rank], results[0][rank]))
		}
	}
}

// typedCollectives returns each one by its name, with n values a part.
func typedCollectives[T muster.Number](root, n int) map[string]collective {
	parts := func(g *muster.Group) [][]T { return slices.Repeat([][]T{make([]T, n)}, g.Size()) }
	return map[string]collective{
		"reduce": func(ctx context.Context, g *muster.Group) error {
			return muster.Reduce(ctx, g, root, make([]T, n), muster.Sum)
		},
		"reduce-scatter": func(ctx context.Context, g *muster.Group) error {
			return errorOf(muster.ReduceScatter(ctx, g, make([]T, n*g.Size()), muster.Sum))
		},
		"all-gather": func(ctx context.Context, g *muster.Group) error {
			return errorOf(muster.AllGather(ctx, g, make([]T, n)))
		},
		"gather": func(ctx context.Context, g *muster.Group) error {
			return errorOf(muster.Gather(ctx, g, root, make([]T, n)))
		},
		"scatter": func(ctx context.Context, g *muster.Group) error {
			return errorOf(muster.Scatter(ctx, g, root, parts(g)))
		},
		"all-to-all": func(ctx context.Context, g *muster.Group) error { return errorOf(muster.AllToAll(ctx, g, parts(g))) },
	}
}

// mismatched starts a job whose rank 3 calls odd, and returns a check of its outcome.
func mismatched(t *testing.T, usual, odd collective, says ...string) (check func()) {
	ctx, groups := form(t, 5, onHosts("aabbc"))
	calls := startEach(t, groups, func(g *muster.Group) error {
		if g.Rank() == 3 {
			return odd(ctx, g)
		}
		return usual(ctx, g)
	})
	return func() {
		for rank, g := range groups {
			if f := poisoned(t, g).is(muster.ErrMismatch).says(says...); len(f.err.Ranks) != 2 || !slices.Contains(f.err.Ranks, 3) {
				t.Errorf("%q blames %v, want rank 3 and one other", f.err, f.err.Ranks)
			}
			if err := calls[rank].err(); err != nil && rank != 3 {
				fails(t, err).is(muster.ErrMismatch)
			}
		}
	}
}

func TestTypedCollectivesFindEachMismatch(t *testing.T) {
	t.Parallel()
	var checks []func() // all cases share any wait for a roll call
	for _, n := range []int{0, 40_000} {
		usual := typedCollectives[int32](0, n)
		for name, odd := range typedCollectives[float32](0, n) {
			checks = append(checks, mismatched(t, usual[name], odd, name, "int32", "float32"))
		}
		for _, name := range []string{"reduce", "gather", "scatter"} {
			checks = append(checks, mismatched(t, usual[name], typedCollectives[int32](3, n)[name], name))
		}
		checks = append(checks,
			mismatched(t, usual["all-to-all"], barrier, "all-to-all", "barrier"),
			mismatched(t, usual["scatter"], usual["gather"], "scatter of", "gather of"),
			mismatched(t, usual["reduce"], typedCollectives[int32](0, 40_000-n)["reduce"], "of 40000 int32", "of 0 int32"))
	}
	for _, check := range checks {
		check()
	}
}

func TestTypedCollectivesNameTheAbsent(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	const absent = 2
	calls := map[string]*task{} // all cases share one wait
	for name, enter := range typedCollectives[int](0, 3) {
		if name == "scatter" { // only its root is waited for
			enter = typedCollectives[int](absent, 3)[name]
		}
		j := newJob(t, 6, onHosts("aabc"))
		groups := j.form()
		ctx := within(t, 3*time.Second)
		calls[name] = startEach(t, without(groups, absent), func(g *muster.Group) error { return enter(ctx, g) })[0]
		report := j.awaitState(messages.RankWaiting, 0)
		equal(t, "the call in the status", report.Ranks[0].Waits[0].Op, name)
	}
	for name, call := range calls {
		fails(t, call.err()).is(muster.ErrAborted).blames(absent).says("has not entered " + name + " #1")
	}
}

func TestTypedCollectivesKeepToMaxMessage(t *testing.T) {
	for _, limit := range []int{400, 40_000} {
		limited := func(c *muster.Config) { c.MaxMessage = limit }
		for name, fits := range typedCollectives[byte](1, limit/4) {
			n := limit/4 + 1 // only the parts together are too large
			if name == "reduce" || name == "scatter" {
				n = limit + 1
			}
			ctx, groups := form(t, 4, limited)
			each(t, groups, func(g *muster.Group) error { return fits(ctx, g) })
			calls := startEach(t, groups, func(g *muster.Group) error { return typedCollectives[byte](1, n)[name](ctx, g) })
			fails(t, calls[1].err()).is(muster.ErrTooLarge).says(name, "MaxMessage")
			for rank, g := range groups {
				poisoned(t, g).is(muster.ErrTooLarge)
				_ = calls[rank].err() // a rank that only sends may have succeeded
			}
		}
	}
}

func TestTypedCollectiveThatNeedsAClosedRankEndsEverywhere(t *testing.T) {
	for _, n := range []int{1, 20_000} {
		for name, enter := range typedCollectives[int](1, n) {
			ctx, groups := form(t, 6, onHosts("aabbcc"))
			closed := 5
			if name == "scatter" {
				closed = 1
			}
			must(t, groups[closed].Close())
			for _, call := range startEach(t, without(groups, closed), func(g *muster.Group) error {
				if err := enter(ctx, g); err != nil || g.Rank() != 1 && (name == "reduce" || name == "gather") {
					return err
				}
				return fmt.Errorf("%s succeeded on rank %d", name, g.Rank())
			}) {
				if err := call.err(); err != nil {
					fails(t, err).is(muster.ErrPeerClosed).blames(closed)
				}
			}
		}
	}
}

func TestBadTypedCollectivesNameTheCause(t *testing.T) {
	three := make([][]int, 3)
	for _, c := range []struct {
		says string
		call collective
	}{
		{"rank 4 is out of range", typedCollectives[int](4, 1)["reduce"]},
		{"rank -1 is out of range", typedCollectives[int](-1, 1)["gather"]},
		{"rank 4 is out of range", typedCollectives[int](4, 1)["scatter"]},
		{"3 parts for 4 ranks", func(ctx context.Context, g *muster.Group) error { return errorOf(muster.Scatter(ctx, g, 0, three)) }},
		{"3 parts for 4 ranks", func(ctx context.Context, g *muster.Group) error { return errorOf(muster.AllToAll(ctx, g, three)) }},
		{"0 parts for 4 ranks", func(ctx context.Context, g *muster.Group) error { return errorOf(muster.AllToAll[int](ctx, g, nil)) }},
		{"6 values do not divide", func(ctx context.Context, g *muster.Group) error {
			return errorOf(muster.ReduceScatter(ctx, g, make([]int64, 6), muster.Sum))
		}},
		{"Sum", func(ctx context.Context, g *muster.Group) error { return muster.Reduce(ctx, g, 0, []int{1}, 9) }},
		{"Sum", func(ctx context.Context, g *muster.Group) error {
			return muster.WaitAll(muster.StartAllReduce(ctx, g, []int{1}, 0))
		}},
	} {
		ctx, groups := form(t, 4)
		fails(t, c.call(ctx, groups[0])).isNot(context.DeadlineExceeded).says(c.says)
	}
}

func TestInvalidCollectiveKeepsItsPlaceInTheOrder(t *testing.T) {
	t.Parallel()
	valid := typedCollectives[int](3, 20_000)
	for name, invalid := range map[string]collective{
		"gather": typedCollectives[int](5, 1)["gather"],
		"reduce": typedCollectives[int](-1, 1)["reduce"],
		"scatter": func(ctx context.Context, g *muster.Group) error {
			return errorOf(muster.Scatter[int](ctx, g, g.Rank(), nil))
		},
		"all-to-all": func(ctx context.Context, g *muster.Group) error { return errorOf(muster.AllToAll[int](ctx, g, nil)) },
		"reduce-scatter": func(ctx context.Context, g *muster.Group) error {
			return errorOf(muster.ReduceScatter(ctx, g, []int{1}, muster.Sum))
		},
	} {
		retrying := func(ctx context.Context, g *muster.Group) error {
			return errors.Join(invalid(ctx, g), valid[name](ctx, g))
		}
		mismatched(t, valid[name], retrying, name+" with invalid arguments")()

		ctx, groups := form(t, 5) // if every rank makes the mistake, it harms nothing
		each(t, groups, func(g *muster.Group) error {
			if invalid(ctx, g) == nil {
				return fmt.Errorf("an invalid %s succeeded", name)
			}
			return valid[name](ctx, g)
		})
		healthy(ctx, t, groups...)
	}
}

func TestBytesIsAView(t *testing.T) {
	ctx, groups := form(t, 2)
	got := make([]float64, 2)
	must(t, groups[0].Send(ctx, 1, 0, muster.Bytes([]float64{1.5, -2})))
	must(t, errorOf(groups[1].RecvInto(ctx, 0, 0, muster.Bytes(got))))
	equal(t, "values", got, []float64{1.5, -2})
	equal(t, "bytes of nothing", len(muster.Bytes[int](nil)), 0)
}
