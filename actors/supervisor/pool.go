package supervisor

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/supervisor/internal/ledger"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/poolctl"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/starts"
	"github.com/muster/muster/messages"
)

// pool is the part of a supervisor whose members take any seat. It carries out what its
// ledger decides.
type pool struct {
	s      *supervisor
	ledger *ledger.Ledger

	lastCharge charge
	lost       []messages.MemberExited // for the verdict
	early      []messages.MemberExited // ended with nil, which is a loss if the job goes on
	closedIn   uint64                  // the last epoch that a member has closed
	succeeded  bool

	supplied bool // its Member is a poolctl.Supplier, which has that much patience
	patience time.Duration
	// enough counts the looks that have found MinSize, and inShortage is set if the last did not.
	enough     int
	inShortage bool
}

func newPool(s *supervisor) *pool {
	_, supplied := s.cfg.Member.(poolctl.Supplier)
	return &pool{s: s, supplied: supplied, ledger: ledger.New(ledger.Config{
		Size: s.cfg.Size, Spares: s.cfg.Spares, Target: cmp.Or(s.cfg.Target, s.cfg.Size), Supplied: supplied,
	})}
}

// begin is for a root that listens for the first time.
func (p *pool) begin(ctx actor.Context) {
	p.s.enter(running)
	if supplier, ok := p.s.cfg.Member.(poolctl.Supplier); ok {
		system, self := ctx.ActorSystem(), ctx.Self()
		p.patience = supplier.Supply(func(news any) { tell(system, self, news) })
	} else if p.s.cfg.Root.LastEpoch == 0 {
		p.s.tellRoot(ctx, rootctl.StartOver{}) // no rank can be left from an earlier root
	}
	p.settle(ctx)
}

// receive reports whether the message was one for a pool.
func (p *pool) receive(ctx actor.Context) bool {
	switch m := ctx.Message().(type) {
	case rootctl.Seated:
		p.seated(ctx, m)
	case rootctl.Released:
		if start := p.ledger.Find(m.Start); start != nil {
			p.ledger.Release(start)
			p.seeOut(ctx, p.s.lives[start.Slot])
		}
	case messages.Resize:
		if answerResize(ctx, &p.s.cfg, m) {
			p.ledger.Resize(m.Target)
		}
	case poolctl.Open:
		for _, slot := range m.Slots {
			p.ledger.Open(slot)
		}
	case poolctl.Adopt:
		p.adopt(ctx, m)
	case poolctl.Leave:
		for _, slot := range m.Slots {
			p.ledger.Close(slot)
		}
	case poolctl.Lose:
		p.lose(ctx, m)
	case poolctl.Complete:
		p.ledger.Complete()
	default:
		return false
	}
	p.settle(ctx)
	return true
}

// settle follows any change: it ends the gang, or starts who is missing and tells the root.
func (p *pool) settle(ctx actor.Context) {
	s := p.s
	if s.phase != running {
		return
	}
	if over, success := p.ledger.Over(); over {
		p.conclude(ctx, success)
		return
	}
	var fresh []*life
	if !s.finished && !s.root.ended && (!p.closing() || p.ledger.Broken()) {
		for _, slot := range p.ledger.Balance() {
			fresh = append(fresh, p.newLife(slot, rand.Text(), s.budget.Attempt()))
		}
	}
	if !p.supplied && p.ledger.Empty() {
		p.conclude(ctx, false)
		return
	}
	if plan, changed := p.ledger.Plan(); changed {
		plan.MinSize, plan.Closed, plan.AwaitClosed = s.cfg.MinSize, p.closedIn, true
		s.tellRoot(ctx, plan) // first, so that the root knows of every start that checks in
	}
	for _, l := range fresh {
		s.launch(ctx, l)
	}
	p.watchShortage(ctx)
}

func (p *pool) newLife(slot int, id string, attempt int) *life {
	l := &life{slot: slot, rank: messages.AnyRank, attempt: attempt, after: p.s.root.epoch, start: starts.Start{ID: id}}
	l.entry = p.ledger.Add(l.start.Number(), slot)
	return l
}

func (p *pool) adopt(ctx actor.Context, m poolctl.Adopt) {
	if p.s.lives[m.Slot] != nil || p.s.phase != running {
		return
	}
	p.ledger.Open(m.Slot)
	l := p.newLife(m.Slot, m.StartID, m.Attempt)
	p.ledger.Adopt(l.entry, m.Seat, m.Epoch)
	if p.s.launch(ctx, l); m.Epoch != 0 {
		l.rank, l.after = m.Seat, m.Epoch-1
	}
}

