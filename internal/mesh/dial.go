package mesh

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/random"
	"github.com/muster/muster/netio"
)

// The pause between two dials to a peer doubles within these bounds.
const (
	firstRedial = 4 * time.Millisecond
	lastRedial  = 500 * time.Millisecond
)

// dialState lets a link that is dialing take the peer's connection instead.
type dialState struct {
	// settled says that the link has its connection, or will never have one.
	settled bool
	// accepted is the peer's connection if that came first, and abandon ends our dial.
	accepted *netio.Conn
	abandon  context.CancelFunc
	lastErr  error
}

func (l *Link) dialRoot() error {
	l.endpoint.mu.Lock()
	l.liveness.timeout = max(l.liveness.timeout, limits.ConnectTimeout)
	l.endpoint.mu.Unlock()
	conn, err := l.endpoint.sockets.DialRoot(l.ctx)
	switch {
	case errors.Is(err, netio.ErrRefused):
		return &failure{Refused, err}
	case errors.Is(err, netio.ErrRejected):
		return &failure{Rejected, err}
	case err != nil:
		return err
	}
	return l.serve(conn)
}

func (l *Link) dialPeer(to Address) error {
	e := l.endpoint
	ctx, abandon := context.WithCancel(l.ctx)
	defer abandon()
	e.mu.Lock()
	l.dial.abandon = abandon
	needed := !l.dial.settled
	e.mu.Unlock()

	var conn *netio.Conn
	var err error
	if needed {
		conn, err = l.redial(ctx, to)
	}

	e.mu.Lock()
	accepted := l.dial.accepted
	l.dial.settled = true
	e.mu.Unlock()
	switch {
	case accepted != nil: // so the dial has failed: netio allows a pair one connection
		return l.serve(accepted)
	case err != nil:
		return err
	}
	return l.serve(conn)
}

// redial tries until the peer answers or is known to be gone. The clock ends ctx
// after FailureTimeout, with the last error.
func (l *Link) redial(ctx context.Context, to Address) (*netio.Conn, error) {
	e := l.endpoint
	for delay := firstRedial; ; delay = min(2*delay, lastRedial) {
		conn, err := e.sockets.Dial(ctx, to)
		switch {
		case err == nil:
			return conn, nil
		case errors.Is(err, netio.ErrRefused), errors.Is(err, netio.ErrRejected):
			return nil, &failure{Refused, err}
		}
		e.mu.Lock()
		l.dial.lastErr = err
		e.mu.Unlock()
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(delay/2 + random.Below(delay)):
		}
	}
}

// acceptLinks serves the connections that peers have dialed, until Close.
func (e *Endpoint) acceptLinks() {
	for {
		switch conn, err := e.sockets.Accept(); {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			e.running.Go(func() { e.tellAll(&Exhausted{err}) })
		default:
			e.adopt(conn)
		}
	}
}

// adopt gives an accepted connection to the link with its peer, or to a new one.
func (e *Endpoint) adopt(conn *netio.Conn) {
	peer, from := conn.Peer.Endpoint, conn.RemoteAddr().String()
	e.mu.Lock()
	defer e.mu.Unlock()
	l := e.links[peer]
	if l != nil && e.isRoot {
		// Only the rank dials, so it has given the old connection up.
		l.cancel(errors.New("the peer connected again"))
		l = nil
	}
	switch {
	case e.closing:
		e.running.Go(func() { _ = conn.Close() })
	case l == nil:
		e.open(peer, from, func(l *Link) error { return l.serve(conn) }).dial.settled = true
	case l.dial.settled || l.ctx.Err() != nil:
		// The old link is ending, and may still have frames to deliver.
		e.running.Go(func() {
			<-l.removed
			e.adopt(conn)
		})
	default:
		l.dial.settled, l.dial.accepted = true, conn
		if l.dial.abandon != nil {
			l.dial.abandon()
		}
	}
}
