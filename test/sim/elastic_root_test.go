package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/messages"
)

// All in this file needs the fleet's lock, but for what takes it.

// rootSide is where the roots of a job are.
type rootSide struct {
	roots []*rootProcess
	// The root's name leads to named, but for the machines in astray.
	named  *machine
	astray map[*machine]*machine
	// rootsStarted counts hosted roots too.
	rootsStarted int
}

type rootProcess struct {
	*process
	pid *actor.PID
	// diesForming has it crash at that write, from 1, of the news of its next epoch.
	diesForming int
}

func (s *rootSide) rootFor(m *machine) *machine {
	if other := s.astray[m]; other != nil {
		return other
	}
	return s.named
}

// rootOn returns nil if no root runs there by itself.
func (s *rootSide) rootOn(m *machine) *rootProcess {
	if i := slices.IndexFunc(s.roots, func(r *rootProcess) bool { return r.machine == m && !r.dead() }); i >= 0 {
		return s.roots[i]
	}
	return nil
}

// startRoot starts one that is restarted for as long as the name leads to it.
func (f *fleet) startRoot(m *machine) {
	if f.rootOn(m) != nil {
		return
	}
	r, name := &rootProcess{}, fmt.Sprint("root", f.rootsStarted)
	if r.process = f.newProcess(m, func(event any) { f.locked(func() { f.hearRoot(r, event) }) }); r.process == nil {
		return
	}
	f.note("job", "%s starts on %v", name, m)
	cfg := root.Config{ID: f.id, Logger: r.logger(f.trace, name), Net: muster.NetSettings{Transport: resolver{r.process, f, 0}}}
	if f.supervised && f.knowsEpoch && m == f.named {
		cfg.LastEpoch = f.overseer.lastEpoch
	}
	r.pid = r.system.Root.Spawn(root.Props(cfg))
	f.roots, f.rootsStarted = append(f.roots, r), f.rootsStarted+1
	if m == f.named {
		f.overseer.adopt(r)
	}
	f.running++
	go func() {
		select {
		case <-r.Crashed():
			f.note("fault", "%s crashes", name)
		case <-f.ctx.Done():
		}
		r.system.Root.Stop(r.pid)
		f.locked(func() {
			f.running--
			if m == f.named {
				f.after(f.dice.upTo(2*failureTimeout), func() { f.startRoot(f.named) })
			}
		})
	}()
}

func (f *fleet) hearRoot(r *rootProcess, event any) {
	if _, formed := event.(messages.Formed); formed && r.diesForming > 0 {
		r.CrashAtWrite(r.diesForming)
		r.diesForming = 0
	}
	if r == f.overseer.root && !r.dead() {
		f.overseer.hear(event)
	}
}

// overseer is a model of a supervisor. It has no root unless the job is supervised.
type overseer struct {
	*fleet
	root      *rootProcess
	lastEpoch uint64
	target    int
	dead      []rootctl.Dead
	released  []*worker // since the last epoch formed
}

func (o *overseer) tell(message any) {
	if o.root != nil && !o.root.dead() {
		o.root.system.Root.Send(o.root.pid, message)
	}
}

func (o *overseer) adopt(r *rootProcess) {
	if !o.supervised {
		return
	}
	o.root, o.released = r, nil
	o.tell(rootctl.Supervised{})
	o.sendPlan()
	for _, dead := range o.dead {
		o.tellDead(dead)
	}
}

// tellDead names no epoch to a root that may use its number again, for want of LastEpoch.
func (o *overseer) tellDead(dead rootctl.Dead) {
	if !o.knowsEpoch && o.rootsStarted > 1 {
		dead.Epoch = 0
	}
	o.tell(dead)
}

func (o *overseer) sendPlan() {
	plan := rootctl.Plan{Target: o.target, Complete: o.knowsLiving}
	for _, w := range o.workers {
		if !w.reportedDead {
			plan.Living = append(plan.Living, w.start.Number())
		}
		if w.leaving && !w.reportedDead {
			plan.Leaving = append(plan.Leaving, w.start.Number())
		}
	}
	o.tell(plan)
}

func (o *overseer) reportDead(w *worker) {
	w.reportedDead = true
	dead := rootctl.Dead{Start: w.start.Number(), Seat: w.seat, Epoch: w.seatedIn}
	o.dead = append(o.dead, dead)
	o.tellDead(dead)
	o.sendPlan()
}

func (o *overseer) workerOf(h rootctl.Holder) *worker {
	return o.workers[slices.IndexFunc(o.workers, func(w *worker) bool { return w.start.Number() == h.Start })]
}

func (o *overseer) hear(event any) {
	switch e := event.(type) {
	case rootctl.Seated:
		o.lastEpoch = max(o.lastEpoch, e.Epoch)
		for _, h := range e.Members {
			w := o.workerOf(h)
			w.seat, w.seatedIn = h.Rank, e.Epoch
		}
		o.ledger.checkDepartures(o.released)
		o.released = nil
	case rootctl.Released:
		w := o.workerOf(e.Holder)
		if !w.leaving && o.ledger.targetedUntil < now()-aftermath {
			o.violate("departures", "%v is released, though no plan asks for that", w)
		}
		o.after(2*failureTimeout, w.kill) // a new root would not know that it was released
		if w.strike(forever); e.Rank != muster.AnyRank && w.epoch != nil && w.seatedIn == o.lastEpoch {
			o.released = append(o.released, w)
		}
	case rootctl.Evicted:
		w := o.workerOf(e.Holder)
		o.ledger.evicted(w, e.Why)
		o.after(o.dice.upTo(time.Second), w.kill)
	}
}
