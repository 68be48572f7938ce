// Scheduler queues gangs onto a limited number of slots, and runs several at once
// in one actor system. One gang borrows the idle slots, gives them back to others,
// and is cancelled in the end. A rank of another panics and recovers. It uses
// loopback only.
//
// Usage:
//
//	scheduler [-workers N]
//
// With -workers, the ranks run in N other processes, placed there through
// protoactor's remote.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

const (
	slots      = 8
	maxWorkers = slots
	timeLimit  = time.Minute
)

var (
	endless = &Job{Name: "endless", Size: slots, MinSize: 2}
	steady  = &Job{Name: "steady", Size: 3, Steps: 200}
	flaky   = &Job{Name: "flaky", Size: 3, Steps: 100, PanicRank: 1, PanicStep: 40}
	wide    = &Job{Name: "wide", Size: slots, Steps: 50}
	jobs    = []*Job{endless, steady, flaky, wide}
)

func main() {
	log.SetFlags(0)
	workers := flag.Int("workers", 0, "run the ranks in this many worker `processes`, not in this one")
	flag.Parse()

	var err error
	switch {
	case flag.Arg(0) == workerName:
		err = serve(newSystem())
	case flag.NArg() > 0:
		err = fmt.Errorf("unexpected argument %q", flag.Arg(0))
	case *workers < 0 || *workers > maxWorkers:
		err = fmt.Errorf("-workers is %d: want 0 to %d", *workers, maxWorkers)
	default:
		err = run(newSystem(), *workers)
	}
	if err != nil {
		log.Fatalf("scheduler: %v", err)
	}
}

// newSystem silences protoactor, which logs dead letters with their payloads.
func newSystem() *actor.ActorSystem {
	return actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
		return slog.New(slog.DiscardHandler)
	}))
}

func run(system *actor.ActorSystem, workers int) error {
	place := here
	if workers > 0 {
		listen(system)
		var pids []*actor.PID
		for range workers {
			w, err := startWorker()
			if err != nil {
				return err
			}
			defer w.stop()
			fmt.Printf("worker at %s, pid %d\n", w.actor.Address, w.Process.Pid)
			pids = append(pids, w.actor)
		}
		place = onWorkers(system, pids)
	}

	done := make(chan error, 1)
	system.Root.Spawn(actor.PropsFromProducer(func() actor.Actor { return &operator{place: place, done: done} }))
	select {
	case err := <-done:
		if err == nil {
			fmt.Println("OK: one gang lent its slots and was cancelled, one recovered, and the others were undisturbed.")
		}
		return err
	case <-time.After(timeLimit):
		return fmt.Errorf("the jobs did not end within %v", timeLimit)
	}
}

// operator is the scheduler's parent. It submits the jobs and checks how they end.
type operator struct {
	place     placer
	done      chan<- error
	scheduler *actor.PID
	outcomes  []error
	wrong     error
	grown     int // the times that the endless job has had every slot
}

func (o *operator) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		o.scheduler = ctx.Spawn(schedulerProps(slots, o.place))
		ctx.Send(o.scheduler, endless)
	case resized:
		say(m.job, "runs on %d slots", m.size)
	case reported:
		o.wrong = cmp.Or(o.wrong, checkTotal(m.result))
		if m.job == endless && m.result.Rank == slots-1 {
			o.onEverySlotBorrowed(ctx)
		}
	case queued:
		say(m.job, "queued: needs %d slots, %d are free", fewest(m.job), m.free)
	case started:
		say(m.job, "started on %d slots", fewest(m.job))
	case restarted:
		say(m.job, "restarting rank %d, which %v", m.cause.Rank, m.cause.Err)
	case finished:
		if m.err != nil {
			say(m.job, "ended: %v", m.err)
		} else if len(m.results) > 0 {
			say(m.job, "finished in epoch %d with the total %d", m.results[0].Epoch, m.results[0].Total)
		}
		if o.outcomes = append(o.outcomes, check(m)); len(o.outcomes) == len(jobs) {
			o.done <- errors.Join(append(o.outcomes, o.wrong)...)
		}
	}
}

// onEverySlotBorrowed first submits the jobs that need some of them. When those have ended
// and all are borrowed again, it submits one that needs all, and cancels the borrower.
func (o *operator) onEverySlotBorrowed(ctx actor.Context) {
	switch o.grown++; o.grown {
	case 1:
		ctx.Send(o.scheduler, steady)
		ctx.Send(o.scheduler, flaky)
	case 2:
		ctx.Send(o.scheduler, wide)
		ctx.Send(o.scheduler, cancel{endless.Name})
	}
}

func checkTotal(r *Result) error {
	if r.Total != wantTotal(r.Steps) {
		return fmt.Errorf("rank %d of %s has %d after %d steps, want %d", r.Rank, r.Job, r.Total, r.Steps, wantTotal(r.Steps))
	}
	return nil
}

func say(job *Job, format string, args ...any) {
	fmt.Printf("%-8s %s\n", job.Name, fmt.Sprintf(format, args...))
}

// check compares the end of a job with what its description leads to.
func check(f finished) error {
	var restarts int
	if f.job.PanicStep > 0 {
		restarts = 1
	}
	switch {
	case f.restarts != restarts:
		return fmt.Errorf("%s had %d restarts, want %d", f.job.Name, f.restarts, restarts)
	case f.job.Steps == 0 && errors.Is(f.err, context.Canceled):
		return nil
	case f.err != nil:
		return fmt.Errorf("%s: %w", f.job.Name, f.err)
	case len(f.results) != int(f.job.Size):
		return fmt.Errorf("%s has %d results, want %d", f.job.Name, len(f.results), f.job.Size)
	}
	for _, r := range f.results {
		if r.Total != wantTotal(f.job.Steps) || r.Epoch != uint64(1+restarts) {
			return fmt.Errorf("%s came to %d in epoch %d, want %d in epoch %d", f.job.Name, r.Total, r.Epoch, wantTotal(f.job.Steps), 1+restarts)
		}
	}
	return nil
}
