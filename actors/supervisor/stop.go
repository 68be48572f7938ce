package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

// Reasons to give up.
const (
	cannotStart = "a restart would not help"
	// What a member had made of finished work has died with it, and nobody will do that again.
	afterFinish = "the work had finished, so no replacement can take part in it"
)

func (c *Config) limitReached() string {
	return fmt.Sprintf("the restart limit of %d is reached", c.MaxRestarts)
}

func (s *supervisor) ending() bool { return s.gaveUp != "" || s.cancelled != nil }

// stopAfterFailure stops every member, but first hears from the group who left it
// first: stopping that member would hide its own exit code and last words.
func (s *supervisor) stopAfterFailure(ctx actor.Context) {
	s.enter(stopping)
	s.unexplained = true
	if s.root.whole && !s.incident.Explained() {
		s.after(ctx, rootLag, s.explained)
	} else {
		s.explained(ctx)
	}
}

func (s *supervisor) explained(ctx actor.Context) {
	if s.phase != stopping || !s.unexplained {
		return
	}
	s.unexplained = false
	if s.gaveUp != "" {
		s.endJob(ctx, s.verdict().Err)
	}
	s.incident.Stopping()
	s.stopMembers(ctx, func(l *life) bool { return s.incident.Suspects(l.rank) })
	s.after(ctx, s.cfg.Grace/2, func(ctx actor.Context) { s.stopMembers(ctx, nobody) })
}

func nobody(*life) bool { return false }

func (s *supervisor) stopMembers(ctx actor.Context, exempt func(*life) bool) {
	var asked []*life
	for _, l := range s.lives.inOrder() {
		if exempt(l) || l.ended {
			continue
		}
		if !l.stopped {
			l.stopped = true
			l.Stop()
		}
		asked = append(asked, l) // even a straggler that was asked before: its timer ended with that phase
	}
	s.after(ctx, s.cfg.Grace, func(ctx actor.Context) {
		if s.cancelled != nil {
			s.endJob(ctx, s.cancelled)
		}
		for _, l := range asked {
			if s.lives[l.slot] == l {
				l.Kill()
			}
		}
	})
}

func (s *supervisor) allStopped(ctx actor.Context) {
	if s.unexplained && s.root.whole && s.cfg.Size > 1 {
		// Every member was quicker than the root, whose news still decides the blame.
		s.unexplained = false
		s.after(ctx, rootLag/10, s.allStopped)
		return
	}
	if !s.ending() && s.pool == nil {
		if culprit, _ := s.incident.Judge(); errors.Is(culprit.Err, messages.ErrCannotStart) {
			s.gaveUp = cannotStart
		}
	}
	if s.ending() || s.pool != nil {
		s.close(ctx)
	} else {
		s.restartAll(ctx)
	}
}

func cancellation(cause error) *messages.Error {
	if cause == nil {
		return fault.New(context.Canceled, nil, "cancelled")
	}
	return fault.New(cause, nil, "cancelled: %s", fault.Text(fault.Reason(cause)))
}

func (s *supervisor) cancel(ctx actor.Context, cause *messages.Error) {
	if s.phase == closing || s.cancelled != nil || s.pool != nil && s.pool.succeeded {
		return
	}
	if s.gaveUp == "" {
		s.cancelled = cause
	}
	if s.phase != stopping {
		s.enter(stopping)
	}
	s.unexplained = false
	if s.cfg.Drain && s.cancelled != nil {
		s.watchStranded(ctx)
	} else {
		s.endJob(ctx, s.verdict().Err)
	}
	s.stopMembers(ctx, nobody)
	if len(s.lives) == 0 {
		s.close(ctx)
	}
}

// close gives the verdict once the root has let go of its port.
func (s *supervisor) close(ctx actor.Context) {
	if s.ending() {
		s.endJob(ctx, s.verdict().Err)
	}
	s.enter(closing)
	if s.root.pid == nil {
		s.rootGone(ctx)
	} else {
		tell(ctx.ActorSystem(), s.root.pid, &actor.PoisonPill{})
	}
}

// abandon ends the gang when this actor cannot stay to see it out.
func (s *supervisor) abandon(ctx actor.Context) {
	for _, l := range s.lives {
		l.Kill()
	}
	if s.gaveUp == "" && s.phase != closing {
		s.cancelled = cmp.Or(s.cancelled, fault.New(context.Canceled, nil, "the supervisor was stopped"))
	}
	s.pronounce(ctx)
}

func (s *supervisor) leave(ctx actor.Context) {
	s.pronounce(ctx)
	ctx.Stop(ctx.Self())
}

func (s *supervisor) pronounce(ctx actor.Context) {
	s.enter(over)
	emit(ctx, s.verdict())
}

func (s *supervisor) verdict() messages.Verdict {
	v := messages.Verdict{Restarts: s.budget.Attempt()}
	if s.pool != nil {
		if v.Lost = slices.Clone(s.pool.lost); s.cfg.Policy == RestartNever {
			v.Restarts = s.cfg.PriorRestarts // its incidents have started nobody
		}
	}
	switch {
	case s.cancelled != nil:
		v.Err = fault.In("supervise", 0, s.cancelled)
	case s.gaveUp != "":
		culprit, consequences := s.incident.Judge()
		v.Culprit, v.Consequences, v.Reason = &culprit, consequences, s.gaveUp
		who := fmt.Sprintf("rank %d", culprit.Rank)
		if culprit.Rank == messages.AnyRank {
			who = "a member without a seat"
		}
		v.Err = fault.In("supervise", 0, fault.New(culprit.Err, seatOf(culprit), "%s failed: %s; giving up: %s", who, summary(culprit.Err), s.gaveUp))
	}
	return v
}

// seatOf returns the seat that a member held, if any.
func seatOf(exit messages.MemberExited) []int {
	if exit.Rank == messages.AnyRank {
		return nil
	}
	return []int{exit.Rank}
}
