package mesh

import (
	"time"

	"github.com/muster/muster/internal/random"
)

// ticker calls a function about once a period, even in a process that has hundreds
// of busy goroutines.
//
// The runtime runs a timer's goroutine next, unless another timer fires within the
// same time slice: then it may wait for seconds. So several ticks are set ahead, each
// with its own goroutine, and at uneven intervals so that two tickers fall out of step.
type ticker struct {
	period time.Duration
	timers [8]*time.Timer
	due    [8]time.Time
	latest time.Time // of due
}

// start may be called again, with another period. The function has to call rearm.
func (t *ticker) start(period time.Duration, tick func()) {
	t.stop()
	*t = ticker{period: period, latest: time.Now()}
	for i := range t.timers {
		t.timers[i] = time.AfterFunc(t.schedule(i), tick)
	}
}

// rearm sets the timers that have fired.
func (t *ticker) rearm(now time.Time) {
	if now.After(t.latest) {
		t.latest = now
	}
	for i, timer := range t.timers {
		if !t.due[i].After(now) {
			timer.Reset(t.schedule(i))
		}
	}
}

// schedule gives a timer the tick after the latest, and returns the time until then.
func (t *ticker) schedule(i int) time.Duration {
	t.latest = t.latest.Add(t.period - random.Below(t.period/4)) // never longer: the time to notice a loss counts on it
	t.due[i] = t.latest
	return time.Until(t.latest)
}

func (t *ticker) stop() {
	for _, timer := range t.timers {
		if timer != nil {
			timer.Stop()
		}
	}
}
