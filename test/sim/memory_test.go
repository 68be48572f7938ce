package sim

import (
	"runtime"
	"runtime/debug"
	"testing"
)

// A sweeper collects garbage between runs only. A collection within one would reorder
// its goroutines, and would have all their stacks to scan.
type sweeper struct{ sweptAt uint64 } // in bytes ever allocated

const (
	sweepAfter = 64 << 20
	heapLimit  = 2 << 30 // at which a single run is interrupted after all
)

func newSweeper(t *testing.T) *sweeper {
	percent, limit := debug.SetGCPercent(-1), debug.SetMemoryLimit(heapLimit)
	t.Cleanup(func() {
		debug.SetGCPercent(percent)
		debug.SetMemoryLimit(limit)
	})
	return &sweeper{}
}

func (s *sweeper) sweep() {
	var stats runtime.MemStats
	if runtime.ReadMemStats(&stats); stats.TotalAlloc-s.sweptAt > sweepAfter {
		runtime.GC()
		s.sweptAt = stats.TotalAlloc
	}
}

// startWithDeepStacks saves the tenth of a run that goes into growing stacks. The runtime
// gives a new goroutine the average stack of the last collection, so this parks some
// deep ones.
func startWithDeepStacks(t *testing.T) {
	for range 100 {
		go func() {
			var frame [12 << 10]byte
			<-t.Context().Done()
			runtime.KeepAlive(&frame)
		}()
	}
}
