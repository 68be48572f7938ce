package sim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster"
)

// aftermath is how long a fault may take to show, once it is over.
const aftermath = 2 * failureTimeout

// ledger judges an elastic job by what its workers see. It needs the fleet's lock.
type ledger struct {
	*fleet
	epochs []*epochRecord
	// latest is the last epoch to have completed its first collective.
	latest     *epochRecord
	finishes   int
	state      savedState
	partitions []*partitionRecord
	// void is set once the job has met what the rules make no promise about.
	void bool
	// beganAgain is set once a root has formed an epoch in ignorance of the last.
	beganAgain bool
	mustFinish bool // whatever rule 23 seems to say

	faultsEnd, splitUntil, targetedUntil time.Duration
	calmFrom                             time.Duration // 0 until the faults have stopped
}

// epochRecord is an epoch that a worker has entered. Two may have one number.
type epochRecord struct {
	serial  int64
	number  uint64
	members []muster.Member
	workers []*worker
	groups  map[*worker]*muster.Group
	run     int

	enteredAt, completedAt, endedAt time.Duration
	roots                           int // how many had been started by then
	// latestAt has, for each step, the job's latest epoch when its collective began.
	latestAt map[int]*epochRecord
	resized  map[int]bool // by step
	evicted  *worker
	// restored and caughtUp are what the first rank to finish those calls got.
	restored, caughtUp *mark
	finished           bool
}

func (e *epochRecord) String() string {
	return fmt.Sprintf("epoch %d of %v", e.number, e.workers)
}

func (e *epochRecord) has(w *worker) bool { return slices.Contains(e.workers, w) }

func (e *epochRecord) healthy() bool {
	return !slices.ContainsFunc(e.workers, func(w *worker) bool { return !w.alive() || e.groups[w] == nil || e.groups[w].Err() != nil })
}

// struck reports whether a fault may have cost a worker its place since a time.
func (l *ledger) struck(w *worker, since time.Duration) bool {
	return w.struckUntil >= since-aftermath || l.splitUntil > 0 && l.splitUntil >= since-aftermath
}

func (l *ledger) anyStruck(e *epochRecord, since time.Duration, but *worker) bool {
	return slices.ContainsFunc(e.workers, func(w *worker) bool { return w != but && l.struck(w, since) })
}

func (l *ledger) record(w *worker, g *muster.Group) *epochRecord {
	e := &epochRecord{
		serial: int64(len(l.epochs)), number: g.Epoch(), run: w.run, enteredAt: now(), completedAt: forever, roots: l.rootsStarted,
		groups: map[*worker]*muster.Group{}, latestAt: map[int]*epochRecord{}, resized: map[int]bool{},
	}
	for rank := range g.Size() {
		m := g.Member(rank)
		e.members, e.workers = append(e.members, m), append(e.workers, l.workers[netip.MustParseAddrPort(m.Addr).Port()-firstWorkerPort])
	}
	for _, known := range slices.Backward(l.epochs) {
		if known.number == e.number && slices.Equal(known.members, e.members) && known.groups[w] == nil {
			return known
		}
	}
	if l.epochs = append(l.epochs, e); len(l.epochs) == maxFormings {
		l.violate("recovery", "the group has formed %d times", maxFormings)
		l.cancel()
	}
	if l.latest != nil && e.number <= l.latest.number && l.startsAfresh(e, l.latest) {
		l.beginAgain(e)
	}
	l.note("job", "%v: %v", e, e.members)
	return e
}

func (l *ledger) enter(w *worker, g *muster.Group) {
	e, before := l.record(w, g), w.epoch
	me := e.members[g.Rank()]
	switch wants := l.wants[w.slot]; {
	case g.Size() < l.minSize || g.Size() > l.size:
		l.violate("epochs", "%v has not %d to %d members", e, l.minSize, l.size)
	case e.workers[g.Rank()] != w, wants != muster.AnyRank && wants != me.Rank, g.RankOf(me.Rank) != g.Rank():
		l.violate("epochs", "%v, which wants seat %d, is rank %d of %v", w, wants, g.Rank(), e.members)
	case !slices.IsSortedFunc(e.members, func(a, b muster.Member) int { return a.Rank - b.Rank }):
		l.violate("epochs", "the seats of %v are out of order", e.members)
	case e.run != w.run:
		l.violate("success", "%v mixes two Runs", e)
	case before != nil && before.number >= e.number && me.Since != e.number:
		l.violate("epochs", "%v goes from %v to %v", w, before, e)
	}
	l.checkSince(w, e, me)
	e.groups[w], w.epoch, w.since = g, e, me.Since
	if e.number >= w.seatedIn {
		w.seat, w.seatedIn = me.Rank, e.number
	}
}

