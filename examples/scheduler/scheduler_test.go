package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/supervisor"
)

const asProgram = "SCHEDULER_TEST_MAIN"

// system is shared because remote starts only once in a process.
var system = newSystem()

// TestMain lets the test binary stand in for the program and its workers.
func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
		return
	}
	for name, value := range map[string]string{asProgram: "1", "GORACE": "atexit_sleep_ms=0 halt_on_error=1"} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	listen(system)
	m.Run()
}

func TestBothModesAsTheManualRunsThem(t *testing.T) {
	manual, err := os.ReadFile("../../docs/actors.md")
	if err != nil {
		t.Fatal(err)
	}
	commands := regexp.MustCompile(`(?m)^go -C examples/scheduler run \.(.*)$`).FindAllStringSubmatch(string(manual), -1)
	if len(commands) != 2 || commands[0][1] != "" || !strings.Contains(commands[1][1], "-workers") {
		t.Fatalf("the manual shows %q, want a command for each mode", commands)
	}
	for _, command := range commands {
		out, err := exec.CommandContext(t.Context(), os.Args[0], strings.Fields(command[1])...).CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", command[0], err, out)
		}
		story := regexp.MustCompile(`(?s)endless +started on 2.*steady +queued.*endless +runs on 5.*steady +started.*flaky +started.*` +
			`flaky +restarting rank 1, which panicked.*flaky +finished in epoch 2 with the total 1515000.*` +
			`endless +runs on 8.*wide +queued.*endless +ended: [^\n]*cancelled.*wide +started.*wide +finished in epoch 1.*OK: `)
		if !story.Match(out) || strings.Count(string(out), "restarting") != 1 {
			t.Errorf("%s printed:\n%s", command[0], out)
		}
	}
}

// client is a scheduler's parent, for a test to drive.
type client struct {
	*testing.T
	pid    *actor.PID
	events chan any
}

func newClient(t *testing.T, slots int, place placer) client {
	c := client{T: t, events: make(chan any, 2*maxQueued)}
	var scheduler *actor.PID
	c.pid = system.Root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
		switch m := ctx.Message().(type) {
		case *actor.Started:
			scheduler = ctx.Spawn(schedulerProps(slots, place))
		case *Job, cancel:
			ctx.Send(scheduler, m)
		case queued, started, formed, reported, restarted, finished:
			c.events <- m
		}
	}))
	t.Cleanup(func() { system.Root.Stop(c.pid) })
	return c
}

func (c client) send(requests ...any) {
	for _, request := range requests {
		system.Root.Send(c.pid, request)
	}
}

// next skips to the next event of type E.
func next[E any](c client) E {
	c.Helper()
	deadline := time.After(timeLimit)
	for {
		select {
		case event := <-c.events:
			if wanted, ok := event.(E); ok {
				return wanted
			}
		case <-deadline:
			c.Fatalf("no %T", *new(E))
		}
	}
}

func (c client) wantEnd(job *Job, want error) {
	c.Helper()
	if f := next[finished](c); f.job != job || !errors.Is(f.err, want) {
		c.Fatalf("%s ended with %v, want %s with %v", f.job.Name, f.err, job.Name, want)
	}
}

func TestNoJobOvertakesAnother(t *testing.T) {
	c := newClient(t, 3, here)
	first, large, small := &Job{Name: "first", Size: 2}, &Job{Name: "large", Size: 3}, &Job{Name: "small", Size: 1, Steps: 3}
	c.send(first, large, small)
	for _, want := range []*Job{large, small} {
		if q := next[queued](c); q.job != want || q.free != 1 {
			t.Fatalf("%s is queued with %d slots free, want %s with 1", q.job.Name, q.free, want.Name)
		}
	}
	c.send(cancel{large.Name})
	c.wantEnd(large, context.Canceled)
	c.wantEnd(small, nil)
	c.send(cancel{"unknown"}, cancel{first.Name})
	c.wantEnd(first, context.Canceled)
}

// resumes skips to the first report of a job's highest rank at that size, and checks all on the way.
func (c client) resumes(job *Job, size int) *Result {
	c.Helper()
	for {
		r := next[reported](c)
		if err := checkTotal(r.result); err != nil {
			c.Fatal(err)
		}
		if r.job == job && int(r.result.Rank) == size-1 {
			return r.result
		}
	}
}

