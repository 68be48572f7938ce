package collectives

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/actors/rank/internal/transfer"
	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Contents are unique in the process, since ranks on one endpoint share its memory.
var lastContent atomic.Uint64

// run is one collective on one rank.
type run struct {
	order   *order
	request *requests.Request // nil for an invalid call, which has been answered
	number  uint64
	since   time.Time
	path    path
	plan    collective.Plan // only its signature, on the board
	call    collective.Call // only on the board
	color   int
	split   groups.Split
	ballot  []byte // of an AllowResize

	// The transfers of the current step, and how many of them have not ended.
	incoming   []incoming
	outgoing   []*transfer.Outgoing
	unfinished int
}

type incoming struct {
	schedule.Transfer
	in *transfer.Incoming // nil until its envelope has come
}

func (r *run) begin(step schedule.Step) {
	o := r.order
	r.unfinished = len(step.Recv)
	r.incoming, r.outgoing = slices.Grow(r.incoming[:0], len(step.Recv)), r.outgoing[:0]
	for _, t := range step.Recv {
		r.incoming = append(r.incoming, incoming{Transfer: t})
	}
	if early := o.early[r.number]; early != nil && len(step.Recv) > 0 {
		if early = slices.DeleteFunc(early, r.claim); len(early) > 0 {
			o.early[r.number] = early
		} else {
			delete(o.early, r.number)
			o.lists.put(early)
		}
	}
	var content uint64
	if step.FansOut() {
		content = lastContent.Add(1)
	}
	g := o.view.Group
	for _, t := range step.Send {
		if step.Shared {
			content = lastContent.Add(1)
		}
		if g.Healthy() && !o.doomed(r.number) {
			r.send(t, content)
		}
	}
	for _, want := range r.incoming {
		if want.in != nil {
			continue
		}
		seat := o.view.Seat(want.Peer)
		switch o.Peers.Expect(seat); {
		case o.absentForGood(seat):
			r.needs(seat)
		case !g.Watches(seat):
			g.WatchSoon()
		}
	}
}

func (r *run) envelope() *wire.Envelope {
	sender := r.order.Sender
	envelope := sender.Envelope(wire.Envelope_COLLECTIVE, r.order.view, r.number)
	envelope.Signature = r.plan.Signature.Wire(sender.Signature())
	return envelope
}

func (r *run) send(t schedule.Transfer, content uint64) {
	v := r.order.view
	to, _ := v.Group.Reach(v.Seat(t.Peer))
	if to == nil || r.order.absentForGood(to.Seat) {
		r.needs(v.Seat(t.Peer))
	} else if out := r.order.Sender.Send(to, r.envelope(), r.plan.Outgoing(t)); out != nil {
		out.Owner, out.Content = r, content
		r.outgoing = append(r.outgoing, out)
		r.unfinished++
	}
}

// announceInvalid ends an invalid call by telling its neighbours in the tree. If any
// rank has made a valid one, some edge has one of each, and its ends see the mismatch.
func (r *run) announceInvalid() {
	o, v := r.order, r.order.view
	parent, relatives := v.Layout.Relatives(v.Rank)
	if parent >= 0 {
		relatives = append(relatives, parent)
	}
	for _, seat := range v.Seats(relatives) {
		if to, _ := v.Group.Reach(seat); to != nil {
			o.Sender.Send(to, r.envelope(), nil)
		}
	}
	o.remove(r)
	o.dropEarly(r.number)
}

// claim takes a peer's data if the current step waits for it.
func (r *run) claim(a arrival) bool {
	for i := range r.incoming {
		want := &r.incoming[i]
		if want.in != nil || want.Peer != a.source || a.signature != r.plan.Signature {
			continue
		}
		want.in = a.in
		if dst, err := r.plan.Expect(want.Transfer, a.in.Length); err != nil {
			r.reject(a.in.From.Seat, err)
		} else if r.order.Receiver.Take(a.in, r, dst) {
			r.transferred()
		}
		return true
	}
	return false
}

func (r *run) Arrived(*transfer.Incoming) { r.transferred() }

// Retracted leaves the step waiting: the sender has ended the collective, and will say why.
func (r *run) Retracted(in *transfer.Incoming) {
	for i := range r.incoming {
		if r.incoming[i].in == in {
			r.incoming[i].in = nil
		}
	}
}

func (r *run) Sent(out *transfer.Outgoing, err *messages.Error) {
	if err != nil {
		r.needs(out.To.Seat)
	}
	r.transferred()
}

func (r *run) transferred() {
	if r.unfinished--; r.unfinished == 0 {
		r.order.noteReady()
	}
}

// absorb takes in what the last step has received, and reports whether all is well.
func (r *run) absorb() bool {
	for i := range r.incoming {
		want := &r.incoming[i]
		in, kept := want.in, false
		if !in.Borrowed {
			var err error
			if kept, err = r.plan.Absorb(want.Transfer, in.Data); err != nil {
				r.reject(in.From.Seat, err)
				return false
			}
		}
		if want.in = nil; kept {
			r.order.Receiver.Keep(in)
		} else {
			r.order.Receiver.Discard(in)
		}
		in.Release()
	}
	r.incoming = r.incoming[:0]
	return true
}

