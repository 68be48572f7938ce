package api_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/tlsconn"
)

// relay stands between a job's own ranks, though not between them and their root. It is
// their Transport, and sees all that they send each other.
type relay struct {
	root string
	// opaque hides the sockets from the ranks, which then cannot use their descriptors.
	opaque bool
	// terminate, if set, makes the relay a TLS server to the dialer and a client to the listener.
	terminate *tls.Config

	mu    sync.Mutex
	seen  []byte
	alter func([]byte)
}

// throughRelays runs a test for both ways in which a link may use its connection.
func throughRelays(t *testing.T, test func(*testing.T, *relay)) {
	t.Run("socket", func(t *testing.T) { test(t, &relay{}) })
	t.Run("opaque", func(t *testing.T) { test(t, &relay{opaque: true}) })
}

func (r *relay) between(j *job) *job {
	r.root = j.id.Addr()
	j.options = append(j.options, func(c *muster.Config) { c.Net.Transport = r })
	return j
}

func (r *relay) terminating(t *testing.T) *relay {
	certificate, err := tlsconn.SelfSigned()
	must(t, err)
	r.terminate = &tls.Config{InsecureSkipVerify: true, Certificates: []tls.Certificate{certificate}}
	return r
}

func (r *relay) hasSeen(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return bytes.Contains(r.seen, []byte(text))
}

// alteredFrom is longer than any frame without a payload.
const alteredFrom = 512

// alterNext changes the next read of at least alteredFrom bytes.
func (r *relay) alterNext(alter func([]byte)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.alter = alter
}

type opaqueConn struct{ net.Conn }

func (r *relay) wrap(conn net.Conn, err error) (net.Conn, error) {
	if err == nil && r.opaque {
		conn = opaqueConn{conn}
	}
	return conn, err
}

type relayListener struct {
	net.Listener
	relay *relay
}

func (l relayListener) Accept() (net.Conn, error) { return l.relay.wrap(l.Listener.Accept()) }

func (r *relay) Listen(network, address string) (net.Listener, error) {
	l, err := net.Listen(network, address)
	return relayListener{l, r}, err
}

func (r *relay) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	toListener, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil || address == r.root {
		return r.wrap(toListener, err)
	}
	dialers, toDialer, err := socketPair()
	if err != nil {
		return nil, errors.Join(err, toListener.Close())
	}
	if r.terminate != nil {
		toDialer, toListener = tls.Server(toDialer, r.terminate), tls.Client(toListener, r.terminate)
	}
	go r.pump(toListener, toDialer)
	go r.pump(toDialer, toListener)
	return r.wrap(dialers, nil)
}

func socketPair() (near, far net.Conn, err error) {
	l, err := net.Listen("tcp", loopback)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = l.Close() }()
	if near, err = net.Dial("tcp", l.Addr().String()); err == nil {
		far, err = l.Accept()
	}
	return near, far, err
}

func (r *relay) pump(to, from net.Conn) {
	defer func() { _ = errors.Join(to.Close(), from.Close()) }() // the other pump may have been first
	buf := make([]byte, 64*kib)
	for {
		n, err := from.Read(buf)
		r.mu.Lock()
		r.seen = append(r.seen, buf[:n]...)
		if r.alter != nil && n >= alteredFrom {
			r.alter(buf[:n])
			r.alter = nil
		}
		r.mu.Unlock()
		_, _ = to.Write(buf[:n]) // the other pump meets the same failure, after what is left to read
		if err != nil {
			return
		}
	}
}
