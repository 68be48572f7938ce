package netio

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/muster/muster/internal/wire"
)

const (
	handshakeTimeout = 10 * time.Second

	acceptRetry = 10 * time.Millisecond
	// acceptPatience tells a limit that is too low from a passing shortage.
	acceptPatience = time.Second
)

var errClosed = fmt.Errorf("the endpoint is closed: %w", net.ErrClosed)

type acceptResult struct {
	conn *Conn
	err  error
}

// Accept returns the next connection whose dialer has proved the secret. Anything
// else that connects is dropped, and logged at a limited rate.
//
// After Close its error matches [net.ErrClosed]. Any other matches [ErrLocal]: the
// system has failed to accept for a second, and the endpoint goes on trying.
func (e *Endpoint) Accept() (*Conn, error) {
	select {
	case result := <-e.accepted:
		return result.conn, result.err
	case <-e.ctx.Done():
		return nil, errClosed
	}
}

// handOver waits for Accept, and reports whether that came before Close.
func (e *Endpoint) handOver(result acceptResult) bool {
	select {
	case e.accepted <- result:
		return true
	case <-e.ctx.Done():
		return false
	}
}

// serveOn starts accepting on the network "tcp" or "unix". The caller holds e.listenMu.
func (e *Endpoint) serveOn(network string, listener net.Listener) {
	e.listeners = append(e.listeners, listener)
	e.running.Go(func() { e.acceptLoop(network, listener) })
}

func (e *Endpoint) acceptLoop(network string, listener net.Listener) {
	var failing time.Duration
	for e.ctx.Err() == nil {
		if !e.unproved.makeRoom(e) {
			time.Sleep(acceptRetry) // meanwhile the kernel's backlog holds dialers
			continue
		}
		socket, err := listener.Accept()
		switch {
		case err == nil:
			failing = 0
			entry := e.unproved.add(e, socket)
			e.running.Go(func() { e.answer(network, socket, entry) })
			continue
		case errors.Is(err, net.ErrClosed):
			return
		case outOfDescriptors(err) && !hasBacklog(listener):
		case outOfDescriptors(err) && e.unproved.dropOverdue(nil):
			continue
		default:
			e.log.Post(e.dropLog.Warn().Err(err), "cannot accept a connection")
			if failing += acceptRetry; failing >= acceptPatience {
				failing = 0
				e.reportAcceptError(listener, err)
			}
		}
		time.Sleep(acceptRetry)
	}
}

// reportAcceptError leaves out a Transport's own errors, which may be about one dialer each.
func (e *Endpoint) reportAcceptError(listener net.Listener, err error) {
	if outOfDescriptors(err) {
		e.handOver(acceptResult{err: descriptorError(err)})
	} else if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "accept" {
		e.handOver(acceptResult{err: classified{ErrLocal, fmt.Errorf("it cannot accept connections at %s: %w", listener.Addr(), op.Err)}})
	}
}

// answer is the listener's side of a new connection.
func (e *Endpoint) answer(network string, socket net.Conn, entry *unproved) {
	ctx, cancel := context.WithTimeout(e.ctx, handshakeTimeout)
	defer cancel()
	keep := closeWhenDone(ctx, socket)
	h := e.newHandshake(network, socket)
	theirs, sendVerdict, err := h.asListener(e.hello(0), func() { entry.saidHello.Store(true) })
	if listed, kept := e.unproved.remove(entry), keep(); err != nil || !listed || !kept {
		_ = socket.Close()
		e.logDrop(socket, err)
		return
	}

	c, verdict := newConn(h.proved(socket), theirs.GetFrom(), theirs), wire.Proof_ACCEPTED
	if !e.isRoot && !e.pairs.admit(c, e.number) {
		verdict = wire.Proof_CROSSING
	}
	keep = closeWhenDone(e.ctx, socket)
	_ = sendVerdict(verdict) // if this fails, so will the caller's first read
	if !keep() || verdict != wire.Proof_ACCEPTED || !e.handOver(acceptResult{conn: c}) {
		_ = c.Close()
	}
}

func (e *Endpoint) logDrop(socket net.Conn, err error) {
	event := e.dropLog.Warn
	if errors.Is(err, errAbandoned) || e.ctx.Err() != nil {
		event = e.dropLog.Debug
	}
	e.log.Post(event().Stringer("from", socket.RemoteAddr()).Err(err), "dropped a connection")
}