// seated takes in who is in an epoch, and tells the parent what has changed.
func (p *pool) seated(ctx actor.Context, m rootctl.Seated) {
	s := p.s
	for _, holder := range m.Members {
		if holder.Start == starts.Process().Number() {
			s.cancel(ctx, fault.Invalid("%s has joined without its Seat.StartID, by which a pool knows its members", fault.Who(holder.Member)))
			return
		}
	}
	if m.Epoch > p.ledger.Epoch() {
		for _, exit := range p.early {
			p.noteLost(exit)
		}
		p.early = nil
	}
	moved, seats := p.ledger.Seat(m)
	for _, start := range moved {
		l, seat := s.lives[start.Slot], messages.AnyRank
		if p.ledger.Holds(start) {
			l.rank, seat = start.Seat, start.Seat
		}
		emit(ctx, messages.MemberSeated{StartID: l.start.ID, Rank: seat, Epoch: m.Epoch})
	}
	if seats != nil {
		emit(ctx, messages.Resized{Epoch: m.Epoch, Seats: seats})
	}
	s.root.epoch = max(s.root.epoch, m.Epoch)
	for _, l := range s.lives {
		if !p.ledger.Holds(l.entry) {
			l.after = m.Epoch
		}
	}
}

// holder returns the start that holds a seat in the last epoch, or nil.
func (p *pool) holder(seat int) *life {
	for _, l := range p.s.lives {
		if l.rank == seat && p.ledger.Holds(l.entry) {
			return l
		}
	}
	return nil
}

// seeOut gives a start that has been told to leave half of Grace to do so by itself.
func (p *pool) seeOut(ctx actor.Context, l *life) {
	s := p.s
	s.after(ctx, s.cfg.Grace/2, func(ctx actor.Context) {
		if s.lives[l.slot] == l {
			s.stopMembers(ctx, func(other *life) bool { return other != l })
		}
	})
}

// closed takes in that a member has closed its group. The root then turns the spares away.
func (p *pool) closed(ctx actor.Context, epoch uint64) {
	if epoch <= p.closedIn {
		return
	}
	p.closedIn = epoch
	for _, l := range p.s.lives {
		if l.entry.Epoch == 0 {
			p.ledger.Release(l.entry)
		}
	}
	p.ledger.Replan()
	p.settle(ctx)
}

// closing reports whether the members are closing the last epoch.
func (p *pool) closing() bool { return p.closedIn != 0 && p.closedIn == p.ledger.Epoch() }

func (p *pool) tooFew() bool { return p.ledger.Left() < p.s.cfg.minSize() }

// watchShortage ends a supplied gang that stays below MinSize for all of its patience.
func (p *pool) watchShortage(ctx actor.Context) {
	s, watched := p.s, p.inShortage
	if p.inShortage = p.tooFew(); !p.inShortage {
		p.enough++
		return
	}
	if watched || p.patience == 0 || p.enough == 0 && p.ledger.Epoch() == 0 {
		return
	}
	enough := p.enough
	s.after(ctx, p.patience, func(ctx actor.Context) {
		if p.enough == enough && !s.finished && !s.root.whole {
			s.cancel(ctx, fault.New(messages.ErrLost, nil, "%s, and none came within %v", p.shortage(), p.patience))
		} else if p.enough == enough { // the others may only be slow to tell of themselves
			p.inShortage = false
			p.watchShortage(ctx)
		}
	})
}

func (p *pool) shortage() string {
	left, least := p.ledger.Left(), p.s.cfg.minSize()
	return fmt.Sprintf("the group is down to %d of the %d ranks that it needs, and waits for %d more", left, least, least-left)
}

// answerResize reports whether it has accepted the request.
func answerResize(ctx actor.Context, cfg *Config, m messages.Resize) bool {
	reply, to := messages.Reply{}, ctx.Sender()
	if err := cfg.checkTarget("the Target of Resize", m.Target); err != nil {
		reply.Err, to = fault.In("resize", 0, err), cmp.Or(to, ctx.Parent())
	}
	mailbox.NewOutbox(ctx).Send(to, reply)
	return reply.Err == nil
}
