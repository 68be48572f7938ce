package muster

import (
	"context"

	"github.com/muster/muster/messages"
)

// Send sends data to a rank, which may be the caller. Tags are 0 or more.
// Messages from one sender with one tag arrive in order. Send waits for a
// matching receive only if the receiver holds too much unmatched data. A
// Send that fails because its context ended has delivered nothing.
func (g *Group) Send(ctx context.Context, to, tag int, data []byte) error {
	if err := g.ended(ctx, "send"); err != nil {
		return err
	}
	id, c := g.member.nextID(), g.member.newCall()
	c.send = messages.Send{ID: id, Group: g.info.ID, To: to, Tag: tag, Data: data}
	return c.ask(ctx, id, &c.send).Err
}

// Recv returns the earliest message from that rank with that tag; either may be
// a wildcard. Waiting receives are served in the order of their calls. A
// cancelled Recv loses nothing.
func (g *Group) Recv(ctx context.Context, from, tag int) (Message, error) {
	if err := g.ended(ctx, "recv"); err != nil {
		return Message{}, err
	}
	id, c := g.member.nextID(), g.member.newCall()
	c.recv = messages.Recv{ID: id, Group: g.info.ID, From: from, Tag: tag}
	reply := c.ask(ctx, id, &c.recv)
	return reply.Message, reply.Err
}

// RecvInto is Recv into the start of buf. If the message is longer than buf, it
// returns [ErrTruncated] and leaves the message in place.
func (g *Group) RecvInto(ctx context.Context, from, tag int, buf []byte) (Message, error) {
	if err := g.ended(ctx, "recv"); err != nil {
		return Message{}, err
	}
	id, c := g.member.nextID(), g.member.newCall()
	c.recvInto = messages.RecvInto{ID: id, Group: g.info.ID, From: from, Tag: tag, Buf: buf}
	reply := c.ask(ctx, id, &c.recvInto)
	return reply.Message, reply.Err
}

// Call runs a handler on the proxy of a rank, whatever that rank's own code is
// doing. Calls run concurrently, and cancelling one cancels its handler. A
// handler's error or panic comes back as text and harms nothing else.
func (g *Group) Call(ctx context.Context, to int, method string, request []byte) ([]byte, error) {
	if err := g.ended(ctx, "call"); err != nil {
		return nil, err
	}
	id := g.member.nextID()
	reply := g.member.ask(ctx, id, messages.Call{ID: id, Group: g.info.ID, To: to, Method: method, Request: request})
	return reply.Data, reply.Err
}
