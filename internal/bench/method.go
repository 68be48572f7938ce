package bench

import (
	"cmp"
	"math"
	"slices"
	"time"
)

const (
	// batches is how many batches the time for a case is meant to hold.
	batches = 5
	// maxGrowth keeps one lucky batch from making the next far too long.
	maxGrowth = 16
)

// A Team is the ranks that measure together.
type Team interface {
	Barrier() error
	// Max returns the largest of the ranks' values, to all of them.
	Max(int64) (int64, error)
}

// Alone is the Team of one.
type Alone struct{}

// Barrier implements Team.
func (Alone) Barrier() error { return nil }

// Max implements Team.
func (Alone) Max(value int64) (int64, error) { return value, nil }

// A Workload is one rank's part in a case. Only Step is timed.
type Workload struct {
	// Fill writes the inputs of a batch. They differ with the salt.
	Fill func(salt uint64)
	// Step runs the operation once, and checks the word that carries the stamp.
	Step func(stamp uint64) error
	// Check verifies every other word, after a batch of that many steps.
	Check func(salt uint64, steps int) error
	// MaxSteps, if set, bounds a batch whose steps each hold something until Check.
	MaxSteps int
}

// Timing is the time that one operation takes, over the batches that counted.
type Timing struct {
	Median     float64 `json:"median_us"`
	Min        float64 `json:"min_us"`
	Max        float64 `json:"max_us"`
	Iterations int     `json:"iterations"`
}

// Measure times batches of steps for about the given time, but at least once.
// A batch takes as long as its slowest rank. The first has one step, opens the
// connections and does not count; nor do those that are too short to time well.
// Every decision follows from that shared time, so the ranks stay in step.
func Measure(team Team, w Workload, budget time.Duration) (Timing, error) {
	var samples []float64
	var iterations int
	var spent time.Duration
	aim, steps, most := budget/batches, 1, cmp.Or(w.MaxSteps, math.MaxInt)
	for round := uint64(0); len(samples) == 0 || spent < budget; round++ {
		took, err := batch(team, w, round<<32, steps)
		switch {
		case err != nil:
			return Timing{}, err
		case round == 0:
		case took < aim/2 && steps < most:
			steps = min(steps*int(min(aim/took, maxGrowth)), most)
		default:
			samples = append(samples, float64(took)/float64(time.Microsecond)/float64(steps))
			iterations += steps
			spent += took
		}
	}
	return Timing{Median(samples), slices.Min(samples), slices.Max(samples), iterations}, nil
}

func batch(team Team, w Workload, salt uint64, steps int) (time.Duration, error) {
	w.Fill(salt)
	if err := team.Barrier(); err != nil {
		return 0, err
	}
	start := time.Now()
	for i := range uint64(steps) {
		if err := w.Step(salt + i); err != nil {
			return 0, err
		}
	}
	slowest, err := team.Max(int64(max(time.Since(start), 1)))
	if err != nil {
		return 0, err
	}
	return time.Duration(slowest), w.Check(salt, steps)
}

// Median returns the middle of some values, or the mean of the middle two.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
