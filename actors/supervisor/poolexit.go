package supervisor

import (
	"cmp"
	"errors"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/supervisor/internal/ledger"
	"github.com/muster/muster/actors/supervisor/internal/restart"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/poolctl"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/messages"
)

// maxLost bounds Verdict.Lost. The earliest go first.
const maxLost = 4096

// A charge is an incident that has counted against a pool's budget.
type charge struct {
	epoch uint64 // in which the first to fail last held a seat
	at    time.Time
}

func (p *pool) lose(ctx actor.Context, m poolctl.Lose) {
	p.s.exits.judgeAll(ctx)
	for _, slot := range m.Slots {
		p.ledger.Close(slot)
	}
	for _, slot := range m.Slots {
		if l := p.s.lives[slot]; l != nil {
			p.s.exited(ctx, exited{l, cmp.Or(m.Cause, errors.New("was lost with its machine"))})
		}
	}
}

// exited takes in the end of a start.
func (p *pool) exited(ctx actor.Context, l *life, exit messages.MemberExited) {
	s, start := p.s, l.entry
	s.tellRoot(ctx, rootctl.Dead{Start: start.Number, Seat: start.Seat, Epoch: start.Epoch})
	held := p.ledger.Holds(start)
	if start.Epoch == 0 && p.ledger.Epoch() > 0 && (s.finished || s.phase != running) {
		p.ledger.Release(start) // a spare at the end
	}
	kind := p.ledger.Remove(start, exit.Err != nil)
	exit.Dismissed = kind == ledger.Dismissed
	emit(ctx, exit)

	switch {
	case exit.Dismissed:
		if p.closing() && s.cfg.Policy == RestartNever {
			p.ledger.Forgo(l.slot)
		}
	case kind == ledger.Done && !held && start.Epoch != 0:
		p.noteLost(exit)
	case kind != ledger.Done && !held && (p.succeeded || s.finished):
		// The work was finished without it, so its incident counts but cannot end the gang.
		p.noteLost(exit)
		if now := time.Now(); kind == ledger.Failed && !p.follows(l, now) && s.budget.Charge(now) {
			p.lastCharge = charge{start.Epoch, now}
		}
	case s.phase != running:
		if held || !exit.Stopped {
			s.incident.Exited(exit)
		}
	case kind == ledger.Done:
		if s.incident.Exited(exit); held {
			p.early = append(p.early, exit)
		}
		s.watchStranded(ctx)
	default:
		p.noteLost(exit)
		p.failed(ctx, l, exit, held, kind == ledger.Failed)
	}
}

func (p *pool) noteLost(exit messages.MemberExited) {
	if exit.Err = cmp.Or(exit.Err, fault.ErrUnfinished); exit.Rank != messages.AnyRank {
		p.lost = append(p.lost[max(len(p.lost)+1-maxLost, 0):], exit)
	}
}

// follows reports whether a failure belongs to the last incident. The group may have
// formed again before an exit is known, so members go by the epoch that lost them.
func (p *pool) follows(l *life, now time.Time) bool {
	switch {
	case p.lastCharge.at.IsZero() || l.attempt >= p.s.budget.Attempt():
		return false
	case l.entry.Epoch == 0:
		return now.Sub(p.lastCharge.at) < restart.Aftermath
	}
	return l.entry.Epoch == p.lastCharge.epoch
}

// failed applies the policy to a start that has failed by itself, or else with its machine.
func (p *pool) failed(ctx actor.Context, l *life, exit messages.MemberExited, held, byItself bool) {
	s, now := p.s, time.Now()
	replaced := byItself && s.cfg.Policy == RestartFailed && !s.finished
	if byItself && !replaced {
		p.ledger.Forgo(l.slot)
	}
	follows, tooFew := p.follows(l, now), p.tooFew() && !s.finished
	aside := !held && s.root.whole // it has no bearing on the epoch at work
	if !aside {
		if !follows && s.incident.Failed() && !s.stragglers.remain() {
			s.incident = restart.Incident{} // what is known belongs to the incident before
		}
		s.incident.Exited(exit)
		s.root.whole = s.root.whole && !held
	}
	charged := !follows && (byItself || tooFew)
	switch {
	case errors.Is(exit.Err, messages.ErrCannotStart):
		s.gaveUp = cannotStart
	case held && s.finished:
		s.gaveUp = afterFinish
	case s.root.ended && !s.finished, held && p.closing() && len(p.ledger.Done()) > 0:
		s.gaveUp = s.finishers().reason()
	case tooFew && !p.supplied:
		s.gaveUp = p.shortage() + ", but none will be started"
	case charged && !s.budget.Charge(now):
		s.gaveUp = s.cfg.limitReached()
	default:
		if charged {
			p.lastCharge = charge{l.entry.Epoch, now}
		}
		if charged && p.supplied {
			emit(ctx, poolctl.Charged{Incidents: s.budget.Attempt()})
		}
		if replaced { // or else the gang shrinks, which is up to the root
			p.replace(ctx, l.slot, exit, follows)
		}
		s.watchStranded(ctx)
		s.stragglers.watch(ctx)
		return
	}
	if aside {
		s.incident = restart.Incident{}
		s.incident.Exited(exit)
		s.root.whole = false // the group has nothing to explain
	}
	s.stopAfterFailure(ctx)
}

// replace announces the start that settle makes, and delays it in a slot that keeps failing.
func (p *pool) replace(ctx actor.Context, slot int, exit messages.MemberExited, follows bool) {
	s := p.s
	exit.Note = s.incident.Note(exit)
	restarted := messages.Restarted{Ranks: seatOf(exit), Attempt: s.budget.Attempt(), Cause: exit}
	if !follows {
		restarted.Delay = s.budget.Delay(slot, time.Now())
	}
	if emit(ctx, restarted); restarted.Delay > 0 {
		p.ledger.Rest(slot, true)
		s.after(ctx, restarted.Delay, func(ctx actor.Context) {
			p.ledger.Rest(slot, false)
			p.settle(ctx)
		})
	}
}

// conclude ends a gang whose last epoch has no member left.
func (p *pool) conclude(ctx actor.Context, success bool) {
	s := p.s
	switch {
	case success:
		p.succeeded = true
		s.enter(stopping)
		// A member that was left out may be about to say why.
		s.stopMembers(ctx, func(l *life) bool { return l.entry.Epoch != 0 })
		s.after(ctx, s.cfg.Grace/2, func(ctx actor.Context) { s.stopMembers(ctx, nobody) })
	case s.incident.Failed():
		if s.gaveUp = s.finishers().reason(); s.finished {
			s.gaveUp = afterFinish
		}
		s.root.whole = false
		s.stopAfterFailure(ctx)
	default:
		s.cancel(ctx, s.finishers().err())
		return
	}
	if len(s.lives) == 0 {
		s.close(ctx)
	}
}

// stranded reports whether no further epoch can form.
func (p *pool) stranded() bool {
	return p.s.finished && len(p.ledger.Done()) > 0 || !p.supplied && p.tooFew()
}
