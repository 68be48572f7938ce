package sim

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	maxFaults = 4
	// A blip is an outage too short to excuse any blame, even maxFaults in a row.
	blip    = failureTimeout / 10
	forever = time.Duration(math.MaxInt64 / 2)
)

type faultKind string

const (
	crash     faultKind = "crash"
	powerLoss faultKind = "power loss" // a crash that sends no FIN
	stop      faultKind = "stop an actor"
	pause     faultKind = "pause" // of its sockets; its timers run on
	freeze    faultKind = "freeze"
	freezeAll faultKind = "freeze the job"
	starve    faultKind = "starve readers"
	slowLog   faultKind = "stall a log"
	supplant  faultKind = "pause and replace"
	isolate   faultKind = "isolate"
	partition faultKind = "partition"
	cut       faultKind = "cut a link"
	cutOneWay faultKind = "cut one way"
	reset     faultKind = "reset"
	slow      faultKind = "slow network"
	rootLoss  faultKind = "root loss"
)

type fault struct {
	kind     faultKind
	overlaps bool // with the one before, or with the recovery from it
	writes   int  // how far into the traffic it strikes
	lasts    time.Duration
	dice     dice
}

func newFault(d dice, p *plan) fault {
	f := fault{
		kind: pick(d, crash, crash, crash, powerLoss, stop, stop, stop, pause, supplant, isolate, partition,
			cut, cutOneWay, reset, reset, slow, rootLoss, rootLoss, freeze, freeze, freezeAll, starve, slowLog),
		overlaps: d.oneIn(2),
		writes:   pick(d, d.scale(30*p.size), 1+d.IntN(30*p.size)),
		lasts:    pick(d, d.upTo(blip), time.Duration(d.Int64N(int64(2*failureTimeout))), 7*failureTimeout/10, 3*failureTimeout/2),
		dice:     d.fork(),
	}
	if f.kind == supplant {
		f.lasts += 2 * failureTimeout
	}
	return f
}

// outage is a time in which some traffic did not flow as usual.
type outage struct {
	kind        faultKind
	from, until time.Duration
	// Links between a machine of side and one of others were broken.
	side, others []*machine
	paused       *process
	// oneSided says that only side may be blamed: it can tell that the fault is its own.
	oneSided bool
}

// injectFaults returns when the last fault has healed. Each fault starts a
// round of the program, so that it has traffic to strike.
func (j *job) injectFaults() {
	var healing sync.WaitGroup
	for i, f := range j.faults {
		if !f.overlaps && i > 0 {
			healing.Wait()
			j.await(2*failureTimeout, j.idle)
		}
		j.startRound(i + 1)
		if f.kind == crash {
			j.crashAtWrite(f)
			continue
		}
		select {
		case <-j.net.AfterWrites(f.writes):
		case <-time.After(failureTimeout / 2):
		}
		if heal := j.inject(f); heal != nil {
			healing.Go(func() {
				time.Sleep(f.lasts)
				heal()
			})
		}
	}
	healing.Wait()
}

func (j *job) crashAtWrite(f fault) {
	victim := j.processOn(pick(f.dice, j.machines...))
	victim.CrashAtWrite(f.writes / len(j.machines))
	select {
	case <-victim.Crashed():
	case <-time.After(failureTimeout / 2):
		victim.Crash()
	}
	j.total.count("faults: crash")
}