// counted is a kind of member that counts how many are alive.
type counted struct {
	supervisor.Member
	alive, most *atomic.Int32
}

func (c counted) Start(ctx actor.Context, seat supervisor.Seat, exit func(error)) supervisor.Handle {
	for alive, most := c.alive.Add(1), c.most.Load(); alive > most && !c.most.CompareAndSwap(most, alive); {
		most = c.most.Load()
	}
	return c.Member.Start(ctx, seat, func(err error) {
		c.alive.Add(-1)
		exit(err)
	})
}

func TestSlotsAreLentAndGivenBack(t *testing.T) {
	var alive, most atomic.Int32
	c := newClient(t, 5, func(job *Job, report *actor.PID) supervisor.Member { return counted{here(job, report), &alive, &most} })
	lender, guest := &Job{Name: "lender", Size: 5, MinSize: 1}, &Job{Name: "guest", Size: 3}
	c.send(lender)
	first := c.resumes(lender, 5)
	c.send(guest)
	if s := next[started](c); s.job != guest {
		t.Fatalf("%s has started", s.job.Name)
	}
	c.send(cancel{guest.Name})
	c.wantEnd(guest, context.Canceled)
	if again := c.resumes(lender, 5); again.Steps <= first.Steps {
		t.Errorf("a newcomer resumes at step %d, and one before it did at %d", again.Steps, first.Steps)
	}
	c.send(cancel{lender.Name})
	if err := check(next[finished](c)); err != nil || most.Load() != 5 {
		t.Errorf("%v, with at most %d members in 5 slots", err, most.Load())
	}
}

func TestRefusals(t *testing.T) {
	c := newClient(t, 1, here)
	refused := func(job *Job, want string) {
		t.Helper()
		c.send(job)
		if f := next[finished](c); f.job != job || !strings.Contains(fmt.Sprint(f.err), want) {
			t.Errorf("%v ended with %v, want %q", f.job, f.err, want)
		}
	}
	refused(&Job{}, "want 1 to 1")
	refused(&Job{Size: 2}, "want 1 to 1")
	refused(&Job{Size: 1, MinSize: 2}, "min_size 2")
	for i := range 1 + maxQueued {
		c.send(&Job{Name: fmt.Sprint(i), Size: 1})
	}
	refused(&Job{Name: "0", Size: 1}, "this name")
	refused(&Job{Name: "1", Size: 1}, "this name")
	refused(&Job{Name: "last", Size: 1}, "waiting already")
}

func TestEachRankMayPanic(t *testing.T) {
	c := newClient(t, 3, here)
	for rank, step := range []int64{1, 5, 9} {
		c.send(&Job{Name: "flaky", Size: 3, Steps: 9, PanicRank: int32(rank), PanicStep: step})
		if r := next[restarted](c); r.cause.Rank != rank {
			t.Errorf("rank %d was restarted, want %d", r.cause.Rank, rank)
		}
		if err := check(next[finished](c)); err != nil {
			t.Error(err)
		}
	}
}

// onTwoWorkers returns once an endless job has formed, with two ranks on each.
func onTwoWorkers(t *testing.T) (c client, workers [2]workerProcess) {
	for i := range workers {
		var err error
		if workers[i], err = startWorker(); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(workers[i].stop)
	}
	c = newClient(t, 4, onWorkers(system, []*actor.PID{workers[0].actor, workers[1].actor}))
	c.send(&Job{Name: "moving", Size: 4})
	next[formed](c)
	return c, workers
}

func TestRanksMoveWhenTheirWorkerDies(t *testing.T) {
	c, workers := onTwoWorkers(t)
	workers[0].stop()
	for range 2 {
		if r := next[restarted](c); !strings.Contains(r.cause.Err.Error(), workers[0].actor.Address) {
			t.Errorf("rank %d was restarted because of %v", r.cause.Rank, r.cause.Err)
		}
	}
	if f := next[formed](c); f.epoch != 2 {
		t.Errorf("epoch %d, want 2", f.epoch)
	}

	workers[1].stop()
	if f := next[finished](c); f.err == nil || !strings.Contains(f.err.Error(), "a restart would not help") {
		t.Errorf("with no worker left, the job ended with %v", f.err)
	}
}
