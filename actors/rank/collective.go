package rank

import (
	"errors"
	"slices"

	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/messages/wire"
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

// run is one collective on one rank.
type run struct {
	*request
	epoch *epoch
	plan  *collective.Plan
	// A split makes the group with that key.
	color    int
	childKey uint64

	next      int // step
	incoming  []incoming
	shipments []*shipment
	// unfinished counts the current step's transfers, and one more while it is
	// being set up.
	unfinished int
	signature  *wire.Signature
}

// incoming is a transfer that the current step receives.
type incoming struct {
	schedule.Transfer
	parcel *parcel
}

func planFor(v *view, message any) (*collective.Plan, *messages.Error) {
	switch m := message.(type) {
	case messages.Broadcast:
		return v.planner.Broadcast(collective.Broadcast, m.From, m.Data)
	case messages.BroadcastInto:
		return v.planner.Broadcast(collective.BroadcastInto, m.From, m.Buf)
	case messages.AllGather:
		return v.planner.AllGather(m.Data)
	case messages.AllGatherInto:
		return v.planner.AllGatherInto(collective.AllGatherInto, m.Buf)
	case messages.AllReduce:
		return v.planner.AllReduce(m.Values, m.Op)
	case messages.Split:
		return v.planner.Split(m.Color, m.Key)
	case messages.Finish:
		return v.planner.Barrier(collective.Finish)
	}
	return v.planner.Barrier(collective.Barrier)
}

// enter begins a collective, or queues it behind those that are unfinished.
func (e *epoch) enter(q *request, message any) {
	v, o := q.view, &q.view.order
	plan, err := planFor(v, message)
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
	r := &run{request: q, epoch: e, plan: plan, color: messages.NoColor}
	if split, ok := message.(messages.Split); ok && split.Color != messages.NoColor {
		r.color, r.childKey = split.Color, deriveKey(v, 's', int(q.seq), split.Color)
		e.unborn[r.childKey] = nil
	}
	o.recent[q.seq%uint64(len(o.recent))] = plan.Signature
	o.queue = append(o.queue, r)
	e.rank.wait(q, r)

	for _, p := range o.early[q.seq] {
		e.checkSignature(v, q.seq, int(p.envelope.GetSource()), collective.SignatureOf(p.envelope.GetSignature()))
	}
	e.answerRollCall(v, q.seq)
	if len(o.queue) == 1 {
		e.advance(v)
	}
	if !q.answered {
		e.rank.wakeBy(q.since.Add(e.unhurried(rollCallAfter)))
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

func (e *epoch) onCollectiveData(p *parcel) {
	v, o, number := p.view, &p.view.order, p.envelope.GetNumber()
	source, theirs := int(p.envelope.GetSource()), collective.SignatureOf(p.envelope.GetSignature())
	finished := number <= o.entered-uint64(len(o.queue))
	switch {
	case !e.checkSignature(v, number, source, theirs), v.group.closing != nil:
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
		case r.next == len(r.plan.Steps):
			r.complete()
		default:
			r.begin(r.plan.Steps[r.next])
		}
	}
}

func (r *run) begin(step schedule.Step) {
	e, v := r.epoch, r.view
	r.next++
	r.unfinished = 1 + len(step.Recv)
	r.incoming, r.shipments = slices.Grow(r.incoming[:0], len(step.Recv)), r.shipments[:0]
	for _, t := range step.Recv {
		r.incoming = append(r.incoming, incoming{Transfer: t})
	}
	if early := v.order.early[r.seq]; early != nil && len(step.Recv) > 0 {
		delete(v.order.early, r.seq)
		for _, p := range early {
			if r.answered {
				e.discard(p)
			} else if !r.claim(p) {
				v.order.early[r.seq] = append(v.order.early[r.seq], p)
			}
		}
	}
	for _, t := range step.Send {
		if !r.answered {
			r.send(t)
		}
	}
	for _, in := range r.incoming {
		if rank := v.world(in.Peer); in.parcel == nil && !r.answered {
			if e.hasClosed(v.group, rank) {
				r.needs(rank)
			} else if v.group.contacts[rank] == nil {
				e.mendSoon(v.group)
			}
		}
	}
	r.unfinished--
}

func (r *run) send(t schedule.Transfer) {
	e, v := r.epoch, r.view
	rank := v.world(t.Peer)
	to, err := e.reach(v.group, rank)
	if err != nil {
		r.needs(rank)
		return
	}
	if r.signature == nil {
		r.signature = r.plan.Signature.Wire()
	}
	envelope := &wire.Envelope{Kind: wire.Envelope_COLLECTIVE, View: v.key, Source: uint32(v.me()), Number: r.seq, Signature: r.signature}
	if s := e.ship(v.group, to, envelope, r.plan.Outgoing(t)); s != nil {
		r.unfinished++
		r.shipments = append(r.shipments, s)
		s.done = func(err *messages.Error) {
			if err != nil {
				r.needs(rank)
			}
			r.transferred()
		}
	}
}

// claim takes a parcel if the current step waits for one from its sender.
func (r *run) claim(p *parcel) bool {
	for i := range r.incoming {
		in := &r.incoming[i]
		if in.parcel != nil || in.Peer != int(p.envelope.GetSource()) {
			continue
		}
		in.parcel = p
		if dst, err := r.plan.Expect(in.Transfer, p.length); err != nil {
			r.reject(p.from.rank, err)
		} else {
			r.epoch.take(p, r, dst)
		}
		return true
	}
	return false
}

func (r *run) arrived(*parcel) { r.transferred() }

// retracted has nothing to do: the sender has ended the collective, and will say why.
func (r *run) retracted(p *parcel) {
	for i := range r.incoming {
		if r.incoming[i].parcel == p {
			r.incoming[i].parcel = nil
		}
	}
}

func (r *run) transferred() {
	if r.unfinished--; r.unfinished == 0 || r.answered {
		r.epoch.advance(r.view)
	}
}

// absorb takes in what the last step has received, and reports whether all is well.
func (r *run) absorb() bool {
	for i := range r.incoming {
		in := &r.incoming[i]
		p, kept := in.parcel, false
		if !p.borrowed {
			var err error
			if kept, err = r.plan.Absorb(in.Transfer, p.data); err != nil {
				r.reject(p.from.rank, err)
				return false
			}
		}
		if in.parcel = nil; kept {
			r.epoch.keep(p)
		} else {
			r.epoch.discard(p)
		}
	}
	r.incoming = r.incoming[:0]
	return true
}

// reject poisons the group over data from a rank that the collective cannot use.
func (r *run) reject(from int, err error) {
	e := r.epoch
	cause := fault.Cause(wire.Cause_MISMATCH, []int{e.rank.cfg.Rank, from}, "in %s #%d, %s sent %v", r.op, r.seq, e.who(from), err)
	if large, ok := errors.AsType[*messages.Error](err); ok {
		cause = e.tooLarge(r.op, r.seq, large)
	}
	e.poison(r.view.group, cause)
}

func (e *epoch) tooLarge(op string, number uint64, err *messages.Error) *wire.Cause {
	return fault.Cause(wire.Cause_TOO_LARGE, nil, "%s #%d is too large for %s: %v", op, number, e.who(e.rank.cfg.Rank), err.Err)
}

func (r *run) complete() {
	e, v := r.epoch, r.view
	data, parts, err := r.plan.Result()
	if err != nil {
		r.reject(e.rank.cfg.Rank, err)
		return
	}
	if r.plan.Signature.WaitsForAll() {
		v.order.allEntered = r.seq
	}
	reply := messages.Reply{Data: data, Parts: parts}
	if r.childKey != 0 {
		reply.Group = e.completeSplit(r.childKey, v, r.plan.Colored(r.color)).describe()
	}
	if r.plan.Signature.Op() == collective.Finish {
		e.rank.lastWord = fault.OfRefusal(fault.Finished(), e.size())
	}
	r.withdraw()
	e.rank.answer(r.request, reply)
}

// withdraw takes the collective out of its view's order.
func (r *run) withdraw() bool {
	o := &r.view.order
	if i := slices.Index(o.queue, r); i >= 0 {
		o.queue = slices.Delete(o.queue, i, i+1)
	}
	for _, s := range r.shipments {
		s.withdraw()
	}
	for i := range r.incoming {
		if p := r.incoming[i].parcel; p != nil {
			r.incoming[i].parcel = nil
			r.epoch.discard(p)
		}
	}
	if r.childKey != 0 {
		r.epoch.endSplit(r.childKey, r.view.group)
	}
	return false
}

// awaited returns the world ranks that the current step waits for.
func (r *run) awaited() []int {
	var ranks []int
	for _, in := range r.incoming {
		if in.parcel == nil || in.parcel.transit != nil {
			ranks = append(ranks, r.view.world(in.Peer))
		}
	}
	for _, s := range r.shipments {
		if r.epoch.shipments[s.key] == s {
			ranks = append(ranks, s.to.rank)
		}
	}
	return ranks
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
