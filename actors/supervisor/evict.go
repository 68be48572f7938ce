package supervisor

import (
	"cmp"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/supervisor/internal/stacks"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/poolctl"
	"github.com/muster/muster/internal/process"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/messages"
)

// unresponsive kills a frozen member, whose exit is then a failure like any other.
func (s *supervisor) unresponsive(ctx actor.Context, m messages.Unresponsive) {
	emit(ctx, m)
	if l := s.lifeOf(m.Member); l != nil {
		l.note = cmp.Or(l.note, poolctl.FrozenNote)
		l.killHung()
	}
}

// absent takes a member for frozen unless it has ended. Its replacement may be slow to
// check in, and lifeOf cannot tell the two apart until this supervisor has seen an epoch.
func (s *supervisor) absent(ctx actor.Context, m messages.Member) {
	if l := s.lifeOf(m); l != nil && !l.ended && (s.pool != nil || s.root.epoch > 0 || l.attempt == s.cfg.PriorRestarts) {
		s.unresponsive(ctx, messages.Unresponsive{Member: m})
	}
}

// evicted passes on the stacks of a member that the job has given up, and kills it.
func (s *supervisor) evicted(ctx actor.Context, m rootctl.Evicted) {
	var l *life
	for _, other := range s.lives {
		if other.start.Number() == m.Start {
			l = other
		}
	}
	if l == nil && s.pool == nil { // a member of a fixed gang need not pass its StartID on
		l = s.lifeOf(m.Member)
	}
	if l == nil || l.evicted && l.unreported == nil {
		return
	}
	l.evicted, l.note = true, poolctl.EvictedNote+m.Why
	if l.unreported = &m; !m.StacksFollow {
		l.reportEviction(ctx)
		l.killHung()
	}
}

// reportEviction tells the parent, when the stacks have come or the member has exited first.
func (l *life) reportEviction(ctx actor.Context) {
	m := l.unreported
	if m == nil {
		return
	}
	where := fault.Text(stacks.Where(m.Stacks))
	emit(ctx, messages.MemberEvicted{
		Member: m.Member, Attempt: l.attempt, StartID: l.start.ID, Why: m.Why, Where: where, Stacks: m.Stacks,
	})
	if l.unreported = nil; where != "" {
		l.note += "; it was in " + where
	}
}

// lifeOf returns the start that a member of the last epoch is, or nil if that has ended.
// The root's news comes in order, so no later epoch has given the seat to another.
func (s *supervisor) lifeOf(m messages.Member) *life {
	if s.pool != nil {
		return s.pool.holder(m.Rank)
	}
	if l := s.lives[m.Rank]; l != nil && (m.Since == 0 || m.Since > l.after) {
		return l
	}
	return nil
}

// killHung spares a process that is under a debugger, or writes a core file.
func (l *life) killHung() {
	if handle, ok := l.Handle.(process.Freezable); ok {
		handle.KillFrozen()
	} else {
		l.Kill()
	}
}
