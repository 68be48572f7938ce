package memnet

import (
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/internal/pool"
)

// conn is one end of a connection. The network's mutex guards all of it.
type conn struct {
	owner         *Process
	peer          *conn
	local, remote netip.AddrPort
	changed       sync.Cond

	readDeadline, writeDeadline time.Time

	handedOut bool // by Dial or Accept
	closed    bool // by its owner
	writing   bool // a Write is under way, and others wait their turn
	socket
}

func (c *conn) Read(b []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for {
		switch err := c.unusable(c.readDeadline); {
		case err != nil:
			return 0, c.failed("read", err)
		case c.owner.pauses > 0:
		case c.arrived.Len() > 0:
			c.peer.changed.Broadcast()
			return c.arrived.Read(b)
		case c.gotFIN:
			return 0, io.EOF
		case c.gotReset:
			return 0, c.failed("read", syscall.ECONNRESET)
		}
		await(&c.changed, c.readDeadline)
	}
}

func (c *conn) Write(b []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for c.writing {
		c.changed.Wait()
	}
	c.writing = true
	defer func() {
		c.writing = false
		c.changed.Broadcast()
	}()
	if !c.owner.countWrite() {
		return c.write(b)
	}
	written, _ := c.write(b[:min(c.owner.net.rng.IntN(len(b)+1), c.room())]) // the crash is the error
	c.owner.crash()
	return written, c.failed("write", errCrashed)
}

func (c *conn) write(b []byte) (written int, err error) {
	rng := c.owner.net.rng
	for {
		switch err := c.unusable(c.writeDeadline); {
		case err != nil:
			return written, c.failed("write", err)
		case c.gotReset:
			return written, c.failed("write", syscall.ECONNRESET)
		case c.sentFIN:
			return written, c.failed("write", syscall.EPIPE)
		case written == len(b):
			return written, nil
		case c.room() == 0:
			await(&c.changed, c.writeDeadline)
			continue
		}
		size := min(len(b)-written, c.room())
		if rng.IntN(8) == 0 { // a stream keeps no boundaries
			size = 1 + rng.IntN(size)
		}
		data := pool.Get(size)
		written += copy(data, b[written:])
		c.send(segment{data: data})
	}
}

// CloseWrite lets the peer read to io.EOF, while this end can still read.
func (c *conn) CloseWrite() error {
	return c.change("close", c.sendFIN)
}

func (c *conn) Close() error {
	return c.change("close", func() {
		c.closed = true
		c.release()
	})
}

func (c *conn) SetDeadline(t time.Time) error {
	return c.change("set", func() { c.readDeadline, c.writeDeadline = t, t })
}

func (c *conn) SetReadDeadline(t time.Time) error {
	return c.change("set", func() { c.readDeadline = t })
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	return c.change("set", func() { c.writeDeadline = t })
}

func (c *conn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.local) }
func (c *conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.remote) }

// change applies an operation that never blocks, and wakes those that do.
func (c *conn) change(op string, apply func()) error {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	if c.closed {
		return c.failed(op, net.ErrClosed)
	}
	apply()
	c.changed.Broadcast()
	return nil
}

func (c *conn) unusable(deadline time.Time) error {
	switch {
	case c.closed:
		return net.ErrClosed
	case c.owner.dead:
		return errCrashed
	case passed(deadline):
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (c *conn) failed(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}
