package uplink

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/netio"
)

const (
	// A connection has sortWait to show whose it is. Beyond maxUnsorted of those that
	// have yet to, the oldest is dropped.
	sortWait    = 10 * time.Second
	maxUnsorted = 1024
	acceptRetry = 10 * time.Millisecond
)

// Port is the root's end: one listening socket, whose connections it sorts into those
// of launchers and those of ranks. It outlasts any number of root actors.
type Port struct {
	endpoint *netio.Endpoint
	prober   *netio.Endpoint
	socket   net.Listener

	mu               sync.Mutex
	launchers, ranks *branch
	unsorted         []net.Conn
}

// Listen opens the port. Its arguments are those of [netio.NewRootEndpoint].
func Listen(cfg netio.Config, listen string) (p *Port, err error) {
	p = &Port{}
	cfg.Settings.TCPOnly = true
	if p.prober, err = netio.NewEndpoint(cfg); err != nil {
		return nil, err
	}
	cfg.Settings.Transport = listenWith(p.open)
	if p.endpoint, err = netio.NewRootEndpoint(cfg, listen); err != nil {
		return nil, err
	}
	go p.serve()
	return p, nil
}

func (p *Port) open(network, address string) (_ net.Listener, err error) {
	if p.socket, err = net.Listen(network, address); err != nil {
		return nil, err
	}
	p.launchers = newBranch(p.socket.Addr())
	return p.launchers, nil
}

// Addr returns where the port listens.
func (p *Port) Addr() net.Addr { return p.socket.Addr() }

// Ranks returns the transport for a root actor. While none listens on it, ranks that
// connect are hung up on, and try again.
func (p *Port) Ranks() netio.Transport {
	return listenWith(func(string, string) (net.Listener, error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.ranks = newBranch(p.socket.Addr())
		return p.ranks, nil
	})
}

// Accept returns the link of the next launcher that has proved the secret. It fails
// only after Close.
func (p *Port) Accept() (*Link, error) {
	conn, err := p.endpoint.Accept()
	if err != nil {
		return nil, err
	}
	return newLink(conn, conn.Peer.FailureTimeout), nil
}

// Probe dials a launcher. Refused means that the host says it does not listen there.
func (p *Port) Probe(launcher netio.Address) (answered, refused bool) {
	ctx, cancel := context.WithTimeout(context.Background(), limits.ConnectTimeout)
	defer cancel()
	conn, err := p.prober.Dial(ctx, launcher)
	if err == nil {
		_ = conn.Close() // it has carried nothing
	}
	return err == nil, errors.Is(err, netio.ErrRefused)
}

// Close leaves the links open.
func (p *Port) Close() { _ = errors.Join(p.socket.Close(), p.endpoint.Close(), p.prober.Close()) }

func (p *Port) serve() {
	for {
		conn, err := p.socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		p.mu.Lock()
		if len(p.unsorted) == maxUnsorted || err != nil && len(p.unsorted) > 0 { // or else descriptors are short
			_ = p.unsorted[0].Close()
			p.unsorted = p.unsorted[1:]
		}
		if err == nil {
			p.unsorted = append(p.unsorted, conn)
			go p.sort(conn)
		}
		p.mu.Unlock()
		if err != nil {
			time.Sleep(acceptRetry)
		}
	}
}

func (p *Port) sort(conn net.Conn) {
	first := make([]byte, len(knock))
	_ = conn.SetDeadline(time.Now().Add(sortWait)) // the read meets any failure
	_, err := io.ReadFull(conn, first)
	p.mu.Lock()
	p.unsorted = slices.DeleteFunc(p.unsorted, func(c net.Conn) bool { return c == conn })
	to := p.ranks
	p.mu.Unlock()
	if err == nil && bytes.Equal(first, knock) {
		to, first = p.launchers, nil
		_, err = io.WriteString(conn, portsAnswer)
	}
	if err != nil || to == nil || conn.SetDeadline(time.Time{}) != nil || !to.hand(&replayed{conn, first}) {
		_ = conn.Close()
	}
}
