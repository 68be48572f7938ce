package spin

import (
	"sync/atomic"
	"time"
)

const (
	// turn is ample for a rank to finish one small call and begin the next. It is also about
	// what parking would cost it.
	turn = 30 * time.Microsecond
	// slice is about the least that the scheduler gives a process which keeps computing.
	slice = 700 * time.Microsecond

	// Yielding stops once it has lost this much more than it has saved. No one yield counts
	// for more than a third, since that may be chance.
	tolerated  = 9 * time.Millisecond
	longestBan = 125 * time.Millisecond
)

// hogs notices processes that compute on the poller's core. A yield hands those a whole
// time slice, whereas a rank that parks gets the core back as soon as it is woken.
type hogs struct {
	lost       atomic.Int64
	ban, until atomic.Int64
}

func (h *hogs) present(now time.Duration) bool { return int64(now) < h.until.Load() }

// note takes in a yield that let others run, for longer than the job's own ranks explain
// by excess. Parking instead would have cost saved.
func (h *hogs) note(now, excess, saved time.Duration) {
	lost := time.Duration(h.lost.Load())
	if excess < slice {
		if lost > 0 {
			h.lost.Store(int64(lost - saved))
		} else if h.ban.Load() != 0 {
			h.ban.Store(0)
		}
		return
	}
	lost = min(lost+min(excess, tolerated/3), tolerated)
	if h.lost.Store(int64(lost)); lost == tolerated {
		ban := min(4*max(time.Duration(h.ban.Load()), excess), longestBan)
		h.ban.Store(int64(ban))
		h.until.Store(int64(now + ban))
	}
}
