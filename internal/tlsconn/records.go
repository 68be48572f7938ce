package tlsconn

import (
	"fmt"
	"net"
	"os"
	"sync"

	"github.com/muster/muster/internal/pool"
)

var errUnproved = fmt.Errorf("the peer has sent %d bytes without proving the secret", MaxUnproved)

// errPause makes crypto/tls return from a read and keep its state, as a deadline does.
var errPause = os.ErrDeadlineExceeded

// records is the connection that crypto/tls sees.
type records struct {
	net.Conn

	first     []byte // read from the socket before TLS began
	trusted   bool
	allowance int // what may yet be read, unless trusted
	attempt   attempt

	// After the handshake, writes are collected in out, for Conn to send. That includes
	// the alerts that crypto/tls writes from within Read.
	collecting bool
	mu         sync.Mutex
	out        []byte // from the pool
}

// attempt is the state of one [Conn.TryRead].
type attempt struct {
	read func([]byte) (int, error) // nil outside TryRead
	err  error                     // from read
	// Once the socket is drained and the caller has something, asking again would
	// waste a system call.
	drained, delivered bool
	paused             bool // it has ended for want of bytes
}

func (r *records) Read(p []byte) (n int, err error) {
	switch {
	case len(r.first) > 0:
		n = copy(p, r.first)
		r.first = r.first[n:]
		return n, nil
	case r.attempt.read != nil:
		return r.attempt.next(p)
	case r.trusted:
		return r.Conn.Read(p)
	case r.allowance <= 0:
		return 0, errUnproved
	}
	n, err = r.Conn.Read(p[:min(len(p), r.allowance)])
	r.allowance -= n
	return n, err
}

func (a *attempt) next(p []byte) (n int, _ error) {
	if a.drained && a.delivered {
		return 0, errPause
	}
	if n, a.err = a.read(p); a.err != nil {
		return 0, errPause
	}
	a.drained = n < len(p)
	return n, nil
}

func (r *records) Write(p []byte) (int, error) {
	if !r.collecting {
		return r.Conn.Write(p)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.out = append(pool.Grow(r.out, len(p)), p...)
	return len(p), nil
}

// reserve makes room for n bytes, so that collecting them moves none twice.
func (r *records) reserve(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.out == nil {
		r.out = pool.Get(n)[:0]
	}
}

// take returns what has been collected, for the caller to put back in the pool.
func (r *records) take() (out []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	out, r.out = r.out, nil
	return out
}
