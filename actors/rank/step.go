package rank

import (
	"errors"
	"slices"

	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// run is one collective on one rank.
type run struct {
	*request
	epoch *epoch
	plan  collective.Plan
	// A split makes the group with that key.
	color    int
	childKey uint64

	incoming  []incoming
	shipments []*shipment
	// unfinished counts the current step's transfers, and one more while it is
	// being set up.
	unfinished int
}

// incoming is a transfer that the current step receives.
type incoming struct {
	schedule.Transfer
	parcel *parcel
}

func (r *run) begin(step schedule.Step) {
	e, v := r.epoch, r.view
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
	var content uint64
	if step.FansOut() {
		content = newID()
	}
	for _, t := range step.Send {
		if !r.answered {
			r.send(t, content)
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

func (r *run) send(t schedule.Transfer, content uint64) {
	e, v := r.epoch, r.view
	rank := v.world(t.Peer)
	to, err := e.reach(v.group, rank)
	if err != nil {
		r.needs(rank)
		return
	}
	envelope := e.newEnvelope(wire.Envelope_COLLECTIVE, v, r.seq)
	envelope.Signature = r.plan.Signature.Wire(&e.stationery.Signature)
	if s := e.ship(v.group, to, envelope, r.plan.Outgoing(t)); s != nil {
		s.content = content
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
		if in.parcel != nil || in.Peer != p.source {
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
		p.release()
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
	reply, err := r.plan.Result()
	if err != nil {
		r.reject(e.rank.cfg.Rank, err)
		return
	}
	if r.plan.Signature.WaitsForAll() {
		v.order.allEntered = r.seq
	}
	if r.childKey != 0 {
		reply.Group = e.completeSplit(r.childKey, v, r.plan.Colored(r.color)).describe()
	}
	if r.plan.Signature.Op() == collective.Finish {
		e.rank.lastWord = fault.OfRefusal(fault.Finished(), e.size())
	}
	// A frame that waits for the new group may be a poison. The caller must get
	// the group first, or could never close it.
	born := r.childKey
	r.childKey = 0
	r.withdraw()
	r.plan.Release()
	r.shipments = nil // they have the caller's buffers
	e.rank.spares.run.put(r)
	e.rank.answerAndReuse(r.request, reply)
	if born != 0 {
		e.endSplit(born, v.group)
	}
}

// withdraw takes the collective out of its view's order.
func (r *run) withdraw() bool {
	o := &r.view.order
	if i := slices.Index(o.queue, r); i >= 0 {
		o.queue = slices.Delete(o.queue, i, i+1)
	}
	if len(o.queue) > 0 { // its alarm may have passed while it waited for its turn
		r.epoch.rank.wakeBy(o.queue[0].rollCallAt())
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
