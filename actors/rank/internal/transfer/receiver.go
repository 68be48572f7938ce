package transfer

import (
	"container/list"
	"math"
	"unsafe"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/actors/rank/internal/queue"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
)

// handoverLevel is the protocol level that has tentative pulls.
const handoverLevel = 2

// Receiver is the incoming side of one epoch.
type Receiver struct {
	peers      *peers.Set
	maxMessage int
	budget     budget
	accounts   []account // by Peer.Index
	underWay   underWay[Incoming]
	offers     list.List // of the *Incoming that wait for room in the budget

	news    queue.Queue[news]
	topUps  queue.Queue[*peers.Peer]
	hasRoom bool // more than at the last look at the offers
}

// news is a body that has arrived, or will not.
type news struct {
	in        *Incoming
	retracted bool
}

// NewReceiver returns a receiver that holds up to maxUnexpected bytes unasked.
func NewReceiver(p *peers.Set, maxMessage, maxUnexpected int) *Receiver {
	return &Receiver{peers: p, maxMessage: maxMessage, budget: newBudget(maxUnexpected, len(p.Table.Members))}
}

// OnEnvelope returns the data that a frame announces, for the caller to take, hold
// or discard. It returns nil after dropping data that has no group, or may follow a gap.
func (r *Receiver) OnEnvelope(from *peers.Peer, g *groups.Group, link peers.Link, envelope *wire.Envelope, payload []byte) *Incoming {
	in := recycled.Get().(*Incoming)
	in.From, in.Length, in.Data = from, len(payload), payload
	eager := envelope.GetStream() == 0 || envelope.GetPushed()
	if envelope.GetStream() != 0 {
		in.Length, in.Data, in.streamed = int(min(envelope.GetLength(), math.MaxInt)), nil, true
	}
	if envelope.GetKind() == wire.Envelope_COLLECTIVE {
		in.onCredit = eager
	} else {
		if eager {
			r.budget.Spent(perPeer(&r.accounts, from), in.Length)
		}
		if g != nil {
			r.topUps.Push(from)
		}
	}
	if g == nil || from.Suspected {
		r.Discard(in)
		return nil
	}
	if in.View = g.View(envelope.GetView()); in.streamed {
		in.transit = &transit{key: streamKey{link, envelope.GetStream()}, pulled: eager}
		r.underWay.add(in.transit.key, g, in)
	}
	return in
}

// Take gets the body moving, into dst if that is not nil and it has not begun to. It
// reports whether all of it is here; otherwise the owner will be told.
func (r *Receiver) Take(in *Incoming, owner ReceiveOwner, dst []byte) (arrived bool) {
	if in.transit == nil {
		in.owner = nil
		return true
	}
	if in.owner = owner; in.Data == nil {
		r.fetch(in, dst)
	}
	return false
}

// Try is Take for an owner that may GiveBack. A body for which the budget has no room
// then stays the sender's until it has arrived.
func (r *Receiver) Try(in *Incoming, owner ReceiveOwner, dst []byte) (arrived bool) {
	switch {
	case in.Unasked() && !r.budget.Fits(in.Length):
		in.transit.tentative = r.peers.Table.Level >= handoverLevel
	case in.transit != nil: // its room is kept for it, in case it is given back
		r.charge(in)
	}
	return r.Take(in, owner, dst)
}

// GiveBack undoes Try. It frees a borrowed buffer, and loses nothing.
func (r *Receiver) GiveBack(in *Incoming) {
	t := in.transit
	switch in.owner = nil; {
	case t != nil && t.tentative && !t.committed:
		t.key.link.Forget(t.stream())
		r.tell(in, handover(t.key, wire.Handover_PAUSED))
		in.dropData()
		t.attempt++
		t.pulled, t.tentative = false, false
	case in.Borrowed:
		own := pool.Get(in.Length)
		if t == nil || !t.key.link.Expect(t.stream(), own) {
			copy(own, in.Data) // it has landed, though the news may still be in the mailbox
			if t != nil {
				t.copied = true
			}
		}
		in.Data, in.Borrowed = own, false
	}
}

// Hold keeps user data that nothing wants yet, and pulls it when the budget has room.
func (r *Receiver) Hold(in *Incoming, owner ReceiveOwner) {
	switch in.owner = owner; {
	case !in.Unasked() || r.budget.Fits(in.Length):
		r.holdNow(in)
	case in.transit.offer == nil && r.budget.MayFit(in.Length):
		in.transit.offer = r.offers.PushBack(in)
	}
}

// Postpone keeps a collective's data for a later step. It pulls none.
func (r *Receiver) Postpone(in *Incoming, owner ReceiveOwner) {
	if in.owner = owner; in.transit != nil && in.transit.pulled {
		r.fetch(in, nil)
	}
}

func (r *Receiver) holdNow(in *Incoming) {
	if r.charge(in); in.transit != nil && in.Data == nil {
		r.fetch(in, nil)
	}
}

func (r *Receiver) charge(in *Incoming) {
	if !in.held {
		in.held = true
		r.budget.Hold(in.Length)
	}
}

// fetch has the body land in dst, or else in a buffer of its own.
func (r *Receiver) fetch(in *Incoming, dst []byte) {
	t := in.transit
	r.unqueue(t)
	if in.Data, in.Borrowed = dst, dst != nil; dst == nil {
		in.Data = pool.Get(in.Length)
	}
	t.key.link.Expect(t.stream(), in.Data)
	if !t.pulled {
		t.pulled = true
		r.pull(in, &wire.Pull{Tentative: t.tentative, Attempt: uint32(t.attempt)})
	}
}

func (r *Receiver) pull(in *Incoming, pull *wire.Pull) {
	pull.Stream = in.transit.key.stream
	r.tell(in, &wire.Frame{Body: &wire.Frame_Pull{Pull: pull}})
}

