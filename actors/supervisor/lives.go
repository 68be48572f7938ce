package supervisor

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/supervisor/internal/ledger"
	"github.com/muster/muster/actors/supervisor/internal/restart"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/poolctl"
	"github.com/muster/muster/internal/process"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/starts"
	"github.com/muster/muster/messages"
)

// A life is one member, from its start to its exit.
type life struct {
	Handle
	slot, attempt int
	rank          int    // in a pool, the last seat that it held, or AnyRank
	after         uint64 // the last epoch that formed without it
	start         starts.Start
	entry         *ledger.Start // nil outside a pool
	stopped       bool
	ended         bool // its exit is queued
	evicted       bool
	unreported    *rootctl.Evicted // its eviction, until the parent has been told
	note          string
}

type exited struct {
	life *life
	err  error
}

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

// lives are the living members, by slot.
type lives map[int]*life

func (all lives) inOrder() []*life {
	return slices.SortedFunc(maps.Values(all), func(a, b *life) int { return cmp.Compare(a.slot, b.slot) })
}

// poolID is the StartID of events, which have one only where Rank does not name a member.
func (l *life) poolID() string {
	if l.entry == nil {
		return ""
	}
	return l.start.ID
}

func (s *supervisor) launch(ctx actor.Context, l *life) {
	l.Handle, s.lives[l.slot] = unstarted{}, l
	emit(ctx, messages.MemberStarted{Rank: l.rank, Attempt: l.attempt, StartID: l.poolID()})

	system, self := ctx.ActorSystem(), ctx.Self()
	seat := Seat{
		ID: s.root.id, Rank: l.rank, Size: s.cfg.Size, Attempt: l.attempt, StartID: l.start.ID, Slot: l.slot,
		MinSize: s.cfg.MinSize, VacancyTimeout: s.cfg.VacancyTimeout, StuckTimeout: s.cfg.StuckTimeout,
	}
	unassign := func() {}
	if s.pool == nil {
		unassign = starts.Assign(seat.ID, l.rank, seat.StartID)
	}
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
	if s.lives[l.slot] != l {
		return // it was started before this actor was restarted
	}
	delete(s.lives, l.slot)
	l.reportEviction(ctx)
	if errors.Is(m.err, rootctl.ErrAbandoned) {
		retire := rootctl.Retire{Rank: l.rank, Start: l.start.Number()}
		if s.pool != nil {
			retire.Rank = messages.AnyRank // its seat may have a new holder
		}
		s.tellRoot(ctx, retire)
	}
	if handle, ok := l.Handle.(process.Freezable); ok && l.note == poolctl.FrozenNote && handle.Spared() {
		l.note = "" // it was writing a core file, or under a debugger
	}
	exit := messages.MemberExited{Rank: l.rank, Attempt: l.attempt, Err: m.err, Stopped: l.stopped, Note: l.note, StartID: l.poolID()}
	if exit.Err == nil && (l.evicted || s.phase == running && l.stopped) { // which needs replacing all the same
		exit.Err = fault.ErrUnfinished
	}
	if s.pool != nil {
		s.pool.exited(ctx, l, exit)
	} else {
		s.rankExited(ctx, exit)
	}
	if s.phase == stopping && len(s.lives) == 0 {
		s.allStopped(ctx)
	}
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
	if !follows && !stranded && s.budget.Unresolved() && s.cfg.Policy == RestartFailed && !slices.ContainsFunc(s.lives.inOrder(), s.straggles) {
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
		s.gaveUp = s.finishers().reason()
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
