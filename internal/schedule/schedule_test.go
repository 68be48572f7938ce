package schedule_test

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster/internal/schedule"
)

const (
	largest = 70
	// Lengths on both sides of the switch of algorithms, and one with segments.
	small, large, segmented = 1000, 200_003, 1_700_001
	segments                = 3
)

// job is one layout of ranks on hosts.
type job struct {
	*testing.T
	*schedule.Layout
	hosts []int
	rng   *rand.Rand
}

// forLayouts tries each size on one host, on a host each, and on random hosts.
func forLayouts(t *testing.T, test func(j job)) {
	t.Parallel()
	rng := rand.New(rand.NewPCG(1, 2))
	for size := 1; size <= largest; size++ {
		spread := 1 + rng.IntN(size)
		for _, hostOf := range []func(int) int{
			func(int) int { return 0 },
			func(rank int) int { return rank },
			func(rank int) int { return rank / spread },
			func(int) int { return rng.IntN(spread) },
		} {
			hosts := make([]int, size)
			for rank := range hosts {
				hosts[rank] = hostOf(rank)
			}
			test(job{t, schedule.NewLayout(size, func(rank int) int { return hosts[rank] }), hosts, rng})
		}
	}
}

func (j job) fail(format string, args ...any) {
	j.Helper()
	j.Fatalf("hosts %v: %s", j.hosts, fmt.Sprintf(format, args...))
}

func (j job) leads(rank int) bool { return slices.Index(j.hosts, j.hosts[rank]) == rank }

func (j job) inPositionOrder() []int {
	ranks := make([]int, j.Size())
	for position := range ranks {
		ranks[position] = j.Rank(position)
	}
	return ranks
}

// run checks what every schedule owes, and returns the final state.
func (j job) run(length int, stepsOf func(rank int) []schedule.Step, cuts ...int) *machine {
	j.Helper()
	m := newMachine(j.Size(), length, stepsOf, cuts...)
	for rank, r := range m.ranks {
		for _, step := range r.steps {
			j.checkStep(rank, step, length)
		}
	}
	rounds, err := m.run()
	if err != nil {
		j.fail("%d bytes: %v", length, err)
	}
	// Up and down, within hosts and between them, with a pipeline to fill each way.
	limit := 2*bits.Len(uint(j.Size()-1)) + 4
	if length >= segmented {
		limit += 2 * segments
	}
	if rounds > limit {
		j.fail("%d bytes take %d rounds, want at most %d", length, rounds, limit)
	}
	return m
}

func (j job) checkStep(rank int, step schedule.Step, length int) {
	all := slices.Concat(step.Recv, step.Send)
	for i, t := range all {
		if t.Peer == rank || t.Lo < 0 || t.Lo > t.Hi || t.Hi > length {
			j.fail("rank %d has the transfer %+v in %d bytes", rank, t, length)
		}
		if j.hosts[t.Peer] != j.hosts[rank] && !j.leads(rank) {
			j.fail("rank %d is no leader, but talks to rank %d on another host", rank, t.Peer)
		}
		for _, in := range step.Recv[:min(i, len(step.Recv))] {
			if !in.Combine && max(in.Lo, t.Lo) < min(in.Hi, t.Hi) {
				j.fail("rank %d receives %+v in place during %+v", rank, in, t)
			}
		}
	}
}

func TestBarrierHearsFromEveryRank(t *testing.T) {
	forLayouts(t, func(j job) {
		m := j.run(0, func(rank int) []schedule.Step { return schedule.Barrier(j.Layout, rank) })
		for rank, r := range m.ranks {
			if len(r.heard) != j.Size() {
				j.fail("rank %d leaves having heard of %d ranks", rank, len(r.heard))
			}
		}
	})
}

func TestCombineFoldsInPositionOrder(t *testing.T) {
	forLayouts(t, func(j job) {
		m := j.run(small, func(rank int) []schedule.Step { return schedule.Combine(j.Layout, rank, small) })
		for rank, r := range m.ranks {
			if got := operands(r.cells[0]); !slices.Equal(got, j.inPositionOrder()) {
				j.fail("rank %d folds %v", rank, got)
			}
		}
	})
}

