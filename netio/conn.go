package netio

import (
	"net"
	"sync"
	"time"

	"github.com/muster/muster/internal/hidden"
	"github.com/muster/muster/internal/wire"
)

// Conn is a connection whose peer has proved that it holds the job's secret.
type Conn struct {
	// Conn is positioned just after the handshake. It may be read and written
	// directly, but only [Conn.Close] lets the two endpoints connect again.
	//
	// Under an encrypted ID it encrypts, unless it is a Unix socket. Close still never
	// waits for the peer, and so io.EOF does not prove that the peer had finished.
	// A write that has timed out then fails all later ones.
	net.Conn
	// Peer is what the other end has said of itself.
	Peer Peer

	pairs *pairs // nil for a connection with a root

	helloHolder //nolint:unused // hidden.In reaches it
}

// helloHolder has the peer's hello, of which a link needs more than a Peer tells.
type helloHolder = hidden.Holder[*wire.Hello] //nolint:unused // see Conn

// Peer describes the endpoint at the far end of a connection.
type Peer struct {
	// Endpoint is its [Endpoint.Number].
	Endpoint uint64
	// FailureTimeout is the silence after which it gives this endpoint up.
	FailureTimeout time.Duration
}

// unixBuffer lets a Unix socket hold about what TCP's grows to by itself.
const unixBuffer = 4 << 20

func newConn(socket net.Conn, peer uint64, theirs *wire.Hello) *Conn {
	if local, ok := socket.(*net.UnixConn); ok {
		_ = local.SetWriteBuffer(unixBuffer) // the system's limit may be lower
	}
	c := &Conn{Conn: socket, Peer: Peer{peer, time.Duration(theirs.GetFailureTimeoutNs())}}
	*hidden.In(c) = theirs
	return c
}

// Close closes the connection.
func (c *Conn) Close() error {
	if c.pairs != nil {
		c.pairs.remove(c)
	}
	return c.Conn.Close()
}

// pairs keeps an endpoint to one connection with each peer.
type pairs struct {
	mu   sync.Mutex
	open map[uint64]*Conn
	// proving has the peers that may accept our dial at any moment.
	proving map[uint64]bool
}

// beginProof reports whether a dial may send its proof. If so, endProof must follow.
func (p *pairs) beginProof(peer uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open[peer] != nil || p.proving[peer] {
		return false
	}
	if p.proving == nil {
		p.proving = map[uint64]bool{}
	}
	p.proving[peer] = true
	return true
}

// endProof takes the dial's connection, or nil if it failed. It reports whether
// that is now the pair's.
func (p *pairs) endProof(peer uint64, dialed *Conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.proving, peer)
	return dialed != nil && p.add(dialed)
}

// admit decides on a peer's dial. If ours could succeed too, the dial of the
// endpoint with the lower number wins.
func (p *pairs) admit(accepted *Conn, own uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	peer := accepted.Peer.Endpoint
	oursWins := p.proving[peer] && own < peer
	return !oursWins && p.add(accepted)
}

func (p *pairs) add(c *Conn) bool {
	if p.open[c.Peer.Endpoint] != nil {
		return false
	}
	if p.open == nil {
		p.open = map[uint64]*Conn{}
	}
	p.open[c.Peer.Endpoint], c.pairs = c, p
	return true
}

func (p *pairs) remove(c *Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open[c.Peer.Endpoint] == c {
		delete(p.open, c.Peer.Endpoint)
	}
}
