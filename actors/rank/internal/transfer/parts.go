package transfer

import (
	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

// Parts is what messages, calls and collectives are each built on.
type Parts struct {
	Peers      *peers.Set
	Requests   *requests.Table
	Sender     *Sender
	Receiver   *Receiver
	MaxMessage int
}

// CheckLength returns an error for a length above MaxMessage.
func (p *Parts) CheckLength(length int) *messages.Error {
	if length > p.MaxMessage {
		return fault.TooLarge(length, p.MaxMessage)
	}
	return nil
}

// Destination returns the contact for a request's data to a rank of its view. It
// returns nil after failing the request.
func (p *Parts) Destination(q *requests.Request, to, length int) (contact *groups.Contact) {
	err := q.View.CheckRank(to)
	if err == nil {
		err = p.CheckLength(length)
	}
	if err == nil {
		q.Seat = q.View.Seat(to)
		contact, err = q.View.Group.Reach(q.Seat)
	}
	if err != nil {
		p.Requests.Fail(q, err)
	}
	return contact
}
