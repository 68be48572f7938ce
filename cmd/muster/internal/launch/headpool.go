package launch

import (
	"errors"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/internal/poolctl"
	"github.com/muster/muster/messages"
)

// headPool is the conductor under --restart failed and never. It supplies one supervisor's
// pool with the slots of up to MAX workers.
type headPool struct {
	exactLimit
	h    *head
	tell func(news any) // nil until the supervisor listens
	// adopting has the starts of an earlier head that the supervisor has yet to ask for.
	adopting map[string]lifeOrder
	byNumber map[int]*machine // those whose slots the supervisor knows
	closed   map[*machine]bool
	byStart  map[string]*headLife // those whose exit has yet to come back from the supervisor
}

func newHeadPool(h *head) *headPool {
	p := &headPool{h: h, adopting: map[string]lifeOrder{}, byNumber: map[int]*machine{}, closed: map[*machine]bool{}, byStart: map[string]*headLife{}}
	for _, m := range h.fleet.roster {
		if m.gone {
			h.noteLost("lost: the ranks of the launcher on " + m.String() + ", which exited while the job had no root")
			for range h.terms.slots() {
				h.publish(history.Event{Kind: history.Loss, Cause: history.Machine, Text: "a process " + m.loss().Text})
			}
			h.story.broken()
		}
	}
	t, lostBefore := h.terms, h.memory.Lost
	cfg := supervisor.Config{
		Size: h.nodes.Max * t.Ranks, MinSize: h.nodes.Min * t.Ranks, Member: p,
		Policy: policyOf(t.Restart, t.MaxRestarts), MaxRestarts: t.MaxRestarts, PriorRestarts: h.memory.Charged,
	}
	h.supervise(cfg, p.observe, func(v messages.Verdict) {
		if cfg.Policy == supervisor.RestartNever {
			v.Restarts = 0
		}
		h.story.blamed(v.Culprit)
		h.end(judgeWith(v, lostBefore))
	})
	return p
}

// OwnsRoot implements poolctl.Exclusive.
func (*headPool) OwnsRoot() {}

// Supply implements poolctl.Supplier.
func (p *headPool) Supply(tell func(news any)) time.Duration {
	h := p.h
	h.mu.Lock()
	defer h.mu.Unlock()
	p.tell = tell
	// The roster's come first, since the pool learns the last epoch from them.
	for _, m := range slices.Concat(h.fleet.roster, h.fleet.machines) {
		if m.link != nil && !m.working && (m.busy() || slices.Contains(h.fleet.roster, m)) {
			p.adopt(m)
		}
	}
	tell(poolctl.Complete{})
	h.fleet.touchAll()
	h.woken.ring()
	return h.terms.NodeTimeout + time.Second // the head's own wait says more
}

func (p *headPool) ready() bool { return p.tell != nil && len(p.adopting) == 0 }

func (p *headPool) slotsOf(m *machine) (slots []int) {
	for slot := range p.h.terms.slots() {
		slots = append(slots, m.number*p.h.terms.slots()+slot)
	}
	return slots
}

// adopt takes over the processes of a worker, and the exits that no supervisor has dealt with.
func (p *headPool) adopt(m *machine) {
	m.working, p.byNumber[m.number] = true, m
	slots := p.slotsOf(m)
	open := slices.Clone(slots)
	for _, state := range m.report.Lives {
		o := state.Order
		// The supervisor would never ask for the second start of a slot, or with an ID.
		_, repeated := p.adopting[o.StartID]
		if repeated || o.Slot < 0 || o.Slot >= len(slots) || !slices.Contains(open, slots[o.Slot]) ||
			o.Epoch != 0 && (o.LastSeat < 0 || o.LastSeat >= p.h.nodes.Max*p.h.terms.Ranks) {
			continue
		}
		if o.Judged && policyOf(p.h.terms.Restart, p.h.terms.MaxRestarts) == supervisor.RestartFailed {
			continue
		}
		if open = slices.DeleteFunc(open, func(slot int) bool { return slot == slots[o.Slot] }); !o.Judged {
			p.adopting[o.StartID] = o
			p.tell(poolctl.Adopt{Slot: slots[o.Slot], StartID: o.StartID, Attempt: o.Attempt, Seat: o.LastSeat, Epoch: o.Epoch})
		}
	}
	p.tell(poolctl.Open{Slots: open})
}

