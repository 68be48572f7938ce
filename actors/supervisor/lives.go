package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/supervisor/internal/ledger"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/poolctl"
	"github.com/muster/muster/internal/process"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/starts"
	"github.com/muster/muster/messages"
)

// A life is one start of a member, until its exit. Both kinds of gang have lives: what an
// exit leads to is in fixed.go for one, and in poolexit.go for the other.
type life struct {
	Handle
	slot, attempt int
	rank          int           // in a pool, the last seat that it held, or AnyRank
	after         uint64        // the last epoch that formed without it
	start         starts.Start  // its identity, by which the root names it
	entry         *ledger.Start // nil outside a pool
	stopped       bool          // it has been asked to stop
	ended         bool          // its exit is queued
	evicted       bool
	unreported    *rootctl.Evicted // its eviction, until the parent has been told
	note          string
}

type exited struct {
	life *life
	err  error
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
