package peers

import (
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Stamp fills in the header of a frame to a peer. Group is 0 for a frame about none.
func (s *Set) Stamp(p *Peer, group uint64, frame *wire.Frame) *wire.Frame {
	_, frame.To = s.Table.Where(p.number)
	frame.From, frame.Rank = s.Port.Number(), uint32(s.Seat)
	frame.EpochId, frame.Group = s.EpochID, group
	return frame
}

// Connect returns the link to a peer, dialing it if there is none.
func (s *Set) Connect(p *Peer) Link {
	if p.Link == nil {
		place, _ := s.Table.Where(p.number)
		p.Link = s.Dial(mesh.Address{Endpoint: place.GetEndpoint(), HostPort: place.GetAddr(), BesideRoot: place.GetBesideRoot()})
	}
	return p.Link
}

// Send sends a frame in a lane.
func (s *Set) Send(p *Peer, lane mesh.Lane, group uint64, frame *wire.Frame) {
	s.Connect(p).Send(lane, s.Stamp(p, group, frame), nil)
}

// Tell sends a frame ahead of all data.
func (s *Set) Tell(p *Peer, group uint64, frame *wire.Frame) { s.Send(p, mesh.Urgent, group, frame) }

// TellRoot sends the root a frame about this epoch.
func (s *Set) TellRoot(frame *wire.Frame) {
	frame.EpochId = s.EpochID
	s.Root.Send(frame, nil)
}

// SendTable answers a peer that has heard of the epoch, but lacks its table.
func (s *Set) SendTable(p *Peer) {
	frame := &wire.Frame{Body: &wire.Frame_Table{Table: &wire.Formed{Epoch: s.Table.Epoch}}}
	s.Connect(p).Send(mesh.Urgent, s.Stamp(p, 0, frame), s.Table.Encoded)
}

// Sender returns the peer that sent a frame, or nil unless the frame belongs to
// this epoch.
func (s *Set) Sender(link Link, frame *wire.Frame) *Peer {
	seat := int(frame.GetRank())
	if frame.GetRank() == wire.NoSeat { // it asks for the table, which will tell it
		seat, _ = s.Table.SeatAt(link.Peer(), frame.GetFrom())
	}
	number, held := s.Table.Number(seat)
	if frame.GetEpochId() != s.EpochID || !held {
		return nil
	}
	if place, port := s.Table.Where(number); place.GetEndpoint() != link.Peer() || port != frame.GetFrom() {
		return nil
	}
	return s.Get(seat)
}

// Hear notes that a frame has come from the peer.
func (p *Peer) Hear(link Link, frame *wire.Frame) {
	if p.Link == nil {
		p.Link = link
	}
	if frame.GetWantTable() == nil { // else the peer is not in the epoch yet
		p.Heard, p.Aware, p.OutOfTouch = true, true, p.Suspected
	}
}

// Disconnect returns the peers that were behind a link which has failed or, if port
// is not 0, behind that port at its far end.
func (s *Set) Disconnect(link Link, port uint32) (affected []*Peer) {
	for _, p := range s.all {
		if _, theirs := s.Table.Where(p.number); p.Link == link && (port == 0 || port == theirs) {
			p.Link = nil
			affected = append(affected, p)
		}
	}
	return affected
}

// Expect says that a request waits for a frame from a seat, or from AnyRank, so that its
// caller may poll for it. It is only a hint.
func (s *Set) Expect(seat int) {
	const fewPeers = 8
	switch p := s.bySeat[seat]; {
	case s.Poll == nil:
	case p != nil:
		s.Poll(p.Link)
	case seat == messages.AnyRank && len(s.all) <= fewPeers:
		for _, p := range s.all {
			if p.Link != nil && !s.IsMe(p.Seat) {
				s.Poll(p.Link)
			}
		}
	default:
		s.Poll(nil)
	}
}
