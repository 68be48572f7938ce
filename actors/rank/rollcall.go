package rank

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/messages/wire"
	"github.com/muster/muster/netio"
)

const (
	// rollCallAfter is the wait from which a collective costs diagnostic frames.
	rollCallAfter = time.Second
	// rollCallBatch gathers news, so that it crosses each link only a few times.
	rollCallBatch = 20 * time.Millisecond
	// rollCallSettles is how long a roll call takes to cross a large group.
	rollCallSettles = 300 * time.Millisecond
	// Thousands of ranks on one host are slow for want of cores, and a roll call
	// would make them slower. For each crowd of them, it takes its time again.
	crowd = 8192
)

// unhurried stretches one of the roll call's delays to suit this host.
func (e *epoch) unhurried(delay time.Duration) time.Duration {
	return delay + delay*time.Duration(e.table.Layout.HostSize(e.rank.cfg.Rank))/crowd
}

func (e *epoch) tendRollCalls(v *view, now time.Time) {
	o := &v.order
	if len(o.queue) > 0 && e.rank.due(o.queue[0].since.Add(e.unhurried(rollCallAfter)), now) {
		r := o.queue[0]
		o.rollCalls.Open(r.seq, v.me(), r.plan.Signature, now)
		e.answerRollCall(v, r.seq)
	}
	for number, call := range o.rollCalls {
		if o.passed(number) {
			delete(o.rollCalls, number)
			continue
		}
		if !v.group.healthy() || !e.rank.due(call.TellAt, now) {
			continue
		}
		call.TellAt = time.Time{}
		body := &wire.Frame_RollCall{RollCall: &wire.RollCall{
			View: v.key, Number: number, Entered: call.Entered,
			Signature: call.Signature.Wire(), Claimant: uint32(call.Claimant), Members: v.inGroup,
		}}
		for _, rank := range e.neighbours(v) {
			if c, _ := e.reach(v.group, rank); c != nil {
				// Urgent frames would starve the very collective in question.
				frame := &wire.Frame{Body: body}
				e.address(c.peer, v.group.key, frame).Send(netio.High, frame, nil)
			}
		}
	}
}

func (e *epoch) onRollCall(g *group, heard *wire.RollCall) {
	v := g.view(heard.GetView())
	if v.members == nil {
		e.populateSubset(v, heard.GetMembers())
	}
	number, claimant, sig := heard.GetNumber(), int(heard.GetClaimant()), collective.SignatureOf(heard.GetSignature())
	if claimant >= len(v.members) || !e.checkSignature(v, number, claimant, sig) || v.order.passed(number) {
		return
	}
	if call := v.order.rollCalls.Open(number, claimant, sig, time.Now()); call != nil {
		e.mergeRollCall(call, ranges.FromWire(heard.GetEntered(), len(v.members)))
		e.answerRollCall(v, number)
	}
}

// answerRollCall adds this rank to a collective's roll call, if there is one and
// it has entered.
func (e *epoch) answerRollCall(v *view, number uint64) {
	call := v.order.rollCalls[number]
	if call == nil {
		return
	}
	if number <= v.order.entered && e.checkSignature(v, number, call.Claimant, call.Signature) {
		e.mergeRollCall(call, ranges.Of(v.me()))
	}
}

// mergeRollCall adds ranks, and has any news passed on: the later, the longer it is.
func (e *epoch) mergeRollCall(call *collective.RollCall, entered ranges.Set) {
	const boundsPerBatch = 64
	if call.Merge(entered) && call.TellAt.IsZero() {
		call.TellAt = time.Now().Add(e.unhurried(rollCallBatch * time.Duration(1+len(call.Entered)/boundsPerBatch)))
		e.rank.wakeBy(call.TellAt)
	}
}

// passed reports whether a collective is over here, in a way which shows that
// every rank has entered it.
func (o *order) passed(number uint64) bool { return number <= o.allEntered }

// absent returns up to limit world ranks that are not known to have entered a
// collective. Known is false until a roll call has had time to find out.
func (r *run) absent(limit int) (ranks ranges.Set, known bool) {
	v := r.view
	call := v.order.rollCalls[r.seq]
	if call == nil || time.Since(call.Began) < rollCallSettles {
		return nil, false
	}
	absent := call.Entered.Complement(len(v.members)).First(limit)
	for i, rank := range absent {
		absent[i] = v.world(rank)
	}
	return ranges.Of(slices.DeleteFunc(absent, func(rank int) bool { return r.epoch.hasClosed(v.group, rank) })...), true
}

// giveUp poisons the group of a collective whose caller will wait no longer.
func (e *epoch) giveUp(r *run, reason error, waited time.Duration) {
	r = r.view.order.queue[0] // any other only waits for its turn
	absent, known := r.absent(e.size())
	gaveUp := fmt.Sprintf("%s gave up after %v: %v", e.who(e.rank.cfg.Rank), waited, reason)
	cause := fault.Cause(wire.Cause_ABORTED, nil, "in %s #%d, %s", r.op, r.seq, gaveUp)
	switch {
	case absent.Len() == 1:
		cause = fault.Cause(wire.Cause_ABORTED, absent.Ranks(), "%s has not entered %s #%d; %s", e.who(int(absent[0])), r.op, r.seq, gaveUp)
	case absent.Len() > 1:
		cause = fault.Cause(wire.Cause_ABORTED, absent.Ranks(), "%s have not entered %s #%d; %s", absent.Named(), r.op, r.seq, gaveUp)
	case known:
		cause.Text += "; every rank had entered it"
	}
	g := r.view.group
	e.poisonAs(g, cause, fault.Also(fault.OfCause(cause, e.size()), opaque{reason}))
}
