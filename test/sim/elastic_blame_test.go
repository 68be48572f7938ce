package sim

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster"
)

// These judge whom an elastic job blames and evicts. They need the fleet's lock.

func (l *ledger) checkFailure(w *worker, err error) {
	e := w.epoch
	e.endedAt = cmp.Or(e.endedAt, now())
	failure, _ := errors.AsType[*muster.Error](err)
	switch {
	case errors.Is(err, muster.ErrResizing):
		if failure.Ranks != nil {
			l.violate("blame", "%v: a resize blames somebody: %v", w, err)
		}
	case !errors.Is(err, muster.ErrLost) || len(failure.Ranks) == 0:
		l.violate("errors", "%v fails in %v with %v", w, e, err)
	case strings.Contains(err.Error(), "is cut off") &&
		len(slices.DeleteFunc(slices.Clone(e.workers), func(w *worker) bool { return l.struck(w, e.enteredAt) })) <= 1:
		// The last one left cannot tell that from the loss of all the others.
	case (l.beganAgain || l.hasRival(e)) && strings.Contains(err.Error(), "the others have moved on"):
		l.beganAgain = true // a job that began at a second root has met the first
		w.strike(0)
	default:
		for _, seat := range failure.Ranks {
			l.total.count("accusations checked")
			rank := slices.IndexFunc(e.members, func(m muster.Member) bool { return m.Rank == seat })
			if rank < 0 || !l.atFault(e.workers[rank], e) && !l.excused(e) {
				l.violate("blame", "%v blames seat %d in %v: %v", w, seat, e, err)
			}
		}
	}
}

// hasRival reports whether another root has given the epoch's number to one of other workers.
// Any root may have formed a first epoch that nobody lived to enter.
func (l *ledger) hasRival(e *epochRecord) bool {
	return e.number == 1 && l.rootsStarted > 1 || slices.ContainsFunc(l.epochs, func(other *epochRecord) bool {
		return other.number == e.number && !slices.ContainsFunc(other.workers, e.has)
	})
}

// partitionRecord is a time in which the machines of far were cut off from all others.
type partitionRecord struct {
	far   []*machine
	until time.Duration
}

// atFault is stricter than struck: a partition counts only if it ran through the epoch,
// or may have kept the news of the epoch from the worker.
func (l *ledger) atFault(w *worker, e *epochRecord) bool {
	return w.struckUntil >= e.enteredAt-aftermath || slices.ContainsFunc(l.partitions, func(p *partitionRecord) bool {
		apart := func(other *worker) bool {
			return slices.Contains(p.far, other.machine) != slices.Contains(p.far, w.machine)
		}
		return p.until >= e.enteredAt-aftermath && (e.completedAt == forever || slices.ContainsFunc(e.workers, apart))
	})
}

// excused reports whether an epoch may be one that some of its members never entered,
// because its root went as it formed.
func (l *ledger) excused(e *epochRecord) bool { return l.rootsStarted > 1 && e.completedAt == forever }

// checkHang is for a worker that has hung since began.
func (l *ledger) checkHang(w *worker, g *muster.Group, began time.Duration) {
	e := w.epoch
	// One that has been paused too may have yet to read the news.
	lost := g.Err() != nil || w.thawedAt == now() && !e.healthy()
	if l.stuckTimeout > 0 && now()-began > 3*l.stuckTimeout/2+2*stepTime && len(e.workers) > 1 && !lost && !l.anyStruck(e, began, w) {
		l.violate("stuck", "%v has hung in %v for %v, and is not lost", w, e, now()-began)
	}
}

// evicted takes in that a worker has lost its seat against its will.
func (l *ledger) evicted(w *worker, why string) {
	e, since := w.epoch, now()
	if w.evicted || l.void {
		return
	}
	if w.evicted = true; e != nil {
		since = e.enteredAt
	}
	l.total.count("evictions")
	if !l.struck(w, since) {
		l.violate("blame", "%v was never struck, but is evicted: %s", w, why)
	}
	w.strike(forever)
	if e == nil || !strings.Contains(why, "evicted by") && !strings.Contains(why, " waiting in ") || w.seatedIn != e.number {
		return
	}
	if slices.ContainsFunc(l.epochs, func(later *epochRecord) bool { return later.number > e.number && later.has(w) }) {
		return // it is evicted from an epoch that it never heard of
	}
	if e.evicted != nil && l.rootsStarted == 1 {
		l.violate("eviction", "both %v and %v are evicted from %v", e.evicted, w, e)
	}
	e.evicted = w
}
