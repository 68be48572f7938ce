// Package runqueue measures how long this process's goroutines wait for a thread.
//
// Timers are no guide to that. The runtime runs a goroutine whose timer has fired
// next, but puts one whose socket is ready behind all the others, each of which
// may take 10 ms. So in a busy process a timeout overtakes the answer that it waits for.
package runqueue

import (
	"runtime"
	"time"
)

// Wait goes to the back of the run queue, and returns how long it took to reach the front.
func Wait() time.Duration {
	began := time.Now()
	runtime.Gosched()
	return time.Since(began)
}

// AfterFunc is [time.AfterFunc] for a timeout on a peer's answer. F runs only after
// the goroutines that were ready to read one have had their turn.
func AfterFunc(d time.Duration, f func()) *time.Timer {
	return time.AfterFunc(d, func() {
		Wait()
		Wait() // the scheduler now and then lets a goroutine jump the queue
		f()
	})
}
