package memnet

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"time"
)

const (
	// Port 0 gets the lowest free port from here, so that a restarted process
	// tends to answer at its predecessor's address.
	firstListenPort = 32768
	firstDialPort   = 49152
	// dialTimeout is when Linux stops sending SYNs.
	dialTimeout = 127 * time.Second
)

// Process owns sockets on one host, and can be paused and crashed.
type Process struct {
	net     *Network
	host    netip.Addr
	crashed chan struct{}
	dead    bool
	pauses  int
	fuse    int // writes left until a crash, if positive
}

// Start returns a new process on a host, which may have others.
func (n *Network) Start(host netip.Addr) *Process {
	return &Process{net: n, host: host, crashed: make(chan struct{})}
}

// Dial connects to an ip:port. There are no names on this network.
func (p *Process) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	c, err := p.connect(ctx, to)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Addr: net.TCPAddrFromAddrPort(to), Err: err}
	}
	return c, nil
}

func (p *Process) connect(ctx context.Context, to netip.AddrPort) (*conn, error) {
	n := p.net
	defer context.AfterFunc(ctx, func() { wake(&n.changed) })()
	n.mu.Lock()
	defer n.mu.Unlock()
	answered, giveUp := time.Now().Add(n.delay()+n.delay()), time.Now().Add(dialTimeout)
	for {
		l := n.listeners[to]
		switch {
		case p.dead:
			return nil, errCrashed
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case passed(giveUp):
			return nil, syscall.ETIMEDOUT
		case !passed(answered):
			await(&n.changed, answered)
		case p.pauses > 0 || !n.reaches(p.host, to.Addr()) || !n.reaches(to.Addr(), p.host),
			l != nil && len(l.backlog) >= n.cfg.Backlog:
			await(&n.changed, giveUp)
		case l == nil:
			return nil, syscall.ECONNREFUSED
		default:
			return l.admit(p), nil
		}
	}
}

// Listen listens on the host's address, which may also be given as empty or
// unspecified. Port 0 picks a free one.
func (p *Process) Listen(network, address string) (net.Listener, error) {
	l, err := p.bind(address)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Err: err}
	}
	return l, nil
}

func (p *Process) bind(address string) (*listener, error) {
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return nil, err
	}
	if ip, _ := netip.ParseAddr(host); host != "" && ip != p.host && !ip.IsUnspecified() {
		return nil, syscall.EADDRNOTAVAIL
	}
	n := p.net
	n.mu.Lock()
	defer n.mu.Unlock()
	addr := netip.AddrPortFrom(p.host, uint16(port))
	for next := uint16(firstListenPort); port == 0 && (addr.Port() == 0 || n.listeners[addr] != nil); next++ {
		addr = netip.AddrPortFrom(p.host, next)
	}
	switch {
	case p.dead:
		return nil, errCrashed
	case n.listeners[addr] != nil:
		return nil, syscall.EADDRINUSE
	}
	n.listeners[addr] = &listener{owner: p, addr: addr}
	return n.listeners[addr], nil
}
