package mesh

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"github.com/muster/muster/internal/hidden"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/netio"
)

// Link is one connection to another endpoint, from its dial to its end. Frames
// may be sent at once, and wait for the connection. A link that is down stays
// down and drops them, so that nobody sends past a gap without knowing.
type Link struct {
	endpoint *Endpoint
	peer     uint64
	addr     string

	// ctx ends with the link, and has a *failure as its cause.
	ctx     context.Context
	cancel  context.CancelCauseFunc
	remote  atomic.Uint64
	streams atomic.Uint64
	level   atomic.Uint32
	heard   atomic.Bool // bytes have come since the last tick
	inRead  atomic.Bool // the reader is waiting in the Read of a Transport's connection
	isLocal atomic.Bool // it is a Unix socket
	// pollable is its reader, while that reads one of the system's sockets.
	pollable atomic.Pointer[reader]
	// delivered counts the bytes that had come when the reader last had none left.
	delivered atomic.Uint64
	out       outbox
	in        inbox
	share     poolShare
	// removed is closed when the link has left the endpoint's table.
	removed chan struct{}

	// The endpoint's mutex guards the rest.
	dial     dialState
	conn     net.Conn
	liveness liveness
}

// failure is why a link ended.
type failure struct {
	reason Reason
	error
}

func (f *failure) Unwrap() error { return f.error }

var errEndpointClosed = &failure{Local, errors.New("its endpoint is closed")}

// Link returns the link to another endpoint, or to this one, dialing it if there
// is none.
func (e *Endpoint) Link(to Address) *Link {
	e.mu.Lock()
	defer e.mu.Unlock()
	if l := e.links[to.Endpoint]; l != nil {
		return l
	}
	if to.Endpoint == e.number {
		return e.open(e.number, "this process", (*Link).loop)
	}
	return e.open(to.Endpoint, e.sockets.DialAddr(to), func(l *Link) error { return l.dialPeer(to) })
}

// RootLink returns the link to the root, and whether it is connected. If it is
// not, one attempt is under way, and ends with an [Up] or a [Down].
func (e *Endpoint) RootLink() (l *Link, up bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if l = e.links[0]; l == nil {
		l = e.open(0, e.ID().Addr(), (*Link).dialRoot)
	}
	return l, l.conn != nil
}

// open makes a link that lives as long as run does. The caller holds e.mu.
func (e *Endpoint) open(peer uint64, addr string, run func(*Link) error) *Link {
	l := &Link{endpoint: e, peer: peer, addr: addr, removed: make(chan struct{})}
	l.ctx, l.cancel = context.WithCancelCause(e.ctx)
	l.out.link = l
	l.liveness = liveness{timeout: e.cfg.FailureTimeout, beat: limits.HeartbeatInterval(e.cfg.FailureTimeout)}
	if e.closing {
		go l.finish(errEndpointClosed)
		return l
	}
	e.links[peer] = l
	e.running.Go(func() { l.finish(run(l)) })
	return l
}

// serve runs an authenticated connection until it ends.
func (l *Link) serve(c *netio.Conn) error {
	e := l.endpoint
	l.closeAtEnd(c)
	hello := *hidden.In(c)
	l.level.Store(uint32(wire.LevelOf(hello.GetLevel())))
	l.remote.Store(hello.GetFrom()) // random even for a root, unlike its number
	e.mu.Lock()
	l.conn = c.Conn
	e.agreeOnTimeout(l, c.Peer.FailureTimeout)
	e.mu.Unlock()
	_, isUnix := c.Conn.(*net.UnixConn)
	l.isLocal.Store(isUnix)
	l.out.start(c.Conn)
	if l.peer == 0 {
		e.tellAll(&Up{l})
	}
	return l.read(c.Conn)
}

// closeAtEnd closes conn when the link ends, which also wakes its reader.
func (l *Link) closeAtEnd(conn net.Conn) {
	running := &l.endpoint.running
	running.Add(1)
	context.AfterFunc(l.ctx, func() {
		defer running.Done()
		_ = conn.Close()
	})
}

func (l *Link) finish(err error) {
	l.cancel(err)
	l.out.stop()
	e := l.endpoint
	e.shared.forgetLink(l)
	e.mu.Lock()
	if e.links[l.peer] == l {
		delete(e.links, l.peer)
	}
	e.mu.Unlock()
	close(l.removed)
	e.tellAll(l.Down())
}

// hangUp tells the peer that nothing more will come.
func (l *Link) hangUp() {
	l.endpoint.mu.Lock()
	conn, ok := l.conn.(interface{ CloseWrite() error })
	l.endpoint.mu.Unlock()
	l.out.stop()
	if !ok || conn.CloseWrite() != nil {
		l.cancel(errEndpointClosed)
	}
}

// Down returns how the link ended, or nil if it has not.
func (l *Link) Down() *Down {
	err := context.Cause(l.ctx)
	if err == nil {
		return nil
	}
	down := &Down{Link: l, Err: err}
	if f, ok := errors.AsType[*failure](err); ok {
		down.Reason = f.reason
	}
	return down
}

// Peer returns the number of the endpoint at the far end, or 0 for the root.
func (l *Link) Peer() uint64 { return l.peer }

// Remote is Peer once the link has connected, but tells one root from another.
func (l *Link) Remote() uint64 { return l.remote.Load() }

// Level returns the peer's protocol level, or 0 until the link has connected.
func (l *Link) Level() wire.Level { return wire.Level(l.level.Load()) }

// IsLocal reports whether the link has connected by a Unix socket, so that its peer
// is on this machine.
func (l *Link) IsLocal() bool { return l.isLocal.Load() }
