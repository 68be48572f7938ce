package supervisor

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/supervisor/internal/restart"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/process"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/starts"
	"github.com/muster/muster/messages"
)

// A life is one member, from its start to its exit.
type life struct {
	Handle
	rank, attempt int
	after         uint64 // the last epoch that formed without it
	start         starts.Start
	stopped       bool
	note          string
}

type exited struct {
	life *life
	err  error
}

func (s *supervisor) startAll(ctx actor.Context) {
	s.enter(running)
	s.done, s.incident = nil, restart.Incident{}
	for rank := range s.lives {
		s.start(ctx, rank)
	}
}

func (s *supervisor) start(ctx actor.Context, rank int) {
	l := &life{Handle: unstarted{}, rank: rank, attempt: s.budget.Attempt(), after: s.root.epoch}
	s.lives[rank] = l
	s.alive++
	emit(ctx, messages.MemberStarted{Rank: rank, Attempt: l.attempt})

	system, self := ctx.ActorSystem(), ctx.Self()
	seat := Seat{ID: s.root.id, Rank: rank, Size: s.cfg.Size, Attempt: l.attempt, StartID: rand.Text()}
	l.start = starts.Start{ID: seat.StartID}
	unassign := starts.Assign(seat.ID, rank, seat.StartID)
	var once sync.Once
	exit := func(err error) {
		once.Do(func() {
			unassign()
			tell(system, self, exited{l, err})
		})
	}
	defer func() {
		if r := recover(); r != nil {
			exit(fmt.Errorf("%w: %w", messages.ErrCannotStart, withStack(fault.Recovered(r))))
		}
	}()
	if handle := s.cfg.Member.Start(ctx, seat, exit); handle != nil {
		l.Handle = handle
	}
}

type unstarted struct{}

func (unstarted) Stop() {}
func (unstarted) Kill() {}

func (s *supervisor) exited(ctx actor.Context, m exited) {
	l := m.life
	if s.lives[l.rank] != l {
		return // it was started before this actor was restarted
	}
	s.lives[l.rank] = nil
	s.alive--
	if errors.Is(m.err, rootctl.ErrAbandoned) && s.root.pid != nil {
		tell(ctx.ActorSystem(), s.root.pid, rootctl.Retire{Rank: l.rank, Start: l.start.Number()})
	}
	if handle, ok := l.Handle.(process.Freezable); ok && l.note == frozenNote && handle.Spared() {
		l.note = "" // it was writing a core file, or under a debugger
	}
	exit := messages.MemberExited{Rank: l.rank, Attempt: l.attempt, Err: m.err, Stopped: l.stopped, Note: l.note}
	if s.phase == running && l.stopped && exit.Err == nil { // a straggler, which needs replacing all the same
		exit.Err = fault.ErrUnfinished
	}
	emit(ctx, exit)

	switch {
	case s.phase == stopping:
		s.incident.Exited(exit)
	case exit.Err != nil:
		s.failed(ctx, exit)
	default:
		s.incident.Exited(exit)
		if s.done = append(s.done, l.rank); len(s.done) == s.cfg.Size {
			s.close(ctx)
		} else if len(s.done) == 1 {
			s.watchStranded(ctx)
		}
	}
	if s.phase == stopping && s.alive == 0 {
		s.allStopped(ctx)
	}
}

// failed applies the policy to the failure of a member of a running gang.
func (s *supervisor) failed(ctx actor.Context, exit messages.MemberExited) {
	now := time.Now()
	follows := s.budget.Follows(exit.Attempt, now)
	stranded := s.cfg.Policy == RestartFailed && s.root.ended && s.root.epoch > 0
	if !follows && !stranded && s.budget.Unresolved() && s.cfg.Policy == RestartFailed && !slices.ContainsFunc(s.lives, s.straggles) {
		s.incident = restart.Incident{} // what is known belongs to the incident before
	}
	s.incident.Exited(exit)

	switch {
	case errors.Is(exit.Err, messages.ErrCannotStart):
		s.gaveUp = "a restart would not help"
	case s.cfg.Policy == RestartNever:
		s.gaveUp = "restarts are off"
	case s.cfg.Policy == RestartFailed && s.finished:
		s.gaveUp = afterFinish
	case stranded:
		s.gaveUp = "the group cannot form again without " + ranges.Of(s.done...).Named() + ", which finished"
	case !follows && !s.budget.Charge(now):
		s.gaveUp = fmt.Sprintf("the restart limit of %d is reached", s.cfg.MaxRestarts)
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
	s.watchStragglers(ctx)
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

const frozenNote = "killed because it had stopped responding"

// unresponsive kills a frozen member, whose exit is then a failure like any other.
func (s *supervisor) unresponsive(m messages.Member) {
	if m.Rank < 0 || m.Rank >= len(s.lives) {
		return
	}
	l := s.lives[m.Rank]
	if l == nil || (m.Since != 0 && m.Since <= l.after) {
		return // the news is of a predecessor
	}
	l.note = frozenNote
	if handle, ok := l.Handle.(process.Freezable); ok {
		handle.KillFrozen()
	} else {
		l.Kill()
	}
}
