package schedule_test

import (
	"maps"
	"math/bits"
	"slices"
	"testing"

	"github.com/muster/muster/internal/schedule"
)

// follow returns the ranks that a part passes through on a route, its receiver last.
func (j job) follow(routes [][]schedule.Step, from, to int) (path []int) {
	j.Helper()
	for at, first := from, 0; at != to; path = append(path, at) {
		var next []int
		for _, step := range routes[at][first:] {
			for _, t := range step.Send {
				if t.Carries(j.Layout, j.Position(to)) {
					next = append(next, t.Peer)
				}
			}
		}
		if len(next) != 1 || len(path) > j.Size() {
			j.fail("a part from %d to %d passes %v, and then goes to %v", from, to, path, next)
		}
		first = 1 + receivingStep(routes[next[0]], at)
		if at = next[0]; first == 0 {
			j.fail("rank %d does not receive what is sent to it", at)
		}
	}
	return path
}

func receivingStep(route []schedule.Step, from int) int {
	return slices.IndexFunc(route, func(step schedule.Step) bool {
		return slices.ContainsFunc(step.Recv, func(t schedule.Transfer) bool { return t.Peer == from })
	})
}

func (j job) routes(route func(rank int) []schedule.Step) (all [][]schedule.Step) {
	for rank := range j.Size() {
		all = append(all, route(rank))
	}
	return all
}

func TestRoutesReachEveryReceiverInFewHops(t *testing.T) {
	forLayouts(t, func(j job) {
		root := j.rng.IntN(j.Size())
		gather := j.routes(func(rank int) []schedule.Step { return schedule.Gather(j.Layout, rank, root) })
		scatter := j.routes(func(rank int) []schedule.Step { return schedule.Scatter(j.Layout, rank, root) })
		allToAll := j.routes(func(rank int) []schedule.Step { return schedule.AllToAll(j.Layout, rank) })
		for rank := range j.Size() {
			for _, path := range [][]int{j.follow(gather, rank, root), j.follow(scatter, root, rank), j.follow(allToAll, rank, j.rng.IntN(j.Size()))} {
				if len(path) > bits.Len(uint(j.Size()))+2 {
					j.fail("a part passes through %v", path)
				}
			}
		}
	})
}

func TestAllToAllRelaysWithinItsWindow(t *testing.T) {
	if testing.Short() {
		t.Skip("follows every part")
	}
	t.Parallel()
	const size, window = 300, 4 << 20
	for _, perHost := range []int{1, 48, size} {
		j := job{T: t, Layout: schedule.NewLayout(size, func(rank int) int { return rank / perHost })}
		routes := j.routes(func(rank int) []schedule.Step { return schedule.AllToAll(j.Layout, rank) })
		// What a rank receives in one step, if every part is as long as a small one may be.
		load := map[[2]int]int{}
		for pair := range size * size {
			from := pair / size
			for _, at := range j.follow(routes, from, pair%size) {
				load[[2]int{at, receivingStep(routes[at], from)}] += schedule.SmallPart(j.Layout)
				from = at
			}
		}
		if most := slices.Max(slices.Collect(maps.Values(load))); most > window*5/4 {
			t.Errorf("with %d ranks a host, one receives %d bytes in a step", perHost, most)
		}
	}
}

func TestAllToAllOfAHugeGroupTakesFewStepsAndLinks(t *testing.T) {
	l := schedule.NewLayout(65536, func(rank int) int { return rank / 8 })
	for _, rank := range []int{0, 1, 40_000, 65535} {
		if steps := schedule.AllToAll(l, rank); len(steps) > 10 || len(schedule.Peers(steps)) > 64 {
			t.Errorf("rank %d has %d steps and %d transfers", rank, len(steps), len(schedule.Peers(steps)))
		}
	}
}
