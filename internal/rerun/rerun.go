// Package rerun decides what a rank does after an epoch in which its work did not finish.
// Both muster.Run and a supervisor's Worker go by it.
package rerun

import (
	"errors"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/logging"
	"github.com/muster/muster/messages"
)

const (
	// A relapse is an epoch lost within steadyAfter by processes that all
	// survived, as across a blocked pair of hosts. No restart cures that.
	maxRelapses  = 5
	relapseDelay = 100 * time.Millisecond // doubles with each
	steadyAfter  = time.Minute

	// PoisonLag is how long a loss seen in a split may take to reach the world.
	PoisonLag = time.Second
)

// AwaitsPoison reports whether an error of the work may be ahead of the world's poison.
// A peer that fails may close its splits on the way out, before it leaves the world.
func AwaitsPoison(err error) bool {
	return errors.Is(err, messages.ErrLost) || errors.Is(err, messages.ErrPeerClosed)
}

// Step is what follows an epoch: the rank rejoins after Loss. If that is nil, it leaves
// with Cause, and fails with Err.
type Step struct {
	Loss       *messages.Error
	Cause, Err error
}

// Judge takes the error of the work or of the finish, and the world group's, if any.
func Judge(err, poison error) Step {
	switch {
	case !errors.Is(poison, messages.ErrAborted):
		return Step{Cause: err, Err: err} // a failing rank owes no delivery
	case errors.Is(poison, messages.ErrLost):
		loss, _ := errors.AsType[*messages.Error](poison)
		return Step{Loss: loss}
	case errors.Is(err, messages.ErrAborted):
		return Step{Err: err}
	}
	return Step{Err: poison}
}

// Relapses paces the rejoining of one rank.
type Relapses struct {
	FailureTimeout time.Duration
	Log            *logging.Log

	count int
	size  int // of the epoch before, or 0
}

// Delay returns how long to wait before rejoining after the loss of an epoch that has
// lasted for so long, or why to give up.
func (r *Relapses) Delay(world *messages.Group, loss *messages.Error, lasted time.Duration) (time.Duration, error) {
	resizing := errors.Is(loss, messages.ErrResizing)
	hasNewcomer := slices.ContainsFunc(world.Members, func(m messages.Member) bool { return m.Since == world.Epoch })
	if r.count++; lasted > steadyAfter+r.FailureTimeout || hasNewcomer || len(world.Members) != r.size || resizing {
		r.count = 0
	}
	level := zerolog.WarnLevel
	if r.size = len(world.Members); resizing {
		level = zerolog.InfoLevel
	}
	r.Log.Post(r.Log.WithLevel(level).Err(loss).Uint64("epoch", world.Epoch), "rejoining")
	switch r.count {
	case 0:
		return 0, nil
	case maxRelapses:
		return 0, fault.In("run", 0, fault.New(loss, loss.Ranks,
			"giving up after the same processes lost each other in %d epochs in a row: %v", r.count+1, loss.Err))
	}
	return relapseDelay << (r.count - 1), nil
}
