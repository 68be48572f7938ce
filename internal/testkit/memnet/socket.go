package memnet

import (
	"bytes"
	"time"

	"github.com/muster/muster/internal/pool"
)

// socket is the kernel's side of a conn, which outlives Close and a crash.
type socket struct {
	flight      []segment // to the peer, in order
	flightBytes int
	timerSet    bool
	arrived     bytes.Buffer

	sentFIN, gotFIN     bool
	sentReset, gotReset bool
	released            bool // no process will read from it again
}

type segment struct {
	due        time.Time
	data       []byte
	fin, reset bool
}

func (c *conn) established() bool { return !c.released && !c.sentReset && !c.gotReset }

// room returns how many bytes may be written without waiting.
func (c *conn) room() int {
	return c.owner.net.cfg.Buffer - c.flightBytes - c.peer.arrived.Len()
}

func (c *conn) send(s segment) {
	if c.sentReset || c.gotReset && !s.reset {
		return
	}
	s.due = time.Now().Add(c.owner.net.delay())
	c.sentReset = s.reset
	c.flight = append(c.flight, s)
	c.flightBytes += len(s.data)
	c.deliver()
}

func (c *conn) sendFIN() {
	if !c.sentFIN {
		c.sentFIN = true
		c.send(segment{fin: true})
	}
}

// sendReset discards all that is in flight. A kernel discards only what it has
// not transmitted yet, but a program cannot tell which part that is.
func (c *conn) sendReset() {
	if !c.sentReset {
		c.dropFlight()
		c.send(segment{reset: true})
	}
}

func (c *conn) dropFlight() { c.flight, c.flightBytes = nil, 0 }

// release is close(2): with data unread, it resets (RFC 2525, section 2.17).
func (c *conn) release() {
	if c.released {
		return
	}
	c.released = true
	if c.arrived.Len() > 0 && !c.gotReset {
		c.sendReset()
	} else {
		c.sendFIN()
	}
}

// deliver hands the peer the segments that are due, and sets a timer for the rest.
func (c *conn) deliver() {
	n := c.owner.net
	for len(c.flight) > 0 && (c.owner.pauses == 0 || c.owner.dead) && n.reaches(c.local.Addr(), c.remote.Addr()) {
		s := c.flight[0]
		if !passed(s.due) {
			c.deliverAt(s.due)
			return
		}
		c.flight = c.flight[1:]
		c.flightBytes -= len(s.data)
		c.peer.receive(s)
		pool.Put(s.data)
	}
}

func (c *conn) deliverAt(due time.Time) {
	if c.timerSet {
		return
	}
	c.timerSet = true
	time.AfterFunc(time.Until(due), func() {
		c.changed.L.Lock()
		defer c.changed.L.Unlock()
		c.timerSet = false
		c.deliver()
	})
}

func (c *conn) receive(s segment) {
	switch {
	case s.reset:
		c.gotReset = true
	case s.fin && !c.gotReset:
		c.gotFIN = true
	case c.released || c.gotReset:
		c.sendReset()
	default:
		c.arrived.Write(s.data)
	}
	c.changed.Broadcast()
}
