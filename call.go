package muster

import (
	"context"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/messages"
)

// call is the memory of one blocking call. The next call reuses it, so that sends and
// receives allocate nothing.
type call struct {
	conn     *conn
	envelope actor.MessageEnvelope
	send     messages.Send
	recv     messages.Recv
	recvInto messages.RecvInto

	state atomic.Int32
	reply messages.Reply
	wake  chan struct{} // for a caller that has parked
}

// The states of a call.
const (
	asked = iota
	parked
	answered
)

func (c *conn) newCall() *call {
	if idle := c.idle.Swap(nil); idle != nil {
		return idle
	}
	return &call{conn: c, envelope: actor.MessageEnvelope{Sender: c.self}, wake: make(chan struct{}, 1)}
}

// ask waits for the answer even after ctx ends: only then has the actor let go of the
// caller's buffers. The call must not be used afterwards.
func (c *call) ask(ctx context.Context, id messages.RequestID, request any) messages.Reply {
	done := ctx.Done() // a nil context panics here, before anything is under way
	c.envelope.Message = request
	c.conn.postEnvelope(id, &c.envelope, c)
	if !c.isAnswered() { // else an idle actor has done it all on this goroutine
		c.conn.poller.Poll(c.isAnswered)
	}
	if !c.isAnswered() && c.state.CompareAndSwap(asked, parked) {
		select {
		case <-c.wake:
		case <-done:
			c.conn.tell(messages.Cancel{ID: id, Cause: c.conn.cancelCause(ctx)})
			<-c.wake
		}
	}
	reply := c.reply
	if reply.Err == nil { // an actor that stops or panics may look at the request once more
		c.envelope.Message, c.send.Data, c.recvInto.Buf, c.reply = nil, nil, nil, messages.Reply{}
		c.state.Store(asked)
		c.conn.idle.Store(c)
	}
	return reply
}

func (c *call) isAnswered() bool { return c.state.Load() == answered }

func (c *call) answer(reply messages.Reply) {
	if c.reply = reply; c.state.Swap(answered) == parked {
		c.wake <- struct{}{}
	}
}
