package netio

import (
	"cmp"
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/runqueue"
	"github.com/muster/muster/internal/wire"
)

// guessTimeout bounds a try at an address where a silent program may have the port.
const guessTimeout = time.Second

// DialRoot makes one attempt to connect to the root. The socket has 3 s to
// connect, and ctx alone bounds the handshake.
func (e *Endpoint) DialRoot(ctx context.Context) (*Conn, error) {
	s, addr := e.cfg.Settings, e.cfg.ID.Addr()
	if s.Advertise != "" {
		if c, err := e.dialLoopback(ctx, 0, addr); err == nil {
			return c, nil
		}
	}
	if port := e.origin().FallbackPort; port != 0 && e.missedRoot.Load() {
		host, _, _ := net.SplitHostPort(addr)
		if c, err := e.dialGuess(ctx, 0, net.JoinHostPort(host, strconv.Itoa(port)), addr); err == nil {
			return c, nil
		}
	}
	c, err := e.dial(ctx, 0, s.network(addr), addr, e.checkJob)
	e.missedRoot.Store(err != nil)
	return c, e.explainImplied(err)
}

// Dial makes one attempt to connect to another endpoint, as [Endpoint.DialRoot]
// does. It uses a Unix socket if that reaches the peer and the settings allow it.
func (e *Endpoint) Dial(ctx context.Context, to Address) (c *Conn, err error) {
	s, addr := e.cfg.Settings, e.DialAddr(to)
	switch {
	case s.unixSockets():
		// Trying costs microseconds, and unlike a host name it is not fooled by containers.
		c, err = e.dial(ctx, to.Endpoint, "unix", unixName(to.Endpoint), nil)
	case s.sharesGateway(addr):
		c, err = e.dialLoopback(ctx, to.Endpoint, addr)
	}
	if c != nil || errors.Is(err, ErrConnected) || errors.Is(err, errEncryptionDiffers) {
		return c, err
	}
	return e.dial(ctx, to.Endpoint, "tcp", addr, nil)
}

// sharesGateway reports whether addr is on the host that this endpoint advertises.
func (s Settings) sharesGateway(addr string) bool {
	own, _, _ := splitOptionalPort(s.Advertise)
	theirs, _, _ := splitOptionalPort(addr)
	return own != "" && strings.EqualFold(own, theirs)
}

// dialLoopback looks for a peer on this host, at the port of its public address.
// Few NAT gateways forward a connection back into the network that it came from.
func (e *Endpoint) dialLoopback(ctx context.Context, peer uint64, public string) (*Conn, error) {
	_, port, err := net.SplitHostPort(public)
	if err != nil {
		return nil, err
	}
	return e.dialGuess(ctx, peer, net.JoinHostPort(e.cfg.Settings.loopback(), port), public)
}

// dialGuess looks for a peer at another address than its public one.
func (e *Endpoint) dialGuess(ctx context.Context, peer uint64, addr, public string) (*Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	timeout := time.AfterFunc(guessTimeout, cancel)
	defer timeout.Stop()
	return e.dial(ctx, peer, e.cfg.Settings.network(addr), addr, func(theirs *wire.Hello) error {
		if peer == 0 && theirs.GetRootAddrHash() != hashAddr(public) {
			return errAnotherEndpoint // the root of another job, which happens to have that port
		}
		timeout.Stop()
		return e.checkJob(theirs)
	})
}

// dial connects and shakes hands. Check, if not nil, may turn the listener down
// before it is sent any proof.
func (e *Endpoint) dial(ctx context.Context, peer uint64, network, addr string, check func(*wire.Hello) error) (*Conn, error) {
	if e.ctx.Err() != nil {
		return nil, errClosed
	}
	socket, err := e.connect(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	if network == "unix" && e.cfg.ID.Encrypted() && !listensAs(socket, e.user) {
		return nil, errors.Join(errAnotherUser, socket.Close())
	}
	keep := closeWhenDone(ctx, socket)
	proving := false
	h := e.newHandshake(network, socket)
	theirs, err := h.asDialer(e.hello(peer), func(theirs *wire.Hello) error {
		if check != nil {
			if err := check(theirs); err != nil {
				return err
			}
		}
		if peer != 0 {
			if proving = e.pairs.beginProof(peer); !proving {
				return ErrConnected
			}
		}
		return nil
	})
	var c *Conn
	if !keep() {
		err = context.Cause(ctx)
	} else if err == nil {
		c = newConn(h.proved(socket), peer, theirs)
	}
	if proving && !e.pairs.endProof(peer, c) && err == nil {
		err = ErrConnected
	}
	if err != nil {
		_ = socket.Close()
		if errors.Is(err, errNoTLS) {
			err = cmp.Or(e.askWhetherPlain(ctx, peer, network, addr), err)
		}
		return nil, err
	}
	if peer == 0 {
		e.noteRoute(socket, theirs)
	}
	return c, nil
}

// connect opens a socket. It tries once more if this process was in the way.
func (e *Endpoint) connect(ctx context.Context, network, addr string) (net.Conn, error) {
	try := func(timeout time.Duration) (socket net.Conn, late bool, err error) {
		began := time.Now()
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		socket, err = e.cfg.Settings.transport().Dial(ctx, network, addr)
		return socket, err != nil && time.Since(began) >= timeout, err
	}
	socket, late, err := try(limits.ConnectTimeout)
	switch {
	case outOfDescriptors(err) && e.unproved.dropOverdue(nil):
		socket, _, err = try(limits.ConnectTimeout)
	case late && ctx.Err() == nil:
		// The answer may have come in time, while the dial waited for a thread.
		if wait := runqueue.Wait(); wait > limits.ConnectTimeout/4 {
			socket, _, err = try(limits.ConnectTimeout + 4*wait)
		}
	}
	if err != nil {
		return nil, explainDial(err)
	}
	return socket, nil
}