func TestBroadcast(t *testing.T) {
	forLayouts(t, func(j job) {
		for _, length := range []int{0, small, large, segmented} {
			root := j.rng.IntN(j.Size())
			m := j.run(length, func(rank int) []schedule.Step { return schedule.Broadcast(j.Layout, rank, root, length) })
			for rank, r := range m.ranks {
				if !r.heard[root] || slices.ContainsFunc(r.cells, func(cell []int) bool { return !slices.Equal(cell, []int{root}) }) {
					j.fail("%d bytes from rank %d: rank %d ends with %v", length, root, rank, r.cells)
				}
			}
		}
	})
}

func TestAllGather(t *testing.T) {
	forLayouts(t, func(j job) {
		for _, length := range []int{0, small, large, segmented} {
			part := (length + j.Size() - 1) / j.Size()
			var cuts []int
			for position := range j.Size() {
				cuts = append(cuts, position*part)
			}
			m := j.run(part*j.Size(), func(rank int) []schedule.Step { return schedule.AllGather(j.Layout, rank, part) }, cuts...)
			for rank, r := range m.ranks {
				for i, cell := range r.cells {
					if want := j.Rank(m.bounds[i] / part); len(cell) != 1 || cell[0] != want {
						j.fail("parts of %d bytes: rank %d has %v at byte %d, want rank %d's", part, rank, cell, m.bounds[i], want)
					}
				}
			}
		}
	})
}

func TestAllReduceGivesEveryRankTheSameFold(t *testing.T) {
	forLayouts(t, func(j job) {
		everybody := slices.Sorted(slices.Values(j.inPositionOrder()))
		for _, length := range []int{0, small, large, segmented} {
			element := 1 << j.rng.IntN(4)
			count := (length + element - 1) / element
			m := j.run(count*element, func(rank int) []schedule.Step { return schedule.AllReduce(j.Layout, rank, count, element) })
			for i, want := range m.ranks[0].cells {
				if m.bounds[i]%element != 0 {
					j.fail("%d elements of %d bytes: a transfer splits one at byte %d", count, element, m.bounds[i])
				}
				if got := slices.Sorted(slices.Values(operands(want))); !slices.Equal(got, everybody) {
					j.fail("%d elements: byte %d is folded from %v", count, m.bounds[i], got)
				}
				for rank, r := range m.ranks {
					if !slices.Equal(r.cells[i], want) {
						j.fail("%d elements: at byte %d, rank %d has %v, but rank 0 has %v", count, m.bounds[i], rank, r.cells[i], want)
					}
				}
			}
		}
	})
}

func TestLayoutLinesRanksUpByHost(t *testing.T) {
	forLayouts(t, func(j job) {
		var want []int
		for rank := range j.Size() {
			var sameHost []int
			for other, host := range j.hosts {
				if host == j.hosts[rank] {
					sameHost = append(sameHost, other)
				}
			}
			if got := j.SameHost(rank); !slices.Equal(got, sameHost) || j.Rank(j.Position(rank)) != rank {
				j.fail("rank %d is at position %d, on a host with %v", rank, j.Position(rank), got)
			}
			if j.leads(rank) {
				want = append(want, sameHost...)
			}
		}
		if got := j.inPositionOrder(); !slices.Equal(got, want) || j.InOrder() != slices.IsSorted(want) {
			j.fail("the line is %v, and InOrder is %t", got, j.InOrder())
		}
	})
}

func TestNeighboursStayConnectedAroundClosedRanks(t *testing.T) {
	forLayouts(t, func(j job) {
		order := j.rng.Perm(j.Size())
		closed := order[1 : 1+j.rng.IntN(j.Size())]
		skip := func(rank int) bool { return slices.Contains(closed, rank) }
		reached := []int{order[0]}
		for i := 0; i < len(reached); i++ {
			for _, peer := range j.Neighbours(reached[i], skip) {
				if peer == reached[i] || skip(peer) || !slices.Contains(j.Neighbours(peer, skip), reached[i]) {
					j.fail("without %v, rank %d watches rank %d, which does not watch it", closed, reached[i], peer)
				}
				if !slices.Contains(reached, peer) {
					reached = append(reached, peer)
				}
			}
		}
		if len(reached)+len(closed) != j.Size() {
			j.fail("without %v, news reaches only %v", closed, reached)
		}
	})
}
