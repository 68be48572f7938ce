package supervisor

import (
	"crypto/rand"
	"errors"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/supervisor/internal/restart"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/starts"
	"github.com/muster/muster/messages"
)

func (s *supervisor) startAll(ctx actor.Context) {
	s.enter(running)
	s.done, s.incident = nil, restart.Incident{}
	for rank := range s.cfg.Size {
		s.start(ctx, rank)
	}
}

func (s *supervisor) start(ctx actor.Context, rank int) {
	s.launch(ctx, &life{slot: rank, rank: rank, attempt: s.budget.Attempt(), after: s.root.epoch, start: starts.Start{ID: rand.Text()}})
}

// rankExited takes in the end of a member of a gang of fixed size.
func (s *supervisor) rankExited(ctx actor.Context, exit messages.MemberExited) {
	emit(ctx, exit)
	switch {
	case s.phase == stopping:
		s.incident.Exited(exit)
	case exit.Err != nil:
		s.failed(ctx, exit)
	default:
		s.incident.Exited(exit)
		if s.done = append(s.done, exit.Rank); len(s.done) == s.cfg.Size {
			s.close(ctx)
		} else if len(s.done) == 1 {
			s.watchStranded(ctx)
		}
	}
}

// failed applies the policy to the failure of a member of a running gang.
func (s *supervisor) failed(ctx actor.Context, exit messages.MemberExited) {
	now := time.Now()
	follows := s.budget.Follows(exit.Attempt, now)
	stranded := s.cfg.Policy == RestartFailed && s.root.ended && s.root.epoch > 0
	if !follows && !stranded && s.budget.Unresolved() && s.cfg.Policy == RestartFailed && !s.stragglers.remain() {
		s.incident = restart.Incident{} // what is known belongs to the incident before
	}
	s.incident.Exited(exit)

	switch {
	case errors.Is(exit.Err, messages.ErrCannotStart):
		s.gaveUp = cannotStart
	case s.cfg.Policy == RestartNever:
		s.gaveUp = "restarts are off"
	case s.cfg.Policy == RestartFailed && s.finished:
		s.gaveUp = afterFinish
	case stranded:
		s.gaveUp = s.finishers().reason()
	case !follows && !s.budget.Charge(now):
		s.gaveUp = s.cfg.limitReached()
	case s.cfg.Policy == RestartFailed:
		s.replace(ctx, exit, follows)
		return
	}
	s.stopAfterFailure(ctx)
}

func (s *supervisor) replace(ctx actor.Context, exit messages.MemberExited, follows bool) {
	var delay time.Duration
	if !follows {
		delay = s.budget.Delay(exit.Rank, time.Now())
	}
	exit.Note = s.incident.Note(exit)
	emit(ctx, messages.Restarted{Ranks: []int{exit.Rank}, Attempt: s.budget.Attempt(), Delay: delay, Cause: exit})
	s.root.whole = false
	s.watchStranded(ctx)
	s.stragglers.watch(ctx)
	if delay == 0 {
		s.start(ctx, exit.Rank)
	} else {
		s.after(ctx, delay, func(ctx actor.Context) { s.start(ctx, exit.Rank) })
	}
}

func (s *supervisor) restartAll(ctx actor.Context) {
	culprit, _ := s.incident.Judge()
	delay := s.budget.Delay(culprit.Rank, time.Now())
	all := ranges.Of().Complement(s.cfg.Size).Ranks()
	emit(ctx, messages.Restarted{Ranks: all, Attempt: s.budget.Attempt(), Delay: delay, Cause: culprit})
	s.enter(resting)
	s.root.whole = false
	s.after(ctx, delay, s.startOnceRootIsFit)
}
