package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/checkpoint"
	"github.com/muster/muster/internal/starts"
)

const (
	stepTime        = 400 * time.Millisecond
	firstWorkerPort = 20000
)

// worker is a process with one rank. The fleet's lock guards what changes.
type worker struct {
	*process
	fleet       *fleet
	index, slot int
	start       starts.Start
	interrupt   context.CancelFunc
	// Only its own goroutine uses these.
	store    *checkpoint.Store // nil if the job keeps no state
	progress mark

	epoch *epochRecord // the last that it has entered
	since uint64
	run   int // which of its Runs it is in, from 0
	// seat and seatedIn are what its supervisor knows.
	seat     int
	seatedIn uint64

	// struckUntil is when the last fault that may cost it its seat has ended.
	struckUntil       time.Duration
	thawedAt, endedAt time.Duration
	exit              error
	// orders are faults in its own code, by where they strike.
	orders                         map[spot]func(*muster.Group)
	leaving, reportedDead, evicted bool
}

// spot is a place in a worker's program.
type spot int

const (
	beforeSend spot = iota
	beforeCollective
	beforeRejoin
	beforeSave
	afterRestore
)

func (w *worker) String() string { return fmt.Sprint("w", w.index) }
func (w *worker) alive() bool    { return w.endedAt == forever && !w.dead() }

func (w *worker) strike(length time.Duration) { w.struckUntil = max(w.struckUntil, now()+length) }

func (w *worker) kill() {
	if w.alive() {
		w.strike(forever)
		w.Crash()
	}
}

func (w *worker) hostsRoot() bool { return w.fleet.hostedRoot && w.slot == 0 }

// fill starts a worker in one of the plan's slots, unless that has one. It needs f.mu.
func (f *fleet) fill(slot int) {
	if !f.replacing || slices.ContainsFunc(f.workers, func(w *worker) bool { return w.slot == slot && w.endedAt == forever }) {
		return
	}
	w := &worker{fleet: f, index: len(f.workers), slot: slot, struckUntil: -forever, endedAt: forever, orders: map[spot]func(*muster.Group){}}
	if w.process = f.newProcess(f.hosts[slot%len(f.hosts)], func(any) {}); w.process == nil {
		return
	}
	w.start = starts.Of(f.id, f.wants[slot], f.size, fmt.Sprint("start-", w.index))
	w.ctx, w.interrupt = context.WithCancel(f.ctx)
	if f.workers = append(f.workers, w); w.hostsRoot() {
		f.named, f.rootsStarted = w.machine, f.rootsStarted+1
	}
	f.note("job", "%v starts on %v, in slot %d", w, w.machine, slot)
	f.overseer.sendPlan()
	f.running++
	go func() {
		select {
		case <-w.Crashed():
			f.note("fault", "%v crashes", w)
			w.interrupt()
		case <-w.ctx.Done():
		}
	}()
	go func() {
		err := w.live()
		f.locked(func() { f.bury(w, err) })
		w.interrupt()
	}()
}

// bury needs f.mu.
func (f *fleet) bury(w *worker, exit error) {
	if w.ctx.Err() == nil && !w.dead() {
		f.ledger.checkExit(w, exit)
	}
	w.strike(forever)
	w.endedAt, w.exit, f.running = now(), exit, f.running-1
	f.after(f.dice.upTo(failureTimeout), func() {
		if f.overseer.reportDead(w); f.ledger.calmFrom != 0 || w.hostsRoot() || !f.dice.oneIn(3) {
			f.fill(w.slot)
		}
	})
}

func (w *worker) live() error {
	f := w.fleet
	cfg := muster.Config{
		ID: f.id, Rank: f.wants[w.slot], Size: f.size, MinSize: f.minSize, StartID: w.start.ID, HostRoot: w.hostsRoot(), Host: w.machine.name,
		FailureTimeout: failureTimeout, VacancyTimeout: f.vacancyTimeout, StuckTimeout: f.stuckTimeout,
		Logger: w.logger(f.trace, w.String()), System: w.system,
		Net: muster.NetSettings{Transport: resolver{w.process, f, firstWorkerPort + w.index}},
	}
	if f.copies > 0 {
		w.store = checkpoint.New(checkpoint.Config{Copies: f.copies})
	}
	if f.runs == 0 {
		return w.call("join, work and close", func() error { return w.joinAndRejoin(cfg) })
	}
	for range f.runs {
		if err := w.call("run", func() error { return muster.Run(w.ctx, cfg, w.work) }); err != nil {
			return err
		}
		w.judge(func(l *ledger) { l.finished(w) })
	}
	return nil
}

