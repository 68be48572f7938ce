package collectives

import (
	"errors"
	"fmt"

	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
)

// maxWaitedFor keeps the status of a large job small.
const maxWaitedFor = 64

// absent returns up to limit seats that are not known to have entered the collective.
func (r *run) absent(limit int) (seats ranges.Set, known bool) {
	if s := r.order.sharing; s.isOn(r) {
		return s.current.absent(limit)
	}
	return r.order.rollCalls.absent(r.number, limit)
}

// WaitsFor returns the seats that have not entered the collective or, until that is
// known, those that its current step waits for.
func (r *run) WaitsFor() ranges.Set {
	if absent, _ := r.absent(maxWaitedFor); len(absent) > 0 {
		return absent
	}
	return ranges.Of(r.awaited()...)
}

// HeldUpBy sets the ranks that are known to have entered apart.
func (r *run) HeldUpBy() (h requests.Holdup) {
	var absent ranges.Set
	absent, h.Certain = r.absent(len(r.order.view.Members))
	for _, seat := range r.awaited() {
		if h.Certain && !absent.Has(seat) {
			h.Entered = append(h.Entered, seat)
		} else {
			h.Late = append(h.Late, seat)
		}
	}
	return h
}

// Cancel poisons the group, since the others could not complete the collective.
func (r *run) Cancel(c requests.Cancellation) {
	g := r.order.view.Group
	switch _, leaving := errors.AsType[fault.Leaving](c.Reason); {
	case c.Poison != nil:
		g.PoisonAs(c.Poison, c.Err)
	case leaving: // the peers recover as from a kill
		g.PoisonBecause(fault.Lost(r.order.Peers.Me(), "it is leaving: %v", c.Reason), c.Reason)
	default:
		g.PoisonBecause(r.order.queue[0].timedOut(c), c.Reason) // any other only waits for its turn
	}
}

// timedOut returns a poison that blames the ranks which have not entered.
func (r *run) timedOut(c requests.Cancellation) *wire.Cause {
	p := r.order.Peers
	absent, known := r.absent(len(r.order.view.Members))
	what := fmt.Sprintf("%v #%d", r.plan.Signature.Op(), r.number)
	gaveUp := fmt.Sprintf("%s gave up after %v: %v", p.Who(p.Seat), c.Waited, c.Reason)
	switch {
	case absent.Len() == 1:
		return fault.Cause(wire.Cause_ABORTED, absent.Ranks(), "%s has not entered %s; %s", p.Who(absent.Ranks()[0]), what, gaveUp)
	case absent.Len() > 1:
		return fault.Cause(wire.Cause_ABORTED, absent.Ranks(), "%s have not entered %s; %s", absent.Named(), what, gaveUp)
	case known:
		return fault.Cause(wire.Cause_ABORTED, nil, "in %s, %s; every rank had entered it", what, gaveUp)
	}
	return fault.Cause(wire.Cause_ABORTED, nil, "in %s, %s", what, gaveUp)
}
