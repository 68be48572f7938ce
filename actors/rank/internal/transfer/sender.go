package transfer

import (
	"slices"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/actors/rank/internal/queue"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Sender is the outgoing side of one epoch.
type Sender struct {
	peers    *peers.Set
	credits  []credit // by Peer.Index
	underWay underWay[Outgoing]
	ended    queue.Queue[*Outgoing]
	unsent   uint64 // counts those held back from a suspect, which have no stream

	// Envelopes are written here. A link encodes a frame before Send returns, and
	// fresh memory would be cold.
	frame wire.Frame
	parts wire.Parts
}

// Outgoing is data whose buffer is still needed.
type Outgoing struct {
	To *groups.Contact
	// Owner is set by whoever waits for the transfer to end.
	Owner SendOwner
	// Content is not 0 if other transfers have the same bytes, and is theirs too. It
	// lets them share one copy in shared memory.
	Content uint64

	key     streamKey
	lane    mesh.Lane
	data    []byte
	stage   stage
	attempt uint16
	// A tentative body is kept until the receiver is through with it. A committed
	// one is a copy, kept for a caller who has been told that it was sent.
	tentative, committed bool
	err                  *messages.Error
}

type stage uint8

const (
	offered stage = iota // the receiver has only the envelope
	moving               // the link has the body
	written              // all of a tentative body has left
	ended
)

// SendOwner waits for an Outgoing to end.
type SendOwner interface {
	// Sent is called once, unless the transfer is withdrawn.
	Sent(o *Outgoing, err *messages.Error)
}

// NewSender returns a sender with no credit for user data.
func NewSender(p *peers.Set) *Sender { return &Sender{peers: p} }

// Envelope returns an envelope that is good until Send.
func (s *Sender) Envelope(kind wire.Envelope_Kind, v *groups.View, number uint64) *wire.Envelope {
	s.parts.Envelope = wire.Envelope{Kind: kind, View: v.Key, Source: uint32(v.Rank), Number: number}
	return &s.parts.Envelope
}

// Signature returns memory for such an envelope's signature.
func (s *Sender) Signature() *wire.Signature { return &s.parts.Signature }

// Send returns nil if it is through with data already.
func (s *Sender) Send(to *groups.Contact, envelope *wire.Envelope, data []byte) *Outgoing {
	if pool.Scramble {
		defer s.scramble()
	}
	isCollective := envelope.GetKind() == wire.Envelope_COLLECTIVE
	lane := mesh.Low
	if isCollective {
		lane = mesh.High
	}
	to.NoteSent(envelope.GetKind() == wire.Envelope_MESSAGE)
	if to.Suspected { // earlier data may be lost, so none may follow it; the verdict ends this
		s.unsent++
		return s.track(&Outgoing{To: to, key: streamKey{stream: s.unsent}})
	}

	envelope.Length = uint64(len(data))
	s.frame.Body, s.parts.Body.Envelope = &s.parts.Body, envelope
	link, frame := s.peers.Connect(to.Peer), s.peers.Stamp(to.Peer, to.Group.Key, &s.frame)
	eager := perPeer(&s.credits, to.Peer).Spend(len(data), isCollective)
	if eager && len(data) <= mesh.MaxInline {
		link.Send(lane, frame, data)
		return nil
	}
	envelope.Stream, envelope.Pushed = link.NewStream(), eager
	o := s.track(&Outgoing{To: to, key: streamKey{link, envelope.GetStream()}, lane: lane, data: data})
	link.Send(lane, frame, nil)
	if eager {
		s.move(o)
	} else {
		s.peers.Expect(to.Seat) // its Pull
	}
	return o
}

func (s *Sender) scramble() {
	s.parts.Envelope = wire.Envelope{Kind: 0xdb, View: 0xdb, Number: 0xdb, Length: 0xdb}
	s.parts.Signature = wire.Signature{Op: 0xdb}
}

func (s *Sender) track(o *Outgoing) *Outgoing {
	o.To.BeginTransfer()
	s.underWay.add(o.key, o.To.Group, o)
	return o
}

// UnderWay reports whether the transfer has not ended.
func (o *Outgoing) UnderWay() bool { return o.stage != ended }

// stamp addresses a frame that belongs on the envelope's link.
func (s *Sender) stamp(o *Outgoing, frame *wire.Frame) *wire.Frame {
	return s.peers.Stamp(o.To.Peer, o.To.Group.Key, frame)
}

func (s *Sender) move(o *Outgoing) {
	o.stage = moving
	frame := s.stamp(o, &wire.Frame{Body: &wire.Frame_Payload{Payload: &wire.Body{}}})
	o.key.link.Stream(s.peers.Port, o.lane, o.key.attempt(o.attempt), frame, o.data)
}

// stop takes the body back from the link, and reports whether all of it had left.
func (o *Outgoing) stop() (late bool) {
	return o.stage == written || o.stage == moving && o.key.link.Withdraw(o.key.attempt(o.attempt))
}

func (s *Sender) end(o *Outgoing, err *messages.Error) {
	o.stage, o.data, o.err = ended, nil, err
	s.underWay.remove(o.key, o.To.Group, o)
	o.To.EndTransfer()
	s.ended.Push(o)
}

// abort ends a transfer with err, unless all of it has left.
func (s *Sender) abort(o *Outgoing, err *messages.Error) {
	if o.stop() {
		err = nil
	} else if o.key.link != nil {
		o.key.link.Send(o.lane, s.stamp(o, &wire.Frame{Body: &wire.Frame_Retract{Retract: &wire.Retract{Stream: o.key.stream}}}), nil)
	}
	s.end(o, err)
}

// Withdraw gives the owner its buffer back at once. It reports whether it came too
// late, so that the peer gets all of the data; otherwise the peer gets none.
func (s *Sender) Withdraw(o *Outgoing) (late bool) {
	o.Owner = nil
	if o.tentative && o.stage != ended && o.To.Group.Cause() == nil {
		if o.stop() {
			// The receiver may have paused, and then needs the body again.
			o.stage, o.data, o.committed = written, slices.Clone(o.data), true
			o.key.link.Send(mesh.Urgent, s.stamp(o, handover(o.key, wire.Handover_COMMITTED)), nil)
			return true
		}
		o.stage = offered
	}
	if o.stage != ended {
		s.abort(o, groups.ErrClosed())
	}
	return o.err == nil
}

// OnPull sends a body that the peer asks for, or fails one that it refuses.
func (s *Sender) OnPull(link peers.Link, pull *wire.Pull) {
	o := s.underWay.byStream[streamKey{link, pull.GetStream()}]
	switch {
	case o == nil || o.stage != offered:
	case pull.GetWorkDone():
		s.abort(o, o.To.Group.ErrWorkDone(o.To.Seat))
	case pull.GetLimit() != 0:
		s.abort(o, fault.New(messages.ErrTooLarge, nil, "%d bytes are above the limit of %s, which is %d (MaxMessage)",
			len(o.data), s.peers.Who(o.To.Seat), pull.GetLimit()))
	case o.Content != 0 && link.Share(o.key.stream, s.stamp(o, &wire.Frame{}), o.data, o.Content):
		s.end(o, nil)
	default:
		o.tentative, o.attempt = pull.GetTentative(), uint16(pull.GetAttempt())
		s.move(o)
	}
}

// OnSent takes in that the link has written all of a body.
func (s *Sender) OnSent(link peers.Link, stream uint64) {
	switch o := s.underWay.byStream[keyOfBody(link, stream)]; {
	case o == nil || o.stage != moving || o.key.attempt(o.attempt) != stream:
	case o.tentative:
		o.stage = written
	default:
		s.end(o, nil)
	}
}

// OnHandover takes in what a receiver has done with a tentative body.
func (s *Sender) OnHandover(link peers.Link, h *wire.Handover) {
	switch o := s.underWay.byStream[streamKey{link, h.GetStream()}]; {
	case o == nil:
	case h.GetStep() == wire.Handover_RECEIVED:
		o.stop()
		s.end(o, nil)
	case h.GetStep() == wire.Handover_PAUSED:
		o.stop()
		o.stage = offered
		o.To.NoteSent(false) // so that Close asks again whether the peer wants it: see OnFlushed
	}
}

// OnCredit takes in what a peer grants.
func (s *Sender) OnCredit(from *peers.Peer, granted *wire.Credit) {
	perPeer(&s.credits, from).Add(int(granted.GetUser()), int(granted.GetCollective()))
}

// OnMembersClosed fails the transfers to members that have closed a group.
func (s *Sender) OnMembersClosed(g *groups.Group) {
	for o := range s.underWay.of(g) {
		if g.HasClosed(o.To.Seat) {
			s.abort(o, g.ErrPeerClosed(o.To.Seat))
		}
	}
}

// OnFlushed is for a peer that has seen every envelope of a closing group. What it
// has not pulled by now, it has no room for.
func (s *Sender) OnFlushed(g *groups.Group, p *peers.Peer) {
	for o := range s.underWay.of(g) {
		if o.To.Peer == p && o.stage == offered && !o.committed {
			s.abort(o, groups.ErrClosed())
		}
	}
}

// Drop withdraws the transfers of a group that has ended.
func (s *Sender) Drop(g *groups.Group) {
	for o := range s.underWay.of(g) {
		o.Owner = nil
		s.abort(o, groups.ErrClosed())
	}
	delete(s.underWay.byGroup, g)
}

// FollowUp tells one owner that its transfer has ended, and reports whether any had.
func (s *Sender) FollowUp() bool {
	o, ok := s.ended.Pop()
	if ok && o.Owner != nil {
		o.Owner.Sent(o, o.err)
	}
	return ok
}
