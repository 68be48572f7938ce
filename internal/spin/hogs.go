package spin

import (
	"sync/atomic"
	"time"
)

const (
	// turn is ample for a rank to finish one small call and begin the next.
	turn = 30 * time.Microsecond
	// slice is about the least that the scheduler gives a process which keeps computing.
	slice = 700 * time.Microsecond

	// One long yield in strikeCost may be chance. Yielding stops at firstPenalty.
	strikeCost   = 16
	firstPenalty = 3 * strikeCost
	lastPenalty  = 8 * strikeCost
	longestBan   = time.Second
)

// hogs notices processes that compute on the poller's core. A yield hands those a whole
// time slice, whereas a rank that parks gets the core back as soon as it is woken.
type hogs struct {
	strikes atomic.Int32
	until   atomic.Int64
}

func (h *hogs) present(now time.Duration) bool { return int64(now) < h.until.Load() }

// note takes in a yield that let others run, of which the job's own ranks explain some.
func (h *hogs) note(now, took, explained time.Duration) {
	strikes := h.strikes.Load()
	if took < slice+explained {
		if strikes > 0 {
			h.strikes.Store(strikes - 1)
		}
		return
	}
	strikes = min(strikes+strikeCost, lastPenalty)
	if h.strikes.Store(strikes); strikes >= firstPenalty {
		h.until.Store(int64(now + min(took<<((strikes-firstPenalty)/strikeCost), longestBan)))
	}
}