func (w *worker) joinAndRejoin(cfg muster.Config) error {
	g, err := muster.Join(w.ctx, cfg)
	for ; err == nil; g, err = g.Rejoin(w.ctx) {
		if err = w.work(w.ctx, g); err == nil {
			w.judge(func(l *ledger) { l.finished(w) })
			return g.Close()
		}
		if !errors.Is(err, muster.ErrLost) || w.ctx.Err() != nil {
			_ = g.Close() // err says more
			break
		}
		nap(w.ctx, stepTime/8) // or ranks that keep losing each other would stop the clock
	}
	return err
}

func (w *worker) call(what string, call func() error) error {
	return w.fleet.call(w.String(), what, call)
}

// judge shows the ledger something, unless the worker has crashed or been told to stop.
func (w *worker) judge(show func(*ledger)) {
	w.frozen.wait(w.Crashed())
	w.fleet.locked(func() {
		if l := &w.fleet.ledger; w.alive() && w.ctx.Err() == nil && !l.void {
			show(l)
		}
	})
}

func (w *worker) obey(at spot, g *muster.Group) {
	var order func(*muster.Group)
	w.judge(func(*ledger) {
		order = w.orders[at]
		delete(w.orders, at)
	})
	if order != nil {
		order(g)
	}
}

func (w *worker) work(ctx context.Context, g *muster.Group) error {
	w.judge(func(l *ledger) { l.enter(w, g) })
	err := w.call(fmt.Sprint("epoch ", g.Epoch()), func() error {
		for step := 0; ; step++ {
			if last, err := w.step(ctx, g, step); err != nil || last {
				return err
			}
			nap(ctx, stepTime)
		}
	})
	if err != nil {
		w.judge(func(l *ledger) { l.checkFailure(w, err) })
		w.obey(beforeRejoin, g)
	}
	return err
}

// step passes a message round the ring, and then has all say who they are, which epoch
// they think they are in, and whether the job should finish.
func (w *worker) step(ctx context.Context, g *muster.Group, step int) (last bool, err error) {
	w.obey(beforeSend, g)
	token := fmt.Sprint(g.Epoch(), "/", step)
	got, err := w.passOn(ctx, g, []byte(token))
	if err != nil {
		return false, err
	}
	if string(got.Data) != token {
		w.fleet.violate("messages", "%v got %s at %s", w, got.Data, token)
	}

	w.obey(beforeCollective, g)
	mine := []int64{int64(w.index), -1, 0}
	w.judge(func(l *ledger) {
		if mine[1] = l.beginCollective(w, step); l.finishing {
			mine[2] = 1
		}
	})
	all, err := muster.AllGather(ctx, g, mine)
	if err != nil {
		return false, err
	}
	w.judge(func(l *ledger) { l.completeCollective(w, step, all) })
	if slices.ContainsFunc(all, func(theirs []int64) bool { return theirs[2] == 1 }) {
		return true, nil
	}
	if err = w.keepState(ctx, g, step); err == nil && w.fleet.allowsResize {
		err = g.AllowResize(ctx)
		w.judge(func(l *ledger) { l.checkVote(w, step, err) })
	}
	return false, err
}

func (w *worker) passOn(ctx context.Context, g *muster.Group, token []byte) (muster.Message, error) {
	to, from := (g.Rank()+1)%g.Size(), (g.Rank()+g.Size()-1)%g.Size()
	if w.fleet.startsCalls {
		arrival := g.StartRecvInto(ctx, from, 0, make([]byte, 2*len(token)))
		if err := muster.WaitAll(g.StartSend(ctx, to, 0, token), arrival); err != nil {
			return muster.Message{}, err
		}
		return arrival.Wait()
	}
	if err := g.Send(ctx, to, 0, token); err != nil {
		return muster.Message{}, err
	}
	return g.Recv(ctx, from, 0)
}

// askWhy interrupts a worker that waits, whose error must then say what for.
func (w *worker) askWhy() {
	f := w.fleet
	w.interrupt()
	if !f.await(failureTimeout, func() bool { return w.endedAt != forever }) {
		f.violate("returns", "%v outlasts its context", w)
	} else if text := fmt.Sprint(w.exit); !strings.Contains(text, "waiting for") {
		f.violate("recovery", "%v does not say what it waits for: %s", w, text)
	}
}