// reject poisons the group over data from a seat that the collective cannot use.
func (r *run) reject(seat int, err error) {
	p := r.order.Peers
	cause := fault.Cause(wire.Cause_MISMATCH, []int{p.Seat, seat}, "in %v #%d, %s sent %v", r.plan.Signature.Op(), r.number, p.Who(seat), err)
	if large, ok := errors.AsType[*messages.Error](err); ok {
		cause = r.tooLarge(large)
	}
	r.order.view.Group.Poison(cause)
}

func (r *run) tooLarge(err *messages.Error) *wire.Cause {
	p := r.order.Peers
	return fault.Cause(wire.Cause_TOO_LARGE, nil, "%s #%d is too large for %s: %v", r.request.Op, r.number, p.Who(p.Seat), err.Err)
}

func (r *run) complete() {
	o := r.order
	reply, colored, err := r.result()
	if err != nil {
		r.reject(o.Peers.Seat, err)
		return
	}
	if r.resize() {
		return
	}
	if r.plan.Signature.WaitsForAll() {
		o.allEntered = r.number
	}
	if r.color != messages.NoColor {
		reply.Group = r.split.Open(colored).Describe()
	}
	o.finished = o.finished || r.plan.Signature.Op() == collective.Finish
	r.succeed(reply)
}

// result also returns the ranks of a split's color.
func (r *run) result() (reply messages.Reply, colored []int, err error) {
	if r.path == byBoard {
		x := r.order.sharing.loan.Exchange
		if reply.Data, reply.Parts = x.Result(); r.color != messages.NoColor {
			colored = x.Colored(r.color)
		}
	} else if reply, err = r.plan.Result(); err == nil && r.color != messages.NoColor {
		colored = r.plan.Colored(r.color)
	}
	return reply, colored, err
}

func (r *run) succeed(reply messages.Reply) {
	o := r.order
	r.Withdraw()
	o.Requests.Answer(r.request, reply)
	if *r = (run{incoming: r.incoming}); !pool.Scramble { // a test build never revives it, so that any use panics
		o.free = r
	}
}

// needs dooms a collective that needs a rank which has closed, or whose work is done.
func (r *run) needs(seat int) {
	v := r.order.view
	workDone := v.Group.HasStopped(seat) && !v.Group.HasClosed(seat)
	r.order.doom(&wire.Quit{View: v.Key, Number: r.number, Closed: uint32(seat), WorkDone: workDone})
}

// quit fails a doomed collective, and tells the ranks that would wait for this one in
// vain. The group stays healthy: closing is no failure.
func (r *run) quit() {
	o := r.order
	seats := o.view.Seats(r.plan.Peers())
	for _, a := range o.early[r.number] { // the plan may not know yet that these have data for it
		seats = append(seats, a.in.From.Seat)
	}
	for _, seat := range ranges.Of(seats...).Ranks() {
		o.sendQuit(seat)
	}
	g, seat := o.view.Group, int(o.quit.GetClosed())
	if o.sharing.stop(seat); o.quit.GetWorkDone() {
		o.Requests.Fail(r.request, g.ErrWorkDone(seat))
	} else {
		o.Requests.Fail(r.request, g.ErrPeerClosed(seat))
	}
	o.dropEarly(r.number)
}

// Withdraw takes the collective out of its view's order.
func (r *run) Withdraw() bool {
	o := r.order
	if o.remove(r); o.sharing.isOn(r) {
		o.sharing.current.end()
	}
	for _, out := range r.outgoing {
		o.Sender.Withdraw(out)
	}
	for i, want := range r.incoming {
		if r.incoming[i].in = nil; want.in != nil {
			o.Receiver.Discard(want.in)
		}
	}
	r.plan.Release()
	r.split.End()
	return false
}

func (r *run) Review() {
	g := r.order.view.Group
	if r.order.sharing.isOn(r) {
		r.order.noteReady()
		return
	}
	for _, seat := range r.awaited() {
		if r.order.absentForGood(seat) {
			r.needs(seat)
		} else if !g.Watches(seat) && !r.order.doomed(r.number) {
			g.Watch(seat)
		}
	}
}

// awaited returns the seats that the current step waits for.
func (r *run) awaited() (seats []int) {
	if s := r.order.sharing; s.isOn(r) {
		return s.current.awaited()
	}
	for _, want := range r.incoming {
		if want.in == nil || !want.in.Complete() {
			seats = append(seats, r.order.view.Seat(want.Peer))
		}
	}
	for _, out := range r.outgoing {
		if out.UnderWay() {
			seats = append(seats, out.To.Seat)
		}
	}
	return seats
}
