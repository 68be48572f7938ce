// Package calls has both ends of a call to a proxy: the calls that this rank makes,
// and those that it serves, with their backlog.
package calls

import (
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/actors/rank/internal/transfer"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Caller holds the calls that this rank has made in one epoch.
type Caller struct {
	transfer.Parts
	last uint64
	made map[uint64]*call // by number
}

type call struct {
	*Caller
	request *requests.Request
	number  uint64
	method  string
	out     *transfer.Outgoing // nil if the request left at once
	reply   *transfer.Incoming // while it is on the way
}

// NewCaller returns a caller that has made no call.
func NewCaller(parts transfer.Parts) *Caller { return &Caller{Parts: parts} }

// Call runs a method on the proxy of a rank of the request's view.
func (c *Caller) Call(q *requests.Request, to int, method string, data []byte) {
	if len(method) > limits.Name || fault.Text(method) != method {
		c.Requests.Fail(q, fault.Invalid("a method's name must be printable text of at most %d bytes", limits.Name))
		return
	}
	contact := c.Destination(q, to, len(data))
	if contact == nil {
		return
	}
	if c.last++; c.made == nil {
		c.made = map[uint64]*call{}
	}
	made := &call{Caller: c, request: q, number: c.last, method: method}
	c.made[made.number] = made
	c.Requests.Wait(q, made)
	c.Peers.Expect(q.Seat)
	if made.out = c.Sender.Send(contact, &wire.Envelope{Kind: wire.Envelope_REQUEST, Number: made.number, Method: method}, data); made.out != nil {
		made.out.Owner = made
	}
}

// OnReply takes in the answer to a call.
func (c *Caller) OnReply(in *transfer.Incoming, envelope *wire.Envelope) {
	made := c.made[envelope.GetNumber()]
	if made == nil || made.reply != nil || made.request.Seat != in.From.Seat {
		c.Receiver.Decline(in)
		return
	}
	err := c.CheckLength(in.Length)
	if text := envelope.GetError(); text != "" {
		var kind error
		if envelope.GetTooLarge() {
			kind = messages.ErrTooLarge
		}
		err = fault.New(kind, []int{in.From.Seat}, "%q on %s: %s", made.method, c.Peers.Who(in.From.Seat), fault.Text(text))
	}
	if made.reply = in; err != nil {
		c.Receiver.Decline(in)
		c.Requests.Fail(made.request, err)
	} else if c.Receiver.Take(in, made, nil) {
		made.Arrived(in)
	}
}

func (c *call) Arrived(in *transfer.Incoming) {
	c.end()
	c.Requests.Answer(c.request, messages.Reply{Data: c.Receiver.Keep(in)})
}

// Retracted leaves the call waiting: the peer's group has ended, and it will say how.
func (c *call) Retracted(*transfer.Incoming) { c.reply = nil }

func (c *call) Sent(_ *transfer.Outgoing, err *messages.Error) {
	if err != nil {
		c.Requests.Fail(c.request, err)
	}
}

func (c *call) end() {
	if delete(c.made, c.number); c.out != nil {
		c.Sender.Withdraw(c.out)
	}
}

func (c *call) Withdraw() bool {
	if c.end(); c.reply != nil {
		c.Receiver.Discard(c.reply)
	} else if p := c.Peers.Get(c.request.Seat); p.Link != nil {
		// In the request's lane, so as not to overtake it.
		frame := &wire.Frame{Body: &wire.Frame_CancelCall{CancelCall: &wire.CancelCall{Number: c.number}}}
		c.Peers.Send(p, mesh.Low, c.request.View.Group.Key, frame)
	}
	return false
}

func (c *call) Cancel(why requests.Cancellation) { c.Requests.Fail(c.request, why.Err) }

func (c *call) Review() {
	if g, seat := c.request.View.Group, c.request.Seat; g.HasClosed(seat) {
		c.Requests.Fail(c.request, g.ErrPeerClosed(seat))
	}
}
