package overlap

import "time"

const (
	// A wait that follows a start sooner than this leaves nothing worth overlapping.
	promptly = 100 * time.Microsecond
	// After this many such waits, the next is expected to be one too. If it is not,
	// that request gets its thread only at the next check.
	habit = 256
	// A later wait undoes this many of them. One alone does not break the habit, since
	// a crowded machine makes any thread late now and then.
	lapse = 64
)

// policy decides whether the process wants a second thread.
type policy struct {
	wanted bool

	pending, waiting int
	lastStart        time.Time // zero once a wait has followed it
	promptWaits      int       // less the lapses
	active           bool      // since the last check
}

func (p *policy) started(now time.Time) {
	p.pending++
	p.lastStart, p.active = now, true
	p.wanted = p.promptWaits < habit
}

func (p *policy) finished() {
	p.pending--
	p.active = true
}

func (p *policy) beginWait(now time.Time) {
	p.waiting++
	switch {
	case p.lastStart.IsZero():
	case now.Sub(p.lastStart) < promptly:
		p.promptWaits = min(p.promptWaits+1, habit+lapse)
	default:
		p.promptWaits = max(p.promptWaits-lapse, 0)
	}
	p.lastStart = time.Time{}
}

func (p *policy) endWait() {
	p.waiting--
	p.active = true
}

// check is called now and then. It reports whether to call it again even if nothing
// else happens.
func (p *policy) check() (again bool) {
	switch {
	case p.pending > 0 && p.waiting == 0:
		p.wanted, p.promptWaits = true, 0
	case p.pending <= 0 && !p.active:
		p.wanted = false
	}
	again, p.active = p.active, false
	return again
}
