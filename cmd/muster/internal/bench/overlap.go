package bench

import (
	"slices"
	"time"

	"github.com/muster/muster"
	method "github.com/muster/muster/internal/bench"
)

// overlapMicros is about how long an overlap's transfer takes, unless one all-reduce
// takes longer.
const overlapMicros = 4000

// overlap times a transfer, which is a run of started all-reduces; a computation on
// rank 0 that takes as long; and both at once. Only one rank computes, so that even
// a small machine has an idle core.
func (t group) overlap(bytes int, budget time.Duration) (r method.Result, err error) {
	median := func(w method.Workload, share time.Duration) float64 {
		if err == nil {
			r.Timing, err = method.Measure(t, w, budget/share)
		}
		return max(r.Median, 1)
	}
	computing := func(rounds int) method.Workload {
		return method.WithoutData(func() error {
			t.compute(rounds)
			return nil
		})
	}
	const trial = 100_000
	count := max(int(overlapMicros/median(t.started(bytes, 1, 0), 8)), 1)
	perRound := median(computing(trial), 8) / trial

	r.Transfer = median(t.started(bytes, count, 0), 4)
	rounds := int(r.Transfer / perRound)
	r.Compute = median(computing(rounds), 4)
	median(t.started(bytes, count, rounds), 4)
	return r, err
}

// started is a workload that starts all-reduces, computes, and waits for them.
func (t group) started(bytes, count, rounds int) method.Workload {
	words := bytes / method.WordSize
	values := make([]uint64, count*words)
	return t.summing(values, func() error {
		requests := make([]*muster.Request, 0, count)
		for part := range slices.Chunk(values, words) {
			requests = append(requests, muster.StartAllReduce(t.ctx, t.g, part, muster.Sum))
		}
		t.compute(rounds)
		return muster.WaitAll(requests...)
	})
}

// computed keeps the compiler from dropping the computation.
var computed uint64

// compute does a fixed amount of work, so that time taken from it shows.
func (t group) compute(rounds int) {
	if t.g.Rank() != 0 {
		return
	}
	state := computed
	for range rounds {
		state = state*state + 1
	}
	computed = state
}
