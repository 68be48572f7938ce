package sim

import (
	"slices"

	"github.com/muster/muster"
)

// These say what a new root cannot know of the job so far. They need the fleet's lock.

func (l *ledger) beginAgain(e *epochRecord) {
	l.total.count("jobs that a root with no news of them began again")
	l.void = slices.ContainsFunc(l.living(), func(w *worker) bool { return w.epoch != nil && !e.has(w) })
	l.latest, l.epochs, l.beganAgain = nil, []*epochRecord{e}, true
}

// startsAfresh reports whether a root may have formed an epoch in ignorance of the last,
// as rule 23 allows: none of its members has been in one, and all the others are out of reach.
// A full set of claims by number may also have members that the last one had left out.
func (l *ledger) startsAfresh(e, last *epochRecord) bool {
	knowsFrom := func(number uint64) bool {
		return slices.ContainsFunc(l.epochs, func(old *epochRecord) bool {
			return old != e && old.number >= number && old.completedAt != forever && slices.ContainsFunc(e.workers, old.has)
		})
	}
	switch {
	case l.rootsStarted == 1 || l.mustFinish:
		return false
	case l.fullByNumber(e):
		return !knowsFrom(0) || e.number <= last.number && !knowsFrom(e.number)
	}
	return !knowsFrom(0) && !slices.ContainsFunc(last.workers, func(w *worker) bool { return !l.struck(w, last.enteredAt) })
}

// fullByNumber allows for a target, which leaves some of the claims waiting.
func (l *ledger) fullByNumber(e *epochRecord) bool {
	claimed := map[int]bool{}
	for _, w := range l.workers {
		if e.has(w) || l.targetedUntil != 0 && w.alive() && w.epoch == nil && l.wants[w.slot] != muster.AnyRank {
			claimed[l.wants[w.slot]] = true
		}
	}
	return len(claimed) == l.size && !claimed[muster.AnyRank]
}

// forgotten reports whether nobody could tell the root of the next epoch who was in the last.
func (l *ledger) forgotten(last, next *epochRecord) bool {
	return next.roots > last.roots && !slices.ContainsFunc(last.workers, (*worker).alive)
}
