package main

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/muster/muster"
)

// rankVariable tells a process that it is a rank, and holds its task as JSON.
const rankVariable = "RECOVERY_BENCH_TASK"

// task is what the ranks of one job do.
type task struct {
	Record    record
	Processes int // with the spares
	WarmUp    time.Duration
	// Kill has the middle rank kill itself after the warm-up. Otherwise they time their steps.
	Kill bool
}

func (t task) run(ctx context.Context) error {
	cfg, err := muster.FromEnv()
	if err != nil {
		return err
	}
	if err := t.Record.note("started", 0); err != nil {
		return err
	}
	return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
		switch values, err := t.Record.read(); {
		case err != nil:
			return err
		case values["killed"] != nil:
			return t.reduceAgain(ctx, g)
		}
		for g.Size() < cfg.Size { // with no vacancy wait, the first epoch forms short
			if err := g.AllowResize(ctx); err != nil {
				return err
			}
		}
		if err := t.awaitSpares(ctx, g); err != nil {
			return err
		}
		if t.Kill {
			return t.reduceUntilKilled(ctx, g)
		}
		return t.timeSteps(ctx, g)
	})
}

// awaitSpares lets every process start. The warm-up is then their time to check in.
func (t task) awaitSpares(ctx context.Context, g *muster.Group) error {
	for g.Rank() == 0 && ctx.Err() == nil {
		values, err := t.Record.read()
		if err != nil {
			return err
		}
		if len(values["started"]) >= t.Processes {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return g.Barrier(ctx)
}

func count(ctx context.Context, g *muster.Group) error {
	ranks := []int64{1}
	if err := muster.AllReduce(ctx, g, ranks, muster.Sum); err != nil || ranks[0] == int64(g.Size()) {
		return err
	}
	return fmt.Errorf("%d ranks have counted %d", g.Size(), ranks[0])
}

func (t task) reduceUntilKilled(ctx context.Context, g *muster.Group) error {
	for until := time.Now().Add(t.WarmUp); ; {
		if err := count(ctx, g); err != nil {
			return err
		}
		if now := time.Now(); g.Rank() == g.Size()/2 && now.After(until) {
			if err := t.Record.note("killed", now.UnixNano()); err != nil {
				return err
			}
			return syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
	}
}

func (t task) reduceAgain(ctx context.Context, g *muster.Group) error {
	if err := count(ctx, g); err != nil {
		return err
	}
	reduced := time.Now()
	if err := g.Barrier(ctx); err != nil { // so that no rank's leaving slows another
		return err
	}
	return t.Record.note("reduced", reduced.UnixNano())
}

// timeSteps takes steps for the time of the warm-up, and then times as long a run of them.
func (t task) timeSteps(ctx context.Context, g *muster.Group) error {
	var each time.Duration
	for range 2 {
		began, steps := time.Now(), 0
		for elapsed := []int64{0}; elapsed[0] < int64(t.WarmUp); steps++ {
			elapsed[0] = int64(time.Since(began))
			if err := muster.AllReduce(ctx, g, elapsed, muster.Max); err != nil {
				return err
			}
			if err := g.AllowResize(ctx); err != nil {
				return err
			}
		}
		each = time.Since(began) / time.Duration(steps)
	}
	if g.Rank() != 0 {
		return nil
	}
	return t.Record.note("step", int64(each))
}
