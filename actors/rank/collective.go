package rank

import (
	"errors"

	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// order is the sequence of one view's collectives.
type order struct {
	entered    uint64 // counts those called, and so numbers them
	allEntered uint64 // the last that every rank is known to have entered
	queue      []*run // the first is running
	// recent has the signatures of the last few, by number.
	recent [8]collective.Signature
	// early holds data that no step has asked for yet, by number.
	early     map[uint64][]*parcel
	rollCalls collective.RollCalls
	quit      *wire.Quit // from which on none can complete
}

// signature returns that of a collective, if this rank has entered it lately.
func (o *order) signature(number uint64) (sig collective.Signature, known bool) {
	if len(o.queue) > 0 && number >= o.queue[0].seq && number <= o.entered {
		return o.queue[number-o.queue[0].seq].plan.Signature, true
	}
	return o.recent[number%uint64(len(o.recent))], number > 0 && number <= o.entered && o.entered-number < uint64(len(o.recent))
}

// enter begins a collective, or queues it behind those that are unfinished.
func (e *epoch) enter(q *request, message any) {
	v, o := q.view, &q.view.order
	call, _ := collective.Parse(message)
	r := e.rank.spares.run.take()
	*r = run{request: q, epoch: e, color: call.Color, incoming: r.incoming[:0]}
	plan := &r.plan
	err := v.planner.Plan(&call, plan)
	if err != nil && errors.Is(err, messages.ErrTooLarge) {
		// The others may not know of this rank's length, and would wait for ever.
		e.poison(v.group, e.tooLarge(q.op, o.entered+1, err))
		err = v.group.err
	}
	if err != nil {
		e.rank.fail(q, err)
		return
	}
	o.entered++
	q.seq = o.entered
	if r.color != messages.NoColor {
		r.childKey = deriveKey(v, 's', int(q.seq), r.color)
		e.unborn[r.childKey] = nil
	}
	o.recent[q.seq%uint64(len(o.recent))] = plan.Signature
	o.queue = append(o.queue, r)
	e.rank.wait(q, r)

	for _, p := range o.early[q.seq] {
		e.checkSignature(v, q.seq, p.source, p.signature)
	}
	e.answerRollCall(v, q.seq)
	if len(o.queue) == 1 {
		e.advance(v)
	}
	if !q.answered {
		e.rank.wakeBy(r.rollCallAt())
	}
}

// checkSignature poisons the group if another rank of the view has called
// something else than this one. It reports whether they agree, as far as is known.
func (e *epoch) checkSignature(v *view, number uint64, other int, theirs collective.Signature) bool {
	mine, known := v.order.signature(number)
	if !known || mine == theirs || other >= len(v.members) {
		return true
	}
	me := e.rank.cfg.Rank
	e.poison(v.group, fault.Cause(wire.Cause_MISMATCH, []int{me, v.world(other)},
		"as collective #%d, %s called %v, but %s called %v", number, e.who(v.world(other)), theirs, e.who(me), mine))
	return false
}

func (e *epoch) onCollectiveData(p *parcel, envelope *wire.Envelope) {
	number, source, theirs := envelope.GetNumber(), int(envelope.GetSource()), collective.SignatureOf(envelope.GetSignature())
	p.number, p.source, p.signature = number, source, theirs
	v, o := p.view, &p.view.order
	finished := number <= o.entered-uint64(len(o.queue))
	switch {
	case !e.checkSignature(v, number, source, theirs), v.group.closing != nil:
		e.discard(p)
	case theirs.Op() == collective.Finish && e.rank.finished(): // see finishEarly
		e.discard(p)
	case o.quit != nil && number >= o.quit.GetNumber():
		e.discard(p)
		e.sendQuit(v, p.from.rank)
	case finished:
		e.discard(p)
		e.poison(v.group, fault.Cause(wire.Cause_MISMATCH, []int{e.rank.cfg.Rank, p.from.rank},
			"as collective #%d, %s called %v, but %s called something else", number, e.who(p.from.rank), theirs, e.who(e.rank.cfg.Rank)))
	case len(o.queue) > 0 && o.queue[0].seq == number && o.queue[0].claim(p):
	default:
		if o.early == nil {
			o.early = map[uint64][]*parcel{}
		}
		o.early[number] = append(o.early[number], p)
		if p.transit != nil && p.transit.pulled {
			e.fetch(p, nil)
		}
	}
}

// advance runs the view's collectives until one has to wait.
func (e *epoch) advance(v *view) {
	for o := &v.order; len(o.queue) > 0 && o.queue[0].unfinished == 0 && v.group.healthy(); {
		r := o.queue[0]
		switch {
		case r.plan.Signature.Op() == collective.Finish && e.rank.finished():
			r.withdraw()
			e.rank.answer(r.request, messages.Reply{})
		case o.quit != nil && r.seq >= o.quit.GetNumber():
			r.quit()
		case !r.absorb():
		default:
			if step, more := r.plan.Next(); more {
				r.begin(step)
			} else {
				r.complete()
			}
		}
	}
}

// finishEarly ends a Finish that some other rank has already passed.
func (e *epoch) finishEarly() {
	for _, q := range e.rank.pending {
		if r, ok := q.task.(*run); ok && r.plan.Signature.Op() == collective.Finish {
			r.withdraw()
			e.rank.answer(q, messages.Reply{})
		}
	}
}
