package collectives

import (
	"slices"
	"time"

	"github.com/muster/muster/actors/rank/internal/clock"
	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
)

// rollCalls finds out who has entered those of a view's collectives that last long.
type rollCalls struct {
	order *order
	open  collective.RollCalls
	timer clock.Timer
}

// crowd returns how many of the view's ranks may have to share a machine.
func (c *rollCalls) crowd() int { return min(len(c.order.view.Members), c.order.Peers.Table.Crowd) }

func (c *rollCalls) dueAt(r *run) time.Time { return r.since.Add(collective.RollCallAfter(c.crowd())) }

// expect is for a collective that has to wait. A timer that is left over from an
// earlier one will do, so quick collectives never move it.
func (c *rollCalls) expect(r *run) { c.order.clock.By(&c.timer, c.dueAt(r)) }

// passed reports whether a collective is over here, in a way which shows that every
// rank has entered it.
func (c *rollCalls) passed(number uint64) bool { return number <= c.order.allEntered }

func (c *rollCalls) tend() {
	o, now := c.order, c.order.clock.Now()
	if !o.view.Group.Healthy() {
		return
	}
	if len(o.queue) > 0 && o.queue[0].path == byLinks { // a board shows who has entered
		if r := o.queue[0]; now.Before(c.dueAt(r)) {
			c.expect(r)
		} else {
			c.begin(r.number, o.view.Rank, r.plan.Signature)
			c.answer(r.number)
		}
	}
	for number, call := range ordered.All(c.open) {
		if c.passed(number) {
			delete(c.open, number)
			continue
		}
		if due := call.Next(); !due.IsZero() && !now.Before(due) {
			news := &wire.RollCall{Number: number, Entered: call.Entered, Claimant: uint32(call.Claimant), Signature: call.Signature.Wire(&wire.Signature{})}
			c.tell(news, c.dueToHear(call, now))
		}
		o.clock.By(&c.timer, call.Next())
	}
}

// begin returns the roll call of a collective, or nil for one too old to keep.
func (c *rollCalls) begin(number uint64, claimant int, sig collective.Signature) *collective.RollCall {
	v := c.order.view
	return c.open.Open(number, collective.RollCall{
		Claimant: claimant, Signature: sig, Began: c.order.clock.Now(), Crowd: c.crowd(), IsTop: v.Layout.Position(v.Rank) == 0,
	})
}

// dueToHear returns the seats that should get a roll call's news now.
func (c *rollCalls) dueToHear(call *collective.RollCall, now time.Time) ranges.Set {
	v := c.order.view
	parent, children := v.Layout.Relatives(v.Rank)
	up, down, around := call.Due(now)
	var ranks []int
	if up {
		ranks = append(ranks, parent)
	}
	if down {
		ranks = append(ranks, children...)
	}
	if around {
		skip := func(rank int) bool { return rank == parent || v.Group.Doubtful(v.Seat(rank)) }
		ranks = append(append(ranks, v.Layout.Rank(0)), v.Layout.Neighbours(v.Rank, skip)...)
	}
	seats := v.Seats(ranks)
	if down {
		seats = append(seats, call.Others...)
	}
	return ranges.Of(seats...)
}

func (c *rollCalls) tell(news *wire.RollCall, seats ranges.Set) {
	v := c.order.view
	news.View, news.Members = v.Key, v.InGroup
	for _, seat := range seats.Ranks() {
		if !v.Group.Healthy() {
			return
		}
		if to, _ := v.Group.Reach(seat); to != nil {
			// Urgent frames would starve the very collective in question.
			c.order.Peers.Send(to.Peer, mesh.High, v.Group.Key, &wire.Frame{Body: &wire.Frame_RollCall{RollCall: news}})
		}
	}
}

func (c *rollCalls) hear(seat int, news *wire.RollCall) {
	v, now := c.order.view, c.order.clock.Now()
	number, claimant, sig := news.GetNumber(), int(news.GetClaimant()), collective.SignatureOf(news.GetSignature())
	if claimant >= len(v.Members) || !c.order.agrees(number, claimant, sig) {
		return
	}
	entered := ranges.FromWire(news.GetEntered(), len(v.Members))
	reply := func(entered ranges.Set) {
		c.tell(&wire.RollCall{Number: number, Entered: entered, Claimant: news.GetClaimant(), Signature: news.GetSignature()}, ranges.Of(seat))
	}
	if c.passed(number) {
		if all := ranges.Of().Complement(len(v.Members)); len(entered) > 0 && !slices.Equal(entered, all) {
			reply(all)
		}
		return
	}
	call := c.begin(number, claimant, sig)
	if call == nil {
		return
	}
	switch parent, children := v.Layout.Relatives(v.Rank); {
	case parent >= 0 && v.Seat(parent) == seat:
		call.FromAbove(entered, now)
	case slices.Contains(v.Seats(children), seat):
		reply(nil) // so that the child does not take itself for an orphan
		call.FromBelow(entered, now)
	default:
		call.FromOther(seat, entered, now)
	}
	c.answer(number)
}

// answer adds this rank to a collective's roll call, if there is one and it has entered.
func (c *rollCalls) answer(number uint64) {
	o, call := c.order, c.open[number]
	if call == nil {
		return
	}
	if number <= o.entered && o.agrees(number, call.Claimant, call.Signature) {
		call.FromBelow(ranges.Of(o.view.Rank), o.clock.Now())
	}
	o.clock.By(&c.timer, call.Next())
}

// absent returns up to limit seats that are not known to have entered a collective.
// Known is false until a roll call has had time to find out.
func (c *rollCalls) absent(number uint64, limit int) (seats ranges.Set, known bool) {
	v, call := c.order.view, c.open[number]
	if call == nil || !call.Settled(c.order.clock.Now()) {
		return nil, false
	}
	absent := v.Seats(call.Entered.Complement(len(v.Members)).First(limit))
	return ranges.Of(slices.DeleteFunc(absent, v.Group.HasClosed)...), true
}
