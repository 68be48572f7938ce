package tlsconn

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/muster/muster/internal/pool"
)

const (
	// A record of TLS 1.3 holds up to recordSize bytes, and adds a header, a type and a tag.
	recordSize     = 16 << 10
	recordOverhead = 5 + 1 + 16
	// batchSize is what one write to the socket carries. It stays in the cache, and the
	// peer decrypts one batch while the next is encrypted.
	batchSize = 8 * recordSize
	// minBuffer is above the size that the pool leaves to the allocator.
	minBuffer = 512
)

// Conn is an established session. Its Close and deadlines are the socket's own. It
// sends no close_notify, which could wait for a frozen peer, so io.EOF does not show
// that the peer had finished: the caller's protocol must say that.
//
// A caller uses either Read and Write, or from some point on TryRead and TryWrite.
type Conn struct {
	// Conn is the socket, which carries records.
	net.Conn
	tls     *tls.Conn
	records records

	writing sync.Mutex
	broken  error // a batch was cut short, so no other can follow it
	batch   batch // the one that TryWrite has begun
}

// batch is the records that one write to the socket should take.
type batch struct {
	buffer []byte // from the pool
	unsent []byte // the end of buffer
	plain  int    // how many of the caller's bytes it holds
}

// seal encrypts the start of head and chunk, taken as one sequence.
func (c *Conn) seal(head, chunk []byte) (batch, error) {
	head = head[:min(len(head), batchSize)]
	if len(head) == batchSize {
		chunk = nil
	}
	chunk = chunk[:min(len(chunk), batchSize)]
	plain := len(head) + len(chunk)
	c.records.reserve(max(plain+(plain/recordSize+2)*recordOverhead, minBuffer))
	for _, part := range [...][]byte{head, chunk} {
		if _, err := c.tls.Write(part); err != nil {
			return batch{}, err
		}
	}
	buffer := c.records.take()
	return batch{buffer, buffer, plain}, nil
}

// Write implements net.Conn. After any error, even a timeout, all later writes fail.
func (c *Conn) Write(p []byte) (n int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	for c.broken == nil && n < len(p) {
		var b batch
		if b, c.broken = c.seal(p[n:], nil); c.broken != nil {
			break
		}
		if _, c.broken = c.Conn.Write(b.unsent); c.broken == nil {
			n += b.plain
		}
		pool.Put(b.buffer)
	}
	return n, c.broken
}

// TryWrite sends head and then chunk through write, which stands for the socket and
// does not wait. It returns how many bytes have left, or if none have, write's error.
// The rest may be partly sent, so the next call must begin with the same bytes, though
// they may have moved. Calls must not overlap.
func (c *Conn) TryWrite(head, chunk []byte, write func([]byte) (int, error)) (n int, err error) {
	for b := &c.batch; len(head)+len(chunk) > 0; {
		if b.buffer == nil {
			if *b, err = c.seal(head, chunk); err != nil {
				break
			}
		}
		var written int
		if written, err = write(b.unsent); err != nil {
			break
		}
		if b.unsent = b.unsent[written:]; len(b.unsent) == 0 {
			fromHead := min(b.plain, len(head))
			head, chunk, n = head[fromHead:], chunk[b.plain-fromHead:], n+b.plain
			pool.Put(b.buffer)
			*b = batch{}
		}
	}
	if n > 0 {
		return n, nil // the next call meets the error again
	}
	return 0, err
}

// Read implements net.Conn.
func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.tls.Read(p)
	return n, explain(err)
}

// TryRead fills as much of p as it can through read, which stands for the socket and
// does not wait. If not even one record is whole, it returns read's error. Whole
// records may be left over: see Pending. Calls must not overlap.
func (c *Conn) TryRead(p []byte, read func([]byte) (int, error)) (n int, err error) {
	a := &c.records.attempt
	*a = attempt{read: read}
	for n < len(p) && err == nil {
		var got int
		got, err = c.tls.Read(p[n:])
		n += got
		a.delivered = n > 0
	}
	a.read, a.paused = nil, errors.Is(err, errPause)
	switch {
	case n > 0:
		return n, nil // the next call meets the error again
	case a.err != nil:
		return 0, a.err
	}
	return 0, explain(err)
}

// Pending reports whether the last TryRead may have left bytes, or an error, that the next
// would return without anything more from the socket.
func (c *Conn) Pending() bool { return !c.records.attempt.paused }

// explain says what it means when crypto/tls turns a record down.
func explain(err error) error {
	op, _ := errors.AsType[*net.OpError](err)
	if _, badHeader := errors.AsType[tls.RecordHeaderError](err); badHeader || op != nil && op.Op == "local error" {
		return fmt.Errorf("encrypted data was altered on its way: %w", err)
	}
	return err
}

// CloseWrite lets the peer read to io.EOF, if the socket can do that.
func (c *Conn) CloseWrite() error {
	if socket, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return socket.CloseWrite()
	}
	return errors.ErrUnsupported
}
