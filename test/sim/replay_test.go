//go:build !race

package sim

import (
	"cmp"
	"runtime"
	"slices"
	"strings"
	"testing"
)

// The race detector shuffles goroutines on purpose, so no seed repeats under it.
func TestSeedsRepeat(t *testing.T) {
	if testing.Short() {
		t.Skip("runs each seed twice")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	first, last := seedRange(t)
	last = min(last, first+mostRepeats-1)
	for name, draw := range map[string]func(uint64) scenario{"fixed": drawFixed, "elastic": drawElastic} {
		t.Run(name, func(t *testing.T) {
			r := newRunner(t, draw, &tally{})
			var same uint64
			for seed := first; seed <= last; seed++ {
				a, b := r.run(t, seed).lines, r.run(t, seed).lines
				if slices.Equal(inOrderOfTime(a), inOrderOfTime(b)) {
					same++
				} else if *traceFlag {
					a, b = inOrderOfTime(a), inOrderOfTime(b)
					for i := range min(len(a), len(b)) {
						if a[i] != b[i] {
							t.Logf("the traces of seed %d part at:\n%v\n%v", seed, a[i], b[i])
							break
						}
					}
				}
			}
			t.Logf("%d of %d seeds gave the same trace twice", same, last-first+1)
			if same*3 < last-first {
				t.Error("something that the seed does not govern, such as the order of a map, decides what happens")
			}
		})
	}
}

// inOrderOfTime sorts the lines of one instant, which different goroutines write, and cuts
// stacks off them.
func inOrderOfTime(lines []line) []line {
	for i := range lines {
		lines[i].text, _, _ = strings.Cut(lines[i].text, `"stack":`)
	}
	return slices.SortedStableFunc(slices.Values(lines), func(a, b line) int {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.who, b.who), cmp.Compare(a.text, b.text))
	})
}
