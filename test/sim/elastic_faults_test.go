package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/rootctl"
)

// elasticFault strikes under the fleet's lock, and reports whether the job was one that
// it can strike. It picks from the living, of whom there is at least one.
type elasticFault struct {
	name   string
	strike func(f *fleet, living []*worker) bool
}

var elasticFaults = []elasticFault{
	{"crashes", (*fleet).crashSome},
	{"crashes", (*fleet).crashSome},
	{"a lost machine", (*fleet).loseMachine},
	{"a hang", (*fleet).hang},
	{"a hang", (*fleet).hang},
	{"an eviction", (*fleet).evict},
	{"a pause", (*fleet).pause},
	{"a pause in a call", (*fleet).pauseInCall},
	{"an interruption", (*fleet).terminate},
	{"an arrival", (*fleet).arrive},
	{"a partition", (*fleet).partition},
	{"a partition", (*fleet).partition},
	{"a root's crash", (*fleet).crashRoot},
	{"a root's crash in a forming", (*fleet).crashFormingRoot},
	{"a root's pause", (*fleet).pauseRoot},
	{"a new target", (*fleet).retarget},
	{"planned departures", (*fleet).planDepartures},
	{"a fresh start", (*fleet).startOver},
}

// injectFaults returns once all are over.
func (f *fleet) injectFaults() {
	d := newDice(f.seed, 16)
	if !d.oneIn(8) {
		f.await(patience, func() bool { return f.ledger.latest != nil })
	}
	for _, fault := range f.faults {
		select {
		case <-f.net.AfterWrites(pick(d, d.scale(100), 1e6)):
		case <-time.After(time.Duration(d.Int64N(int64(3 * failureTimeout)))):
		}
		f.locked(func() {
			if living := f.living(); len(living) > 0 && f.ctx.Err() == nil && fault.strike(f, living) {
				f.total.count("faults: " + fault.name)
			}
		})
	}
	f.await(patience, func() bool { return f.ledger.faultsEnd < now() })
	f.locked(func() {
		for _, w := range f.workers {
			clear(w.orders)
		}
		for _, r := range f.roots {
			r.diesForming = 0
		}
	})
}

// lasting has a fault end after a while, and returns how long that is. Undo also runs if
// the job ends first.
func (f *fleet) lasting(what string, undo func()) time.Duration {
	length := pick(f.dice, f.dice.upTo(failureTimeout), failureTimeout+time.Duration(f.dice.Int64N(int64(4*failureTimeout))))
	f.note("fault", "for %v: %s", length, what)
	f.ledger.faultsEnd = max(f.ledger.faultsEnd, now()+length)
	f.running++
	go func() {
		nap(f.ctx, length)
		f.note("fault", "over: %s", what)
		f.locked(func() {
			f.running--
			undo()
		})
	}()
	return length
}

func (f *fleet) crashSome(living []*worker) bool {
	for range pick(f.dice, 1, 1, 2, 3) {
		pick(f.dice, living...).kill()
	}
	return true
}

// loseMachine leaves no socket closed, and has another machine take the lost one's slots.
func (f *fleet) loseMachine(living []*worker) bool {
	lost := pick(f.dice, living...).machine
	f.note("fault", "%v is lost", lost)
	f.net.Isolate(lost.addr)
	f.hosts[slices.Index(f.hosts, lost)] = f.newMachine()
	for _, w := range living {
		if w.machine == lost {
			w.kill()
		}
	}
	return true
}

func (f *fleet) hang(living []*worker) bool {
	w, at := pick(f.dice, living...), pick(f.dice, beforeSend, beforeCollective, beforeRejoin)
	w.orders[at] = func(g *muster.Group) {
		over, began := make(chan struct{}), now()
		f.locked(func() {
			if length := f.lasting(w.String()+" hangs", func() { close(over) }); f.stuckTimeout > 0 && length > f.stuckTimeout/2 {
				w.strike(length)
			}
		})
		select {
		case <-over:
			w.judge(func(l *ledger) { l.checkHang(w, g, began) })
		case <-w.ctx.Done():
		}
	}
	f.ledger.faultsEnd = max(f.ledger.faultsEnd, now()+2*failureTimeout)
	if other := pick(f.dice, living...); at == beforeRejoin && other != w {
		other.kill()
	}
	return true
}

// evict has a member evict another, which may do the same in return.
func (f *fleet) evict(living []*worker) bool {
	a, b := pick(f.dice, living...), pick(f.dice, living...)
	order := func(by, victim *worker) {
		by.orders[beforeSend] = func(g *muster.Group) {
			rank := -1
			by.judge(func(*ledger) {
				if rank = slices.Index(by.epoch.workers, victim); rank >= 0 {
					f.note("fault", "%v evicts %v", by, victim)
					victim.strike(0)
				}
			})
			if rank < 0 {
				return
			}
			if err := g.Evict(g.Member(rank), errors.New("it is unwell")); err != nil && g.Err() == nil && by.ctx.Err() == nil {
				f.violate("errors", "%v cannot evict %v: %v", by, victim, err)
			}
		}
	}
	if order(a, b); !f.dice.oneIn(3) {
		order(b, a)
	}
	f.ledger.faultsEnd = max(f.ledger.faultsEnd, now()+2*stepTime)
	return true
}

