package muster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

const (
	// A relapse is an epoch lost within steadyAfter by processes that all
	// survived, as across a blocked pair of hosts. No restart cures that.
	maxRelapses  = 5
	relapseDelay = 100 * time.Millisecond // doubles with each
	steadyAfter  = time.Minute

	// poisonLag is how long a loss seen in a split may take to reach the world.
	poisonLag = time.Second
)

// Run joins, calls work, and closes. Work's context ends when the group is
// poisoned.
//
// After [ErrLost], Run rejoins and calls work again in the next epoch, even if
// it had returned nil, so work should begin by agreeing on where to resume. If
// the same live processes keep losing each other, Run backs off, and gives up
// after five such epochs in a row. Any other poison is final.
//
// If work fails or panics in a healthy group, Run returns that error and the
// peers get ErrLost with its text. Nil means that every rank's work returned nil
// in one epoch; a replacement that arrives after that gets nil without working.
func Run(ctx context.Context, cfg Config, work func(context.Context, *Group) error) error {
	g, err := Join(ctx, cfg)
	var relapses int
	for err == nil {
		began := time.Now()
		var lost bool
		if lost, err = runEpoch(ctx, g, work, cfg.Logger); !lost {
			return err
		}
		g.member.endRequests(err)
		if time.Since(began) > steadyAfter+cfg.FailureTimeout || g.hasNewcomer() {
			relapses = 0
		}
		cfg.Logger.Warn().Err(err).Uint64("epoch", g.Epoch()).Msg("rejoining")
		if relapses == maxRelapses {
			_ = g.member.leave(nil) // the group is poisoned, so Close has nothing to report
			poison, _ := errors.AsType[*Error](err)
			return fault.In("run", 0, fault.New(poison, poison.Ranks,
				"giving up after the same processes lost each other in %d epochs in a row: %v", relapses+1, poison.Err))
		}
		if relapses > 0 {
			select {
			case <-time.After(relapseDelay << (relapses - 1)):
			case <-ctx.Done():
			}
		}
		relapses++
		g, err = g.Rejoin(ctx)
	}
	if errors.Is(err, ErrFinished) {
		return nil
	}
	return err
}

// runEpoch calls work once. It leaves the job unless it reports a loss.
func runEpoch(ctx context.Context, g *Group, work func(context.Context, *Group) error, log zerolog.Logger) (lost bool, err error) {
	err = callWork(ctx, g, work, log)
	if err == nil {
		id := g.member.nextID()
		if err = g.member.ask(ctx, id, messages.Finish{ID: id}).Err; err == nil {
			if err := g.member.leave(nil); errors.Is(err, ErrUnreceived) {
				return false, err
			}
			return false, nil // a death after the finish undoes nothing
		}
	}
	if errors.Is(err, ErrLost) {
		select {
		case <-g.Done():
		case <-time.After(poisonLag):
		}
	}
	poison := g.Err()
	switch {
	case !errors.Is(poison, ErrAborted):
		_ = g.member.leave(err) // a failing rank owes no delivery
		return false, err
	case !errors.Is(poison, ErrLost):
		_ = g.member.leave(nil)
		if errors.Is(err, ErrAborted) {
			return false, err
		}
		return false, poison
	case ctx.Err() != nil:
		_ = g.member.leave(ctx.Err())
		return false, g.ended(ctx, "run")
	}
	return true, poison
}

func callWork(ctx context.Context, g *Group, work func(context.Context, *Group) error, log zerolog.Logger) (err error) {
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
	defer func() {
		if r := recover(); r != nil {
			panicked := fault.Recovered(r)
			log.Error().Bytes("stack", panicked.Stack).Msg("work panicked")
			err = fault.In("run", 0, fault.New(panicked, []int{g.Rank()}, "work %v", panicked))
		}
	}()
	return work(ctx, g)
}

func (g *Group) hasNewcomer() bool {
	return slices.ContainsFunc(g.info.Members, func(m Member) bool { return m.Since == g.Epoch() })
}
