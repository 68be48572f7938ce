package tally

import (
	"testing"
	"time"
)

func TestRoughClockIsOnlyALittleBehind(t *testing.T) {
	const behind = Time(20 * time.Microsecond)
	var c RoughClock
	for i, last := 0, c.Rough(); i < 100_000; i++ {
		before, got := Now(), c.Rough()
		if got < last || got < before-behind {
			t.Fatalf("it says %d after %d, at %d", got, last, before)
		}
		last = got
	}
}