// inject starts a fault, and returns what ends it, if anything does.
func (j *job) inject(f fault) (heal func()) {
	if f.kind != stop { // which may find no actor
		j.total.count("faults: " + string(f.kind))
	}
	all := append([]*machine(nil), j.machines...)
	if !j.hostedRoot {
		all = append(all, j.rootMachine)
	}
	f.dice.Shuffle(len(all), func(a, b int) { all[a], all[b] = all[b], all[a] })
	o := &outage{kind: f.kind, from: now(), until: forever, side: all[:1], others: all[1:]}
	var undo []func()
	switch victim := all[0]; f.kind {
	case stop:
		if j.useRun { // which keeps its actor to itself
			j.interrupt(f.dice)
		} else {
			j.stopActor(f.dice)
		}
		return nil
	case reset:
		j.resetLink(f.dice.oneIn(3))
		return nil
	case rootLoss:
		return j.loseRoot(f.dice.oneIn(2))
	case slowLog:
		return j.stallLog(victim)
	case freeze:
		o.paused, o.oneSided = j.processOn(victim), true
		undo = append(undo, o.paused.freeze())
	case freezeAll:
		o.side, o.others = nil, nil
		undo = j.freezeJob(f.dice, all)
	case starve:
		o.others = nil
		undo = append(undo, j.processOn(victim).starved.hold())
	case slow:
		o.side, o.others = nil, nil
		j.net.SetDelay(20 * time.Millisecond)
		undo = append(undo, func() { j.net.SetDelay(j.plan.net.Delay) })
	case isolate:
		undo = append(undo, j.net.Isolate(victim.addr))
	case powerLoss:
		undo = append(undo, j.net.Isolate(victim.addr))
		if len(victim.ranks) > 0 {
			j.processOn(victim).Crash()
		} else {
			undo = append(undo, j.loseRoot(true))
		}
	case pause, supplant:
		o.paused = j.processOn(victim)
		undo = append(undo, o.paused.Pause())
		if f.kind == supplant && victim != j.rootMachine { // whose port is taken
			undo = append(undo, j.supplantAfter(f.dice.upTo(f.lasts), victim))
		}
	default:
		if f.kind == partition {
			half := (len(all) + 1) / 2
			o.side, o.others = all[:half], all[half:]
		} else {
			o.others = all[1:min(2, len(all))]
		}
		for _, a := range o.side {
			for _, b := range o.others {
				undo = append(undo, j.net.Cut(a.addr, b.addr))
				if f.kind != cutOneWay {
					undo = append(undo, j.net.Cut(b.addr, a.addr))
				}
			}
		}
	}
	end := j.record(o, fmt.Sprintf("%s: %v from %v", f.kind, o.side, o.others))
	return func() {
		end()
		for _, step := range undo {
			step()
		}
	}
}

// record notes an outage, and returns what notes its end.
func (j *job) record(o *outage, text string) (end func()) {
	j.note("fault", "%s", text)
	j.locked(func() { j.outages = append(j.outages, o) })
	return func() {
		j.note("fault", "over: %s", text)
		j.locked(func() { o.until = now() })
	}
}

// stopActor stops one rank, and leaves its process and endpoint running.
func (j *job) stopActor(d dice) {
	var victim *life
	j.locked(func() {
		lives := slices.DeleteFunc(slices.Clone(j.lives), func(l *life) bool { return !l.alive() || l.actor == nil })
		if len(lives) > 0 {
			victim = pick(d, lives...)
			victim.stopped.Store(true)
			victim.killedAt = now()
			j.endLife(victim, false)
		}
	})
	if victim != nil {
		j.total.count("faults: " + string(stop))
		j.note("fault", "the actor of %s is stopped", victim.name)
		victim.process.system.Root.Stop(victim.actor)
	}
}

func (j *job) resetLink(halfOpen bool) {
	a, b, ok := j.net.Reset(halfOpen)
	if !ok {
		return
	}
	o := &outage{kind: rootLoss, from: now(), until: now()}
	if halfOpen {
		o.until += failureTimeout / 4 // until a heartbeat finds out
	}
	if a.Port() != rootPort && b.Port() != rootPort {
		o.kind, o.side, o.others = reset, j.machinesAt(a.Addr()), j.machinesAt(b.Addr())
	}
	j.record(o, fmt.Sprintf("reset: %v to %v, half open: %t", a, b, halfOpen))
}

func (j *job) machinesAt(addr netip.Addr) []*machine {
	for _, m := range j.machines {
		if m.addr == addr {
			return []*machine{m}
		}
	}
	return nil
}

// loseRoot crashes or closes the root, and returns what restarts it. A hosted
// root crashes with rank 0, and comes back with it.
func (j *job) loseRoot(crashes bool) (restart func()) {
	if j.hostedRoot {
		j.processOn(j.rootMachine).Crash()
		return nil
	}
	if j.rootDown.Swap(true) {
		return func() {}
	}
	end := j.record(&outage{kind: rootLoss, from: now(), until: forever}, "the root is down")
	if crashes {
		j.processOn(j.rootMachine).Crash()
	}
	j.closeRoot()
	return func() {
		j.startRoot()
		end()
		j.rootDown.Store(false)
	}
}

// supplantAfter starts a second process on a machine, as a scheduler does that
// has given up on the first. It returns what waits for that.
func (j *job) supplantAfter(wait time.Duration, m *machine) (done func()) {
	var starting sync.WaitGroup
	starting.Go(func() {
		time.Sleep(wait)
		j.note("fault", "a rival process starts on %v", m)
		j.locked(func() {
			j.rivalry = true
			j.startProcess(m)
			for _, rank := range m.ranks {
				j.startLife(m, rank)
			}
		})
	})
	return starting.Wait
}