func (l *ledger) checkSince(w *worker, e *epochRecord, me muster.Member) {
	before, latest := w.epoch, l.latest
	switch {
	case me.Since == 0 || me.Since > e.number:
		l.violate("since", "%v is in %v since %d", w, e, me.Since)
	case latest != nil && latest.number < e.number && !latest.has(w) && me.Since <= latest.number && !l.forgotten(latest, e):
		l.violate("since", "%v was not in %v, but is in %v since %d", w, latest, e, me.Since)
	case before == nil || before.run != e.run:
	case me.Since == w.since && before.members[slices.Index(before.workers, w)].Rank != me.Rank:
		l.violate("since", "%v has moved to seat %d, but is no newcomer", w, me.Rank)
	case me.Since != w.since && before.completedAt != forever && !l.struck(w, before.enteredAt):
		l.violate("since", "%v has survived %v, but its Since goes from %d to %d", w, before, w.since, me.Since)
	}
}

// beginCollective returns what tells the worker's epoch from every other.
func (l *ledger) beginCollective(w *worker, step int) int64 {
	if _, begun := w.epoch.latestAt[step]; !begun {
		w.epoch.latestAt[step] = l.latest
	}
	return w.epoch.serial
}

func (l *ledger) completeCollective(w *worker, step int, all [][]int64) {
	e := w.epoch
	if !slices.EqualFunc(all, e.workers, func(said []int64, member *worker) bool {
		return said[0] == int64(member.index) && (said[1] == e.serial || !member.alive() || member.ctx.Err() != nil)
	}) {
		l.violate("collectives", "%v gathers %v in %v, whose serial is %d", w, all, e, e.serial)
	}
	if e.completedAt == forever {
		e.completedAt = now()
		l.succeed(e)
	}
	if later := e.latestAt[step]; !l.void && later != nil && later.number > e.number && later.completedAt > e.completedAt {
		l.violate("one job", "%v goes on after %v has begun to", e, later)
	}
}

// succeed takes in that an epoch has completed its first collective.
func (l *ledger) succeed(e *epochRecord) {
	l.total.count("epochs at work")
	last := l.latest
	if last != nil && l.startsAfresh(e, last) {
		l.beginAgain(e)
		last = nil
	}
	for _, other := range l.epochs {
		if other != e && other.number == e.number && other.completedAt != forever {
			l.violate("one job", "both %v and %v complete a collective", other, e)
		}
	}
	if last != nil && last.number > e.number {
		if e.latestAt[0] == last {
			l.violate("one job", "%v begins after %v", e, last)
		}
		return
	}
	if l.latest = e; last == nil || last.run != e.run {
		return
	}
	unheard := l.fullByNumber(e) && e.roots > last.roots // a new root may not have heard of them yet
	for _, w := range last.workers {
		if !e.has(w) && unheard {
			w.strike(0)
		}
		if !e.has(w) && !l.struck(w, last.enteredAt) && !w.leaving && l.targetedUntil == 0 {
			l.violate("left out", "%v is alive and was in %v, but is not in %v", w, last, e)
		}
	}
	if len(e.workers) < len(last.workers) {
		l.total.count("epochs that have shrunk")
	} else if len(e.workers) > len(last.workers) {
		l.total.count("epochs that have grown")
	}
	l.checkVacancyWait(e, last)
}

// checkVacancyWait holds an epoch that is short after a loss to the wait for its seats.
func (l *ledger) checkVacancyWait(e, last *epochRecord) {
	if len(e.workers) == l.size || l.targetedUntil != 0 || e.number != last.number+1 || l.rootsStarted > 1 || !slices.ContainsFunc(last.workers, e.has) ||
		slices.Contains(slices.Collect(maps.Values(last.resized)), true) {
		return
	}
	if waited := e.enteredAt - last.endedAt; waited < l.vacancyTimeout {
		l.violate("vacancy", "%v forms %v after %v has ended", e, waited, last)
	}
}

