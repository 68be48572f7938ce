package memnet

import (
	"net"
	"net/netip"
)

type listener struct {
	owner   *Process
	addr    netip.AddrPort
	backlog []*conn
	closed  bool
}

// admit connects a process to the listener, and returns the dialer's end.
func (l *listener) admit(dialer *Process) *conn {
	n := l.owner.net
	n.dials++
	from := netip.AddrPortFrom(dialer.host, uint16(firstDialPort+n.dials%(1<<16-firstDialPort)))
	near := &conn{owner: dialer, local: from, remote: l.addr, handedOut: true}
	far := &conn{owner: l.owner, local: l.addr, remote: from, peer: near}
	near.peer = far
	near.changed.L, far.changed.L = &n.mu, &n.mu
	n.conns = append(n.conns, near, far)
	l.backlog = append(l.backlog, far)
	n.changed.Broadcast()
	return near
}

func (l *listener) Accept() (net.Conn, error) {
	n := l.owner.net
	n.mu.Lock()
	defer n.mu.Unlock()
	for !l.closed && (len(l.backlog) == 0 || l.owner.pauses > 0) {
		n.changed.Wait()
	}
	if l.closed {
		return nil, &net.OpError{Op: "accept", Net: "tcp", Addr: l.Addr(), Err: net.ErrClosed}
	}
	c := l.backlog[0]
	l.backlog = l.backlog[1:]
	c.handedOut = true
	n.changed.Broadcast()
	return c, nil
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }

func (l *listener) Close() error {
	n := l.owner.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if l.closed {
		return &net.OpError{Op: "close", Net: "tcp", Addr: l.Addr(), Err: net.ErrClosed}
	}
	l.release()
	return nil
}

// release frees the port and resets the connections that were never accepted.
func (l *listener) release() {
	n := l.owner.net
	l.closed = true
	delete(n.listeners, l.addr)
	for _, c := range l.backlog {
		c.released = true
		c.sendReset()
	}
	l.backlog = nil
	n.changed.Broadcast()
}
