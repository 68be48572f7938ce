// Package spin paces a caller that polls for something which is about to happen, since
// parking and being woken cost some tens of microseconds.
//
// A poller spins while it has a core to itself, and yields while it does not. It tells
// which from how long a yield takes, so that needs no knowledge of affinity or of other
// jobs. Every wait is bounded, and is shorter after waits that were in vain.
package spin

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// budget is the most CPU time that one wait uses, and leastBudget is what is left of
	// that under a CPU quota, or after waits that were in vain.
	budget      = 200 * time.Microsecond
	leastBudget = budget / 16
	// These bound a wait in which other processes have the core. A rank that has just been
	// woken needs about perRank, so less would keep a crowd that once parked from recovering.
	longest = 20 * time.Millisecond
	perRank = 500 * time.Microsecond

	pollsPerLook = 32 // at the clock
	yieldEvery   = 5 * time.Microsecond
	goschedEvery = 20 * time.Microsecond
	// A yield that takes longer than handedOver has let somebody else run. It then counts
	// as switchCost.
	handedOver = 3 * time.Microsecond
	switchCost = 2 * time.Microsecond
	// crowdedFor is how many quick yields it takes to believe that the core is free.
	crowdedFor = 8
)

var (
	start = time.Now()
	// pollers counts this process's goroutines that have polled for more than an instant.
	pollers atomic.Int32
)

func now() time.Duration { return time.Since(start) }

// Pacer remembers how one rank's waits have gone. It is safe for concurrent use, and its
// zero value is ready.
type Pacer struct {
	ranks    atomic.Int32
	rationed atomic.Bool  // the ranks can use more cores than their quota pays for
	crowded  atomic.Int32 // counts down from crowdedFor
	misses   atomic.Int32 // waits in a row that were in vain
	hogs     hogs
}

// SetRanks says how many ranks share the machine.
func (p *Pacer) SetRanks(n int) {
	p.ranks.Store(int32(n))
	p.rationed.Store(quota() < float64(min(n, Cores())))
}

// isCrowded reports whether others have lately wanted the caller's core.
func (p *Pacer) isCrowded() bool { return p.crowded.Load() > 0 }

// times returns how long it takes if every rank of the machine needs d, up to a crowd of 256.
func (p *Pacer) times(d time.Duration) time.Duration {
	return time.Duration(min(p.ranks.Load(), 256)) * d
}

func (p *Pacer) budget() time.Duration {
	// Two ranks that both poll only briefly would go on missing each other for ever.
	const retryEvery = 16
	if p.rationed.Load() {
		return leastBudget
	}
	// The first of a crowd to be woken has to outwait the waking of all others.
	crowd := min(p.times(switchCost), budget)
	return max(budget>>(p.misses.Load()%retryEvery), leastBudget, crowd)
}

// Wait is one wait:
//
//	var w spin.Wait
//	w.Begin(pacer)
//	for !done() && w.Pause() {
//	}
//	w.End(done())
type Wait struct {
	// Work is how long each peer may be busy before this wait can end.
	Work time.Duration

	pacer *Pacer
	polls int
	// These are set at the first look at the clock.
	timed                     bool
	began, yielded, scheduled time.Duration
	left                      time.Duration // of the budget
}

// Begin starts the wait, or starts it again after End.
func (w *Wait) Begin(p *Pacer) { *w = Wait{Work: w.Work, pacer: p} }

// Pause comes between two polls. It reports false when it is time to park.
func (w *Wait) Pause() bool {
	w.polls++
	return w.polls%pollsPerLook != 0 && !w.pacer.isCrowded() || w.look()
}

// Long reports whether the wait has lasted for some tens of polls, or is about to yield.
func (w *Wait) Long() bool { return w.timed || w.pacer.isCrowded() }

func (w *Wait) look() bool {
	p, t := w.pacer, now()
	if !w.timed {
		w.timed, w.began, w.yielded, w.scheduled, w.left = true, t, t, t, p.budget()
		pollers.Add(1)
	}
	if t-w.yielded < yieldEvery && !p.isCrowded() {
		return true
	}
	const preempted = 10 * yieldEvery // any longer was not this thread's time
	if w.left -= min(t-w.yielded, preempted); w.left <= 0 || t-w.began > longest+p.times(perRank) || p.hogs.present(t) {
		return false
	}
	if t-w.scheduled >= goschedEvery || pollers.Load() > 1 {
		runtime.Gosched()
		w.scheduled = t
	}
	yield()
	w.yielded = now()
	if took := w.yielded - t; took > handedOver {
		w.left -= switchCost
		p.crowded.Store(crowdedFor)
		if p.times(turn) < slice { // for a larger crowd, parking costs more than a hog does
			p.hogs.note(w.yielded, took-p.times(turn+w.Work)/time.Duration(Cores()), p.times(turn)/2)
		}
	} else if w.left -= took; p.isCrowded() {
		p.crowded.Add(-1)
	}
	return true
}

// End notes whether polling was enough.
func (w *Wait) End(succeeded bool) {
	if !w.timed {
		return
	}
	w.timed = false
	pollers.Add(-1)
	if p := w.pacer; !succeeded {
		p.misses.Store((p.misses.Load() + 1) & 0xffff)
	} else if p.misses.Load() != 0 {
		p.misses.Store(0)
	}
}
