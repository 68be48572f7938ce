package main

import (
	"fmt"
	"slices"

	"github.com/muster/muster/internal/bench"
)

// A ratio is muster's time over a peer's, taken round by round.
type ratio struct {
	median, least, greatest float64
	limit                   float64 // the target, or 0 if there is none
}

// ratio reports false if the two completed no round together.
func (r *results) ratio(ours string, peer cell) (ratio, bool) {
	var rounds []float64
	for round, mine := range r.micros[cell{ours, peer.ranks, peer.Case}] {
		if theirs, ok := r.micros[peer][round]; ok {
			rounds = append(rounds, mine/theirs)
		}
	}
	if rounds == nil {
		return ratio{}, false
	}
	return ratio{bench.Median(rounds), slices.Min(rounds), slices.Max(rounds), target(ours, peer)}, true
}

func (r ratio) missed() bool { return r.limit > 0 && r.median > r.limit }

func (r ratio) String() string {
	return fmt.Sprintf("%.2f (%.2f–%.2f)", r.median, r.least, r.greatest)
}

// short returns the median, with no more digits than the noise leaves meaning.
func (r ratio) short() string {
	switch {
	case r.median < 0.095:
		return fmt.Sprintf("%.1g", r.median)
	case r.median < 1.995:
		return fmt.Sprintf("%.2f", r.median)
	case r.median < 9.95:
		return fmt.Sprintf("%.1f", r.median)
	}
	return fmt.Sprintf("%.0f", r.median)
}
