package muster

import (
	"context"
	"errors"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/logging"
	"github.com/muster/muster/internal/rerun"
	"github.com/muster/muster/messages"
)

// Run joins, calls work, and closes. Work's context ends when the group is
// poisoned.
//
// After [ErrLost], which includes [ErrResizing], Run rejoins and calls work again in the next epoch, even if
// it had returned nil, so work should begin by agreeing on where to resume. If
// the same live processes keep losing each other, Run backs off, and gives up
// after five such epochs in a row. Any other poison is final.
//
// If work fails or panics in a healthy group, or ctx ends, Run returns that error.
// The peers get ErrLost with its text, and wait for a replacement.
//
// Nil means that work has returned nil in this process, and on every rank, in one
// epoch. After that no rank can be replaced, so save results inside work. The same
// ranks may call Run again; any other process gets [ErrFinished].
func Run(ctx context.Context, cfg Config, work func(context.Context, *Group) error) error {
	g, err := Join(ctx, cfg)
	if err != nil {
		return err
	}
	g.member.life = ctx
	log := logging.New(cfg.Logger) // peers wait while this rank leaves or rejoins
	defer log.Flush()
	relapses := rerun.Relapses{FailureTimeout: cfg.FailureTimeout, Log: log}
	for {
		began := time.Now()
		err := callWork(ctx, g, work, log)
		worked := err == nil
		if worked {
			if err = g.finish(ctx); err == nil {
				return g.leaveFinished()
			}
		}
		loss, err := g.leaveUnlessLost(ctx, err)
		if loss == nil {
			return err
		}
		g.member.endRequests(loss)
		delay, err := relapses.Delay(&g.info, loss, time.Since(began))
		if err != nil {
			_ = g.member.leave(nil) // the group is poisoned, so Close has nothing to report
			return err
		}
		if delay > 0 {
			select {
			case <-time.After(delay):
			case <-ctx.Done():
			}
		}
		next, err := g.rejoin(ctx)
		if worked && errors.Is(err, ErrFinished) { // the loss only hid the finish from this rank
			return g.leaveFinished()
		}
		if err != nil {
			return err
		}
		g = next
	}
}

func (g *Group) underRun() bool { return g.world && g.member.life != nil }

// finish waits until every rank's work has returned nil.
func (g *Group) finish(ctx context.Context) error {
	if err := g.ended(ctx, "run"); err != nil {
		return err // work may have returned nil only because it was cut short
	}
	id := g.member.nextID()
	return g.member.ask(ctx, id, messages.Finish{ID: id}).Err
}

func (g *Group) leaveFinished() error {
	g.member.start.NoteFinish(g.Epoch())
	if err := g.member.leave(nil); errors.Is(err, ErrUnreceived) {
		return err
	}
	return nil // a death after the finish undoes nothing
}

// leaveUnlessLost ends an epoch that has failed with err. It returns the loss after
// which to rejoin, or else leaves the job and returns what Run should.
func (g *Group) leaveUnlessLost(ctx context.Context, err error) (loss *Error, final error) {
	if rerun.AwaitsPoison(err) {
		select {
		case <-g.Done():
		case <-ctx.Done():
		case <-time.After(rerun.PoisonLag):
		}
	}
	step := rerun.Judge(err, g.Err())
	if step.Loss != nil && ctx.Err() != nil {
		_ = g.member.leave(ctx.Err())
		return nil, g.ended(ctx, "run")
	}
	if step.Loss == nil {
		_ = g.member.leave(step.Cause) // the rank fails anyway
	}
	return step.Loss, step.Err
}

func callWork(ctx context.Context, g *Group, work func(context.Context, *Group) error, log *logging.Log) (err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer g.member.adoptRequests()
	go func() {
		select {
		case <-g.Done():
			cancel(g.Err())
		case <-ctx.Done():
		}
	}()
	returned := false
	defer func() {
		if r := recover(); r != nil {
			panicked := fault.Recovered(r)
			log.Post(log.Error().Bytes("stack", panicked.Stack), "work panicked")
			err = fault.In("run", 0, fault.New(panicked, []int{g.Member(g.Rank()).Rank}, "work %v", panicked))
		} else if !returned { // Run goes no further either
			_ = g.member.leave(errors.New("work called runtime.Goexit"))
		}
	}()
	err = work(ctx, g)
	returned = true
	return err
}
