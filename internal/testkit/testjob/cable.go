package testjob

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	relayBuffer = 32 << 10
	maxRecorded = 4 << 10
)

// Cable is a netio.Transport that relays real sockets, so that a test can cut,
// slow, reset and record all the connections of one rank or root.
type Cable struct {
	// Resolve, if set, says where each dial goes. Set it before use.
	Resolve func(address string) (string, error)

	slow    atomic.Bool
	carried atomic.Int64

	mu     sync.Mutex
	mended chan struct{} // closed while the cable is whole
	cut    bool
	relays []*relay
}

type relay struct {
	socket *net.TCPConn
	dialed string // empty if accepted
	sent   []byte
}

// NewCable returns a whole cable. It is mended when the test ends.
func NewCable(t testing.TB) *Cable {
	c := &Cable{mended: make(chan struct{})}
	close(c.mended)
	t.Cleanup(c.Mend)
	return c
}

// Cut holds back all bytes, dials and hang-ups, in both directions.
func (c *Cable) Cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.cut {
		c.cut, c.mended = true, make(chan struct{})
	}
}

// Mend lets through what Cut has held back.
func (c *Cable) Mend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.cut {
		c.cut = false
		close(c.mended)
	}
}

// Slow limits each connection to 32 MiB a second.
func (c *Cable) Slow() { c.slow.Store(true) }

// Carried counts the bytes relayed in both directions.
func (c *Cable) Carried() int64 { return c.carried.Load() }

// Connections counts all that were ever dialed or accepted.
func (c *Cable) Connections() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.relays)
}

// Reset breaks the connections that were dialed to address.
func (c *Cable) Reset(address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.relays {
		if r.dialed == address {
			Reset(r.socket)
		}
	}
}

// Reset closes a TCP connection so that its peer sees "connection reset".
func Reset(conn net.Conn) {
	_ = conn.(*net.TCPConn).SetLinger(0) // fails only if it is closed already
	_ = conn.Close()
}

// Recorded returns the first 4 KiB sent on each connection.
func (c *Cable) Recorded() [][]byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all [][]byte
	for _, r := range c.relays {
		all = append(all, slices.Clone(r.sent))
	}
	return all
}

// Dial implements netio.Transport.
func (c *Cable) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	select {
	case <-c.whole():
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.Resolve != nil {
		if address, err = c.Resolve(address); err != nil {
			return nil, err
		}
	}
	if conn, err = new(net.Dialer).DialContext(ctx, network, address); err != nil {
		return nil, err
	}
	return c.splice(conn, address), nil
}

// Listen implements netio.Transport.
func (c *Cable) Listen(network, address string) (net.Listener, error) {
	l, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	return cableListener{l, c}, nil
}

type cableListener struct {
	net.Listener
	cable *Cable
}

func (l cableListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.cable.splice(conn, ""), nil
}

func (c *Cable) whole() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.mended
}

// splice puts a pipe in front of the socket, so that deadlines and Close keep
// working while the relay stands still.
func (c *Cable) splice(socket net.Conn, dialed string) net.Conn {
	r := &relay{socket: socket.(*net.TCPConn), dialed: dialed}
	c.mu.Lock()
	c.relays = append(c.relays, r)
	c.mu.Unlock()
	near, far := net.Pipe()
	go c.pump(far, socket, func([]byte) {})
	go c.pump(socket, far, func(b []byte) {
		c.mu.Lock()
		defer c.mu.Unlock()
		r.sent = append(r.sent, b[:min(len(b), maxRecorded-len(r.sent))]...)
	})
	return addressed{near, socket}
}

func (c *Cable) pump(to, from net.Conn, record func([]byte)) {
	buf := make([]byte, relayBuffer)
	for {
		n, err := from.Read(buf)
		<-c.whole()
		if err != nil {
			_ = errors.Join(to.Close(), from.Close()) // the other pump may have been first
			return
		}
		if c.slow.Load() {
			time.Sleep(time.Millisecond)
		}
		record(buf[:n])
		c.carried.Add(int64(n))
		_, _ = to.Write(buf[:n]) // the other pump meets the same failure, after what is left to read
	}
}

type addressed struct {
	net.Conn
	socket net.Conn
}

func (a addressed) LocalAddr() net.Addr  { return a.socket.LocalAddr() }
func (a addressed) RemoteAddr() net.Addr { return a.socket.RemoteAddr() }
