package diagnose_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/internal/diagnose"
	"github.com/muster/muster/internal/ranges"
)

func waiting(percent int, seats ranges.Set) diagnose.Load {
	return diagnose.Load{Span: 10 * time.Second, Waited: time.Duration(percent) * 100 * time.Millisecond, For: seats}
}

func TestSlowRankAmongMany(t *testing.T) {
	const size, culprit = 1 << 16, 40_000
	for name, awaited := range map[string]func(rank int) ranges.Set{
		"in a collective": func(int) ranges.Set { return ranges.Set{0, size} },
		"round a ring":    func(rank int) ranges.Set { return ranges.Of((rank + 1) % size) },
	} {
		loads := make([]diagnose.Load, size)
		for rank := range loads {
			loads[rank] = waiting(93, awaited(rank))
		}
		loads[culprit] = waiting(1, nil)
		verdict, blamed := diagnose.Verdict(running(size).Report, loads, now)
		if want := "rank 40000 is slow: the others spent 93% of the last 10s waiting, and it spent 1%"; verdict != want || !slices.Equal(blamed, []int{culprit}) {
			t.Errorf("%s: got %q, blaming %v", name, verdict, blamed)
		}
	}
}

func TestNobodyIsSlowWithoutAGap(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		size := 1 + random.IntN(9)
		least, most := random.IntN(101), 0
		if most = least + 39; least >= 50 {
			most = 100
		}
		loads := make([]diagnose.Load, size)
		for rank := range loads {
			if random.IntN(8) > 0 { // else it is of the first release
				loads[rank] = waiting(least+random.IntN(most-least+1), ranges.Of(random.IntN(size), random.IntN(size)))
			}
		}
		if verdict, blamed := diagnose.Verdict(running(size).Report, loads, now); blamed != nil {
			t.Fatalf("%q, for %v", verdict, loads)
		}
	}
}