func (p *headPool) Start(_ actor.Context, seat supervisor.Seat, exit func(error)) supervisor.Handle {
	h := p.h
	h.mu.Lock()
	defer h.mu.Unlock()
	m := p.byNumber[seat.Slot/h.terms.slots()]
	if m == nil {
		return nil // its loss is on its way to the supervisor
	}
	life := &headLife{mu: &h.mu, machine: m, exit: exit, lifeOrder: lifeOrder{
		order: order{Rank: messages.AnyRank, Attempt: seat.Attempt, StartID: seat.StartID},
		Slot:  seat.Slot % h.terms.slots(), Size: seat.Size, Seat: messages.AnyRank,
	}}
	m.lives[life.Slot], p.byStart[seat.StartID] = life, life
	if o, adopted := p.adopting[seat.StartID]; adopted {
		life.Seat, life.LastSeat, life.Epoch = o.Seat, o.LastSeat, o.Epoch
		if delete(p.adopting, seat.StartID); p.ready() {
			for _, m := range h.fleet.machines {
				p.heard(m)
			}
			h.fleet.touchAll()
		}
	}
	m.touch()
	return life
}

func (p *headPool) heard(m *machine) {
	if !p.ready() || !m.working {
		return
	}
	if m.report.Leaving && !p.closed[m] {
		p.closed[m] = true
		p.tell(poolctl.Leave{Slots: p.slotsOf(m)})
	}
	m.passExits()
}

func (p *headPool) step(now time.Time) {
	h := p.h
	if !p.ready() {
		return
	}
	places := h.nodes.Max
	for _, m := range h.fleet.those(func(m *machine) bool { return m.working }) {
		switch {
		case m.link == nil && p.givesUp(m, now):
			p.lose(m)
		case m.present(), m.link == nil && now.Sub(m.awayAt) < min(h.terms.FailureTimeout, headWait): // time to dial again
			places--
		}
	}
	for _, m := range h.fleet.those(func(m *machine) bool { return m.present() && !m.working }) {
		if places > 0 && h.interrupt == nil {
			m.working, m.surplus, p.byNumber[m.number] = true, false, m
			p.tell(poolctl.Open{Slots: p.slotsOf(m)})
			places--
		} else {
			m.waitAsSurplus(h.nodes)
		}
	}
}

// givesUp reports whether a worker that is away counts as lost. While the job's last
// epoch may be going on with it, that takes until it has ended its ranks by itself.
func (p *headPool) givesUp(m *machine, now time.Time) bool {
	h, away := p.h, now.Sub(m.awayAt)
	switch {
	case m.gone, m.anyLife(func(l *headLife) bool { return l.order.Kill && l.Frozen == 0 }):
		return true
	case !slices.Contains(h.fleet.roster, m):
		return away >= h.terms.FailureTimeout || m.anyLife(func(l *headLife) bool { return l.order.Stop || l.Epoch != 0 }) // it was left out
	}
	return away >= h.terms.NodeTimeout+h.terms.Grace && len(h.doubts()) == 0
}

func (p *headPool) lose(m *machine) {
	p.tell(poolctl.Lose{Slots: p.slotsOf(m), Cause: m.loss()})
	for _, life := range m.lives {
		if !life.ended && life.Epoch != 0 {
			p.h.noteLost(lostLine(messages.MemberExited{Rank: life.LastSeat, Err: m.loss()}))
		}
	}
	m.working = false
	clear(m.lives) // so it kills them, should it return
	delete(p.byNumber, m.number)
	delete(p.closed, m)
}

func (p *headPool) observe(event any) {
	h := p.h
	h.announce(eventLines(event, policyOf(h.terms.Restart, h.terms.MaxRestarts), h.terms.MaxRestarts, h.nodes.Max*h.terms.Ranks)...)
	switch e := event.(type) {
	case messages.MemberSeated:
		if life := p.byStart[e.StartID]; life != nil {
			if life.Seat = e.Rank; e.Rank != messages.AnyRank {
				life.LastSeat, life.Epoch = e.Rank, e.Epoch
			}
			life.machine.touch()
		}
	case messages.Formed:
		seated := map[*machine]bool{}
		for _, life := range p.byStart {
			if life.Seat != messages.AnyRank {
				life.Epoch, seated[life.machine] = e.Epoch, true
			}
		}
		h.memory.Roster = h.fleet.enrol(h.fleet.those(func(m *machine) bool { return seated[m] }))
		p.step(time.Now()) // so that the workers hear of the epoch and of its losses at once
	case messages.MemberEvicted:
		if life := p.byStart[e.StartID]; life != nil && !life.order.Kill {
			life.killFrozen() // even if its worker is away for now
		}
	case poolctl.Charged:
		h.memory.Charged = e.Incidents
		h.remember()
	case messages.MemberExited:
		delete(p.byStart, e.StartID)
		if _, own := errors.AsType[*messages.ExitError](e.Err); own && !e.Dismissed && !e.Stopped && e.Rank != messages.AnyRank {
			h.noteLost(lostLine(e))
		}
	}
}
