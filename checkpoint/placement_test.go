package checkpoint

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func distinct[T int | string](values []T) int {
	return len(slices.Compact(slices.Sorted(slices.Values(values))))
}

func TestCopiesAreOnAsManyRanksAndHostsAsThereAre(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		hostOf := make([]string, 1+random.IntN(12))
		for rank, hosts := 0, 1+random.IntN(6); rank < len(hostOf); rank++ {
			hostOf[rank] = string(rune('a' + random.IntN(hosts)))
		}
		copies, size := 1+random.IntN(4), len(hostOf)
		p, load := newPlacement(hostOf, copies), make([]int, size)
		check := func(holders []int) {
			var hosts []string
			for _, rank := range holders {
				hosts = append(hosts, hostOf[rank])
			}
			if len(holders) != min(copies, size) || distinct(holders) != len(holders) || distinct(hosts) != min(copies, distinct(hostOf)) {
				t.Fatalf("%d copies among the hosts %v go to ranks %v", copies, hostOf, holders)
			}
		}
		for owner := range size {
			ring := p.ring(owner)
			check(ring)
			check(p.keepers(owner, size+random.IntN(5), random.Perm(size)[:1+random.IntN(size)]))
			if kept := p.keepers(owner, size, slices.Sorted(slices.Values(ring))); ring[0] != owner || distinct(append(kept, ring...)) != len(ring) {
				t.Fatalf("among the hosts %v, part %d moves from ranks %v to %v", hostOf, owner, ring, kept)
			}
			for _, rank := range ring {
				load[rank]++
			}
		}
		if even := copies*p.widest <= size || p.widest*len(p.hosts) == size; even && slices.Max(load) > copies {
			t.Fatalf("with %d copies among the hosts %v, the ranks hold %v parts", copies, hostOf, load)
		}
	}
}

func TestGapsAreMergedAndBounded(t *testing.T) {
	if got := (gaps{{7, 9}}).with(gap{2, 3}, gap{4, 4}, gap{8, 8}, gap{6, 5}); !slices.Equal(got, gaps{{2, 4}, {7, 9}}) {
		t.Errorf("got %v", got)
	}
	var all gaps
	for i := range uint64(100) {
		all = all.with(gap{2*i + 1, 2*i + 1})
	}
	if len(all) != maxGaps || !all.has(1) || !all.has(199) || all.has(198) {
		t.Errorf("got %v", all)
	}
}