func (l *ledger) checkVote(w *worker, step int, err error) {
	e, resizing := w.epoch, errors.Is(err, muster.ErrResizing)
	if err != nil && !resizing {
		return
	}
	if earlier, known := e.resized[step]; known && earlier != resizing {
		l.violate("resize", "AllowResize #%d of %v gives some ranks nil, and others ErrResizing", step, e)
	}
	e.resized[step] = resizing
	outsider := slices.ContainsFunc(l.workers, func(w *worker) bool { return !e.has(w) && w.endedAt > now()-2*aftermath })
	planned := l.targetedUntil != 0 || slices.ContainsFunc(e.workers, func(w *worker) bool { return w.leaving })
	if resizing && !planned && (!outsider || len(e.workers) == l.size) {
		l.violate("resize", "%v resizes, though nobody waits to join or leave: %v", e, err)
	}
}

// checkDepartures takes the members that one forming has released.
func (l *ledger) checkDepartures(released []*worker) {
	if len(released) == 0 {
		return
	}
	l.total.count("departures")
	elsewhere := func(w *worker) bool { return w.machine != released[0].machine }
	if e := released[0].epoch; slices.ContainsFunc(released, elsewhere) || len(released) > 1 && !slices.ContainsFunc(e.workers, elsewhere) {
		l.violate("departures", "%v leave %v together", released, e)
	}
}

func (l *ledger) finished(w *worker) {
	if w.run++; !w.epoch.finished {
		w.epoch.finished = true
		if l.finishes++; l.finishes != w.run {
			l.violate("success", "Run %d finishes a second time, in %v", w.run, w.epoch)
		}
	}
}

func (l *ledger) checkExit(w *worker, err error) {
	switch text := fmt.Sprint(err); {
	case l.void, err == nil:
	case errors.Is(err, muster.ErrPeerClosed) && l.finishing:
	case strings.Contains(text, "leaves the job as planned"):
		if !w.leaving && l.targetedUntil == 0 {
			l.violate("departures", "%v is released, though no plan asks for that", w)
		}
	case errors.Is(err, muster.ErrEvicted):
		l.evicted(w, text)
	case strings.Contains(text, "giving up") && l.anyStruck(w.epoch, w.epoch.enteredAt, nil):
		l.void = true // it has closed, which ends the job
	default:
		l.violate("errors", "%v ends with %v", w, err)
	}
}

// unrest says why the job is not at rest in an epoch that has all whom it should have.
func (l *ledger) unrest() string {
	e := l.latest
	switch {
	case e == nil || !e.healthy():
		return "no epoch is healthy"
	case now() < max(e.completedAt, l.calmFrom, l.faultsEnd)+aftermath || l.anyStruck(e, now()+failureTimeout, nil) || len(l.living()) < len(l.wants):
		return "no epoch lasts"
	case !l.allowsResize:
		return ""
	}
	target, staying := cmp.Or(l.overseer.target, l.size), 0
	for _, w := range l.living() {
		switch seatTaken := slices.ContainsFunc(e.members, func(m muster.Member) bool { return m.Rank == l.wants[w.slot] }); {
		case !e.has(w) && !seatTaken && len(e.workers) < target:
			return fmt.Sprintf("%v is not let into %v", w, e)
		case e.has(w) && !w.leaving:
			staying++
		}
	}
	if len(e.workers) > target && staying == len(e.workers) || staying < len(e.workers) && staying >= l.minSize {
		return fmt.Sprintf("%v does not shrink as planned", e)
	}
	return ""
}

// mayWait reports whether rule 23 may keep the job from forming, with every slot filled.
func (l *ledger) mayWait() bool {
	if l.mustFinish || l.latest != nil && l.latest.healthy() || l.supervised && (l.knowsLiving || l.rootsStarted == 1) || !slices.Contains(l.wants[:l.size], muster.AnyRank) && len(l.wants) == l.size {
		return false
	}
	if l.beganAgain { // the first root may be back, and miss all of its members
		return true
	}
	// The last epoch is one that a worker has entered, or any later that none has.
	for _, e := range slices.Backward(l.epochs) {
		survivors := slices.DeleteFunc(slices.Clone(e.workers), func(w *worker) bool { return !w.alive() })
		if len(survivors) < len(e.workers) && (l.rootsStarted > 1 || e.completedAt == forever || len(survivors) == 0) {
			return true
		}
		if e == l.latest {
			return false
		}
	}
	return slices.ContainsFunc(l.workers, func(w *worker) bool { return !w.alive() })
}
