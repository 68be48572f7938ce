package mesh

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/wire"
)

const longestTick = 250 * time.Millisecond

// clock drives an endpoint's heartbeats and timeouts, and notices when the whole
// process has been paused.
type clock struct {
	ticker
	lastTick  time.Time
	lastDate  time.Time     // the same by the wall clock
	pause     time.Duration // the latest long gap between ticks
	resumedAt time.Time
	// strictest is the shortest failure timeout of this endpoint and its peers.
	strictest time.Duration
}

func (e *Endpoint) startClock() {
	e.mu.Lock()
	defer e.mu.Unlock()
	now := time.Now()
	e.clock.lastTick, e.clock.lastDate = now, now.Round(0)
	e.clock.strictest = e.cfg.FailureTimeout
	e.clock.start(tickPeriod(e.cfg.FailureTimeout), e.tick)
}

// sinceTick also asks the wall clock, since the monotonic one stops while the
// machine is suspended. If the date is merely set forward, a link that fails
// within the next second is blamed on this process.
func (c *clock) sinceTick(now time.Time) time.Duration {
	return max(now.Sub(c.lastTick), now.Sub(c.lastDate))
}

// liveness is what the clock counts for one link.
type liveness struct {
	// The link may end once nothing has been read for timeout.
	timeout, silent time.Duration
	// It needs a heartbeat once nothing has been written for beat.
	beat, idle time.Duration
	// queueing says that queueForThread is running.
	queueing bool
}

func heartbeat() *wire.Frame { return &wire.Frame{Signal: wire.Frame_HEARTBEAT} }

func tickPeriod(timeout time.Duration) time.Duration { return min(timeout/16, longestTick) }

// agreeOnTimeout makes heartbeats frequent enough for the stricter end. A root
// goes by each rank's timeout. The caller holds e.mu.
func (e *Endpoint) agreeOnTimeout(l *Link, theirs time.Duration) {
	theirs = max(theirs, limits.MinFailureTimeout)
	ours := e.cfg.FailureTimeout
	if e.isRoot {
		ours = theirs
	}
	l.liveness = liveness{timeout: ours, beat: limits.HeartbeatInterval(min(ours, theirs)), queueing: l.liveness.queueing}
	if l.peer != 0 {
		e.clock.strictest = min(e.clock.strictest, theirs)
	}
	if period := tickPeriod(theirs); period < e.clock.period && !e.closing {
		e.clock.start(period, e.tick)
	}
}

// simulatedProcess is a Transport that stands for a process among others in one
// program, where no signal can stop its timers alone.
type simulatedProcess interface{ WaitWhileFrozen() }

func (e *Endpoint) tick() {
	if process, simulated := e.cfg.Settings.Transport.(simulatedProcess); simulated {
		process.WaitWhileFrozen()
	}
	for _, l := range e.advanceClock() {
		l.Send(Urgent, heartbeat(), nil)
	}
}

// advanceClock ends silent links, and returns the links that need a heartbeat.
func (e *Endpoint) advanceClock() (idle []*Link) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closing {
		return nil
	}
	now := time.Now()
	e.clock.rearm(now)
	gap := e.notePause(now)
	// Time in which this process did not run is not the peer's silence.
	running := min(gap, 2*e.clock.period)
	var quiet []*Link
	for _, l := range e.links {
		if l.peer == e.number {
			continue
		}
		if l.countSilence(running) {
			quiet = append(quiet, l)
		}
		live := &l.liveness
		if live.idle += gap; l.out.wrote.Swap(false) {
			live.idle = max(gap-e.clock.period, 0) // the write may have come before a pause
		}
		if live.idle >= live.beat && l.conn != nil {
			live.idle = 0
			idle = append(idle, l)
		}
	}
	// A fixed order lets a simulated run be repeated.
	byPeer := func(a, b *Link) int { return cmp.Compare(a.peer, b.peer) }
	slices.SortFunc(quiet, byPeer)
	slices.SortFunc(idle, byPeer)
	for _, l := range quiet {
		l.endIfSilent()
	}
	return idle
}

func (e *Endpoint) notePause(now time.Time) (gap time.Duration) {
	gap = e.clock.sinceTick(now)
	e.clock.lastTick, e.clock.lastDate = now, now.Round(0)
	if e.longPause(gap) {
		e.clock.pause, e.clock.resumedAt = gap, now
	}
	return gap
}

// longPause reports whether peers may have given up: their silence began up to
// a heartbeat earlier.
func (e *Endpoint) longPause(gap time.Duration) bool { return gap >= e.clock.strictest*2/3 }

// Paused returns how long this process stood still, if it has just woken from a
// pause that its peers may have taken for its death. Otherwise it returns 0.
func (e *Endpoint) Paused() time.Duration { return e.PausedAfter(time.Time{}) }

// PausedAfter is Paused, but leaves out a pause that was over by some time.
func (e *Endpoint) PausedAfter(since time.Time) time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	if gap := e.clock.sinceTick(time.Now()); e.longPause(gap) {
		return gap
	}
	if e.clock.resumedAt.After(since) && time.Since(e.clock.resumedAt) < min(e.cfg.FailureTimeout, time.Second) {
		return e.clock.pause
	}
	return 0
}
