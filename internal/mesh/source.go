package mesh

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"

	"github.com/muster/muster/internal/pool"
)

const (
	readBuffer = 32 << 10
	// From this length on, a chunk is worth a system call that bypasses the buffer.
	bypassFrom = 4 << 10
)

// source reads a connection through a buffer. If the connection is one of the
// system's sockets, the buffer is held only while it has bytes, so that idle links
// cost little.
type source struct {
	link *Link
	conn net.Conn
	raw  syscall.RawConn
	read func(fd uintptr, p []byte) (int, error)

	buf      []byte // from the pool, or nil
	waiting  []byte // the part of buf that has been read and not used
	drained  bool   // the last read took all that the socket had
	received uint64 // bytes, from the connection
	// midFrame is set while the link's goroutine waits for the rest of a frame.
	midFrame atomic.Bool

	// The argument and results of the raw read under way.
	onReadable func(fd uintptr) bool
	into       *arrival
	n          int
	err        error
}

func newSource(l *Link, conn net.Conn) *source {
	s := &source{link: l, conn: conn, raw: rawOf(conn), read: readFuncOf(conn)}
	s.onReadable = s.tryRead
	return s
}

// used counts the connection's bytes that no longer wait.
func (s *source) used() uint64 { return s.received - uint64(len(s.waiting)) }

// next returns the next n bytes, which are good until the next call.
func (s *source) next(n int) ([]byte, error) {
	if n > readBuffer {
		long := make([]byte, n)
		return long, s.copyTo(long)
	}
	for len(s.waiting) < n {
		if err := s.fill(); err != nil {
			return nil, err
		}
	}
	next := s.waiting[:n]
	s.waiting = s.waiting[n:]
	return next, nil
}

// some is next for at least one byte, and at most limit.
func (s *source) some(limit int) ([]byte, error) {
	if len(s.waiting) == 0 {
		if err := s.fill(); err != nil {
			return nil, err
		}
	}
	return s.next(min(limit, len(s.waiting)))
}

func (s *source) copyTo(dst []byte) error {
	for len(dst) > 0 {
		part, err := s.some(len(dst))
		if err != nil {
			return err
		}
		dst = dst[copy(dst, part):]
	}
	return nil
}

// copyToArrival reads the next size bytes of a stream.
func (s *source) copyToArrival(a *arrival, size int) error {
	for size > 0 {
		if s.raw != nil && len(s.waiting) == 0 && size >= bypassFrom {
			n, err := s.readRaw(a, size)
			s.received += uint64(n)
			if size -= n; err != nil {
				return err
			}
			if n > 0 {
				continue
			}
		}
		part, err := s.some(size)
		if err != nil {
			return err
		}
		s.link.in.add(a, part)
		size -= len(part)
	}
	return nil
}

// releaseIfEmpty returns the buffer to the pool if it is empty.
func (s *source) releaseIfEmpty() {
	if len(s.waiting) == 0 && s.buf != nil {
		pool.Put(s.buf)
		s.buf, s.waiting = nil, nil
	}
}

// room returns the free part of the buffer.
func (s *source) room() []byte {
	if s.buf == nil {
		s.buf = pool.Get(readBuffer)
	}
	s.waiting = s.buf[:copy(s.buf, s.waiting)]
	return s.buf[len(s.waiting):]
}

func (s *source) fill() (err error) {
	var n int
	if s.raw != nil {
		n, err = s.readRaw(nil, 0)
	} else {
		s.link.heard.Store(true) // the time since the last read was ours, not the peer's
		s.link.inRead.Store(true)
		n, err = io.ReadAtLeast(s.conn, s.room(), 1)
		s.link.heard.Store(true)
		s.link.inRead.Store(false)
	}
	s.extend(n)
	return err
}

// extend takes in n bytes that have been read into the buffer's room.
func (s *source) extend(n int) {
	s.waiting = s.waiting[:len(s.waiting)+n]
	s.received += uint64(n)
}

// readRaw reads up to limit bytes into an arrival, or none if that has no buffer.
// Without an arrival it reads into the free part of the buffer.
func (s *source) readRaw(into *arrival, limit int) (int, error) {
	s.into, s.n = into, limit
	s.midFrame.Store(true)
	defer s.midFrame.Store(false)
	err := s.raw.Read(s.onReadable)
	if s.into = nil; err != nil {
		return 0, err
	}
	return s.n, s.err
}

// tryRead reports whether it is done, or has to wait for the socket.
func (s *source) tryRead(fd uintptr) bool {
	var dst []byte
	a := s.into
	if a == nil {
		dst = s.room()
	} else {
		s.link.in.mu.Lock()
		defer s.link.in.mu.Unlock()
		if a.buf == nil {
			s.n, s.err = 0, nil
			return true
		}
		dst = a.buf[a.got : a.got+s.n]
	}
	// This runs only when bytes have just come. Noting that before the read leaves
	// no moment at which they are neither in the socket nor noted.
	heard := s.link.heard.Swap(true)
	n, err := s.read(fd, dst)
	if errors.Is(err, errWouldBlock) {
		if !heard && isEncrypted(s.conn) {
			// Only a whole record is a sign of life. One whose length was altered
			// would swallow heartbeats for many minutes.
			s.link.heard.Store(false)
		}
		s.releaseIfEmpty()
		return false
	}
	if n == 0 && err == nil {
		err = io.EOF
	}
	if a != nil {
		a.got += n
	}
	s.n, s.err, s.drained = n, err, n < len(dst)
	return true
}