// tell sends a frame on the link that the envelope came by.
func (r *Receiver) tell(in *Incoming, frame *wire.Frame) {
	in.transit.key.link.Send(mesh.Urgent, r.peers.Stamp(in.From, 0, frame), nil)
}

func (r *Receiver) unqueue(t *transit) {
	if t.offer != nil {
		r.offers.Remove(t.offer)
		t.offer = nil
	}
}

func (r *Receiver) endTransit(in *Incoming) {
	t := in.transit
	if t == nil {
		return
	}
	t.key.link.Forget(t.stream())
	if t.tentative {
		r.tell(in, handover(t.key, wire.Handover_RECEIVED))
	}
	r.unqueue(t)
	r.underWay.remove(t.key, in.View.Group, in)
	in.transit = nil
}

// Keep ends an Incoming, and returns its data for good.
func (r *Receiver) Keep(in *Incoming) []byte {
	data := in.Data
	in.Data = nil
	r.Discard(in)
	return data[:len(data):len(data)]
}

// Decline is Discard that also frees a sender which waits to be asked for the body.
func (r *Receiver) Decline(in *Incoming) {
	if in.Unasked() {
		r.pull(in, &wire.Pull{Limit: uint64(r.maxMessage)})
	}
	r.Discard(in)
}

// DeclineForGood is Decline for an unasked body that a rank whose work is done has no room for.
func (r *Receiver) DeclineForGood(in *Incoming) {
	r.pull(in, &wire.Pull{Limit: uint64(r.maxMessage), WorkDone: true})
	r.Discard(in)
}

// Discard ends an Incoming, unless it has ended, and gives its room to others.
func (r *Receiver) Discard(in *Incoming) {
	// A buffer in transit may be in a frame that is still in the mailbox, but
	// nothing will read it there.
	r.endTransit(in)
	in.dropData()
	in.owner, in.ended = nil, true
	if in.onCredit {
		in.onCredit = false
		r.grant(in.From, 0, perPeer(&r.accounts, in.From).FreeCollective(in.Length))
	}
	if in.held {
		in.held, r.hasRoom = false, true
		r.budget.Release(in.Length)
	}
}

func (r *Receiver) grant(to *peers.Peer, user, collective int) {
	if user+collective > 0 && to.Link != nil {
		r.peers.Tell(to, 0, &wire.Frame{Body: &wire.Frame_Credit{Credit: &wire.Credit{User: uint64(user), Collective: uint64(collective)}}})
	}
}

// OnBody takes in a stream that has arrived.
func (r *Receiver) OnBody(link peers.Link, stream uint64, payload []byte) {
	in := r.underWay.byStream[keyOfBody(link, stream)]
	if in == nil || in.transit.stream() != stream || len(payload) != in.Length {
		return
	}
	overtook := !in.transit.copied && unsafe.SliceData(payload) != unsafe.SliceData(in.Data)
	if r.endTransit(in); overtook { // it came before its buffer was ready
		in.dropData()
		in.Data = payload
	}
	r.news.Push(news{in: in})
}

// OnRetract takes in that a body will not come.
func (r *Receiver) OnRetract(link peers.Link, stream uint64) {
	if in := r.underWay.byStream[streamKey{link, stream}]; in != nil {
		r.news.Push(news{in: in, retracted: true})
	}
}

// OnHandover takes in that the sender of a tentative body can keep it no longer.
func (r *Receiver) OnHandover(link peers.Link, h *wire.Handover) {
	if in := r.underWay.byStream[streamKey{link, h.GetStream()}]; in != nil && h.GetStep() == wire.Handover_COMMITTED {
		if in.transit.committed = true; in.Unasked() {
			r.holdNow(in)
		}
	}
}

// OnMembersClosed gives up on the bodies of members that have closed a group.
func (r *Receiver) OnMembersClosed(g *groups.Group) {
	for in := range r.underWay.of(g) {
		if g.HasClosed(in.From.Seat) {
			r.news.Push(news{in: in, retracted: true})
		}
	}
}

// OnLeft takes back the credit of seats that have closed all of their groups.
func (r *Receiver) OnLeft(seats ranges.Set) {
	for i, p := range r.peers.All()[:len(r.accounts)] {
		if r.accounts[i].granted > 0 && seats.Has(p.Seat) {
			r.budget.Close(&r.accounts[i])
			r.hasRoom = true
		}
	}
}

// Drop discards what is still on its way into a group that has ended.
func (r *Receiver) Drop(g *groups.Group) {
	for in := range r.underWay.of(g) {
		r.Discard(in)
	}
	delete(r.underWay.byGroup, g)
}

// FollowUp tells one owner of its body, and reports whether there was news for any.
func (r *Receiver) FollowUp() bool {
	n, ok := r.news.Pop()
	if !ok {
		return false
	}
	switch in, owner := n.in, n.in.owner; {
	case n.retracted && in.transit != nil:
		in.transit.tentative = false // the sender expects no answer
		if r.Discard(in); owner != nil {
			owner.Retracted(in)
		}
	case !n.retracted && owner != nil:
		owner.Arrived(in)
	}
	return true
}

// Replenish pulls the offers that now fit the budget, and tops up the credit of the
// peers that have sent. It comes last, when all that can be freed has been.
func (r *Receiver) Replenish() {
	for r.hasRoom && r.offers.Len() > 0 {
		next := r.offers.Front().Value.(*Incoming)
		if !r.budget.Fits(next.Length) {
			break
		}
		r.holdNow(next)
	}
	r.hasRoom = false
	for p, ok := r.topUps.Pop(); ok; p, ok = r.topUps.Pop() {
		r.grant(p, r.budget.TopUp(perPeer(&r.accounts, p)), 0)
	}
}
