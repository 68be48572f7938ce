package uplink

import (
	"context"
	"errors"
	"net"
	"sync"
)

// branch is a listener that gets its connections from a Port.
type branch struct {
	addr    net.Addr
	conns   chan net.Conn
	closed  chan struct{}
	closing sync.Once
}

func newBranch(addr net.Addr) *branch {
	return &branch{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

// hand waits for Accept, and reports whether that came before Close.
func (b *branch) hand(conn net.Conn) bool {
	select {
	case b.conns <- conn:
		return true
	case <-b.closed:
		return false
	}
}

func (b *branch) Accept() (net.Conn, error) {
	select {
	case conn := <-b.conns:
		return conn, nil
	case <-b.closed:
		return nil, net.ErrClosed
	}
}

func (b *branch) Addr() net.Addr { return b.addr }

func (b *branch) Close() error {
	b.closing.Do(func() { close(b.closed) })
	return nil
}

// replayed is a connection whose first bytes have been read already.
type replayed struct {
	net.Conn
	first []byte
}

func (r *replayed) Read(data []byte) (int, error) {
	if len(r.first) == 0 {
		return r.Conn.Read(data)
	}
	n := copy(data, r.first)
	r.first = r.first[n:]
	return n, nil
}

// listenWith is a transport for a root, which never dials.
type listenWith func(network, address string) (net.Listener, error)

func (f listenWith) Listen(network, address string) (net.Listener, error) { return f(network, address) }

func (listenWith) Dial(context.Context, string, string) (net.Conn, error) {
	return nil, errors.ErrUnsupported
}