func (f *fleet) pause(living []*worker) bool {
	w := pick(f.dice, living...)
	length := f.lasting(w.String()+" is paused", w.freeze())
	// A short pause excuses no blame.
	if w.thawedAt = max(w.thawedAt, now()+length); length > blip/2 {
		w.strike(length)
	}
	return true
}

// pauseInCall has a worker wake to find that it has waited for very long.
func (f *fleet) pauseInCall(living []*worker) bool {
	w := pick(f.dice, living...)
	w.orders[beforeCollective] = func(*muster.Group) {
		f.locked(func() { f.after(time.Nanosecond, func() { f.pause([]*worker{w}) }) })
	}
	f.ledger.faultsEnd = max(f.ledger.faultsEnd, now()+2*stepTime)
	return true
}

// terminate ends the context of a worker's Run, as SIGTERM does.
func (f *fleet) terminate(living []*worker) bool {
	if f.runs > 0 {
		w := pick(f.dice, living...)
		f.note("fault", "the context of %v ends", w)
		w.strike(forever)
		w.interrupt()
	}
	return f.runs > 0
}

func (f *fleet) arrive([]*worker) bool {
	for slot := range f.wants {
		f.fill(slot)
	}
	return true
}

// partition cuts some hosts off from the others and the root. They may find a second root
// under the same name.
func (f *fleet) partition([]*worker) bool {
	if f.astray != nil {
		return false
	}
	far := slices.DeleteFunc(slices.Clone(f.hosts), func(*machine) bool { return f.dice.oneIn(2) })
	var second *machine
	if !f.hostedRoot && !f.dice.oneIn(3) {
		second = f.newMachine()
	}
	f.lasting(fmt.Sprintf("a partition cuts off %v, with a second root on %v", far, second), f.split(far, second))
	return true
}

// split returns what ends the partition, and leaves one root. The network may heal before
// that, while the name still leads to two.
func (f *fleet) split(far []*machine, second *machine) (end func()) {
	f.astray, f.ledger.splitUntil = map[*machine]*machine{}, forever
	if second != nil {
		far = append(slices.Clone(far), second)
		for _, m := range far {
			f.astray[m] = second
		}
		f.startRoot(second)
	}
	record := &partitionRecord{far, forever}
	f.ledger.partitions = append(f.ledger.partitions, record)
	var heals []func()
	for _, m := range f.machines {
		for _, other := range far {
			if !slices.Contains(far, m) {
				heals = append(heals, f.net.Cut(m.addr, other.addr), f.net.Cut(other.addr, m.addr))
			}
		}
	}
	heal := func() {
		for _, heal := range heals {
			heal()
		}
	}
	if f.dice.oneIn(3) {
		f.after(2*failureTimeout, heal)
	}
	return func() {
		heal()
		record.until = now()
		if f.astray, f.ledger.splitUntil = nil, now(); second != nil {
			f.keepOneRoot(second)
		}
	}
}

func (f *fleet) keepOneRoot(second *machine) {
	if r := f.rootOn(second); r != nil && f.dice.oneIn(3) {
		f.note("fault", "the root's name moves to %v", second)
		f.named, second = second, f.named
		if f.supervised { // a supervisor starts a root of its own
			r.Crash()
		}
	}
	if r := f.rootOn(second); r != nil {
		r.Crash()
	}
}

// crashRoot may lose its machine too, and then the name moves.
func (f *fleet) crashRoot([]*worker) bool {
	r := f.rootOn(f.named)
	if r == nil {
		return false
	}
	if f.dice.oneIn(3) && f.astray == nil {
		f.moveRoot(f.dice.upTo(failureTimeout))
	}
	r.Crash()
	return true
}

func (f *fleet) moveRoot(delay time.Duration) {
	f.net.Isolate(f.named.addr)
	f.rootOn(f.named).Crash()
	f.named = f.newMachine()
	f.after(delay, func() { f.startRoot(f.named) })
}

func (f *fleet) crashFormingRoot(living []*worker) bool {
	r := f.rootOn(f.named)
	if r == nil {
		return false
	}
	r.diesForming = 1 + f.dice.IntN(f.size+1)
	f.ledger.faultsEnd = max(f.ledger.faultsEnd, now()+2*failureTimeout)
	if f.dice.oneIn(2) {
		return f.arrive(living)
	}
	return f.crashSome(living)
}

func (f *fleet) pauseRoot([]*worker) bool {
	r := f.rootOn(f.named)
	if r != nil {
		f.lasting("the root is paused", r.freeze())
	}
	return r != nil
}

func (f *fleet) retarget([]*worker) bool {
	if f.supervised {
		f.overseer.target, f.ledger.targetedUntil = f.minSize+f.dice.IntN(f.size-f.minSize+1), forever
		f.note("fault", "the target is %d", f.overseer.target)
		f.overseer.sendPlan()
	}
	return f.supervised
}

func (f *fleet) planDepartures(living []*worker) bool {
	if !f.supervised {
		return false
	}
	for _, w := range living {
		if f.dice.oneIn(2) {
			w.leaving = true
			f.note("fault", "%v is to leave", w)
		}
	}
	f.overseer.sendPlan()
	return true
}

func (f *fleet) startOver(living []*worker) bool {
	if !f.supervised {
		return false
	}
	f.note("fault", "the job starts over")
	for _, w := range living {
		w.kill()
	}
	f.overseer.tell(rootctl.StartOver{})
	return true
}
