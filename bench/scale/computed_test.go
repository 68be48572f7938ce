package main

import (
	"testing"

	"github.com/muster/muster/internal/schedule"
)

func TestARingCostsWhatIsKnownOfIt(t *testing.T) {
	const n, part = 12, 64
	ring := func(rank int) (steps []schedule.Step) {
		for range n - 1 {
			steps = append(steps, schedule.Step{
				Send: []schedule.Transfer{{Peer: (rank + 1) % n, Hi: part}},
				Recv: []schedule.Transfer{{Peer: (rank + n - 1) % n, Hi: part}},
			})
		}
		return steps
	}
	got, err := costOf(schedule.NewLayout(n, func(int) int { return 0 }), ring)
	if err != nil || got.rounds != n-1 || got.messages != n*(n-1) || got.bytes != part*(n-1) {
		t.Errorf("got %+v, %v", got, err)
	}
}
