package netio

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/messages/wire"
)

const (
	// maxHeader fits the largest set of ranks, and the longest list of them.
	maxHeader = 8 << 20
	// maxUnexpected bounds the memory of the streams on one link that nobody has
	// offered a buffer for. It fits the table of the largest job.
	maxUnexpected = 256 << 20
	// maxPushed is the longest stream that is sure to be delivered without Expect.
	maxPushed = 4 << 20
	// The system's sockets need little buffer: payloads bypass it.
	rawBuffer     = 8 << 10
	genericBuffer = 64 << 10
)

var errGone = errors.New("the rank has left")

// inbox holds the streams that are arriving on a link, or are expected to.
type inbox struct {
	// mu is held during non-blocking reads, so that whoever takes it knows that
	// no borrowed buffer is being written.
	mu         sync.Mutex
	streams    map[uint64]*arrival
	unexpected int
}

type arrival struct {
	first     *Frame // nil until the first chunk
	buf       []byte // nil to discard the stream
	size, got int
	own       bool // buf counts as unexpected
}

// Expect has the payload of a stream read straight into buf, which must be just
// as long. Calling it again moves what has arrived, and releases the former
// buffer at once. It is only a shortcut: a stream that has already arrived is
// delivered in memory of its own. Expect reports whether it knew the stream.
//
// Every Expect must be followed by Forget.
func (l *Link) Expect(stream uint64, buf []byte) (known bool) {
	in := &l.in
	in.mu.Lock()
	defer in.mu.Unlock()
	a, known := in.streams[stream]
	if !known {
		a = in.add(stream, len(buf))
	}
	if a.size == len(buf) && (a.buf != nil || a.got == 0) {
		copy(buf, a.buf[:a.got])
		in.disown(a)
		a.buf = buf
	}
	return known
}

// Forget releases a stream's buffer at once, and drops the rest of the stream.
func (l *Link) Forget(stream uint64) {
	in := &l.in
	in.mu.Lock()
	defer in.mu.Unlock()
	if a := in.streams[stream]; a != nil {
		in.disown(a)
		a.buf = nil
		delete(in.streams, stream)
	}
}

func (in *inbox) add(stream uint64, size int) *arrival {
	if in.streams == nil {
		in.streams = map[uint64]*arrival{}
	}
	a := &arrival{size: size}
	in.streams[stream] = a
	return a
}

func (in *inbox) disown(a *arrival) {
	if a.own {
		in.unexpected -= a.size
		a.own = false
	}
}

// begin returns where a chunk belongs. A stream that is forgotten, or for which
// there is no room, gets an arrival that discards it.
func (in *inbox) begin(f *Frame, chunk int) (*arrival, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	stream, length := f.Header.GetStream(), f.Header.GetLength()
	a := in.streams[stream]
	isFirst := f.Header.GetTo() != 0
	if a == nil && isFirst && length <= uint64(max(maxUnexpected-in.unexpected, maxPushed)) {
		a = in.add(stream, int(length))
		a.buf, a.own = pool.Get(a.size), true
		in.unexpected += a.size
	}
	if a == nil || !isFirst && a.first == nil {
		return &arrival{size: chunk}, nil
	}
	if isFirst {
		a.first = f
	}
	if a.first.Header.GetLength() != uint64(a.size) || chunk > a.size-a.got {
		return nil, fmt.Errorf("stream %d is not as long as announced", stream)
	}
	return a, nil
}

// end returns the frame if the arrival is complete and wanted.
func (in *inbox) end(a *arrival) *Frame {
	in.mu.Lock()
	defer in.mu.Unlock()
	if a.got < a.size || a.buf == nil {
		return nil
	}
	in.disown(a)
	delete(in.streams, a.first.Header.GetStream())
	a.first.Payload = a.buf
	return a.first
}

// reader turns a connection into frames. It never waits for an actor.
type reader struct {
	link     *Link
	conn     net.Conn
	raw      syscall.RawConn
	buffered *bufio.Reader

	// The argument and results of the raw read under way.
	readFD func(fd uintptr) bool
	dst    []byte
	into   *arrival
	n      int
	err    error
}

func (l *Link) read(conn net.Conn) error {
	r := &reader{link: l, conn: conn, raw: rawOf(conn)}
	r.readFD = r.tryRead
	if r.raw != nil {
		r.buffered = bufio.NewReaderSize(r, rawBuffer)
	} else {
		r.buffered = bufio.NewReaderSize(r, genericBuffer)
	}
	for {
		f, err := r.next()
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return errors.New("the connection closed")
		case err != nil:
			return err
		case f != nil:
			l.out.unanswered.Store(0)
			l.dispatch(f)
		}
	}
}

// next reads one frame. It returns nil after a chunk that completes nothing.
func (r *reader) next() (*Frame, error) {
	prefix, err := r.buffered.Peek(prefixSize)
	if err != nil {
		return nil, err
	}
	headerSize, payloadSize := binary.BigEndian.Uint32(prefix), binary.BigEndian.Uint32(prefix[4:])
	if headerSize > maxHeader || payloadSize > chunkSize {
		return nil, fmt.Errorf("a frame claims %d bytes of header and %d of payload", headerSize, payloadSize)
	}
	f := &Frame{Link: r.link}
	if err := r.readHeader(&f.Header, prefixSize+int(headerSize)); err != nil {
		return nil, err
	}
	if f.Header.GetStream() == 0 || f.Header.GetSignal() != wire.Frame_NONE {
		f.Payload = pool.Get(int(payloadSize))
		_, err := io.ReadFull(r.buffered, f.Payload)
		return f, err
	}
	a, err := r.link.in.begin(f, int(payloadSize))
	if err == nil {
		err = r.readChunk(a, int(payloadSize))
	}
	if err != nil {
		return nil, err
	}
	return r.link.in.end(a), nil
}

func (r *reader) readHeader(header *wire.Frame, size int) error {
	var encoded []byte
	var err error
	if size <= r.buffered.Size() {
		encoded, err = r.buffered.Peek(size)
		_, _ = r.buffered.Discard(len(encoded))
	} else {
		encoded = make([]byte, size)
		_, err = io.ReadFull(r.buffered, encoded)
	}
	if err != nil {
		return err
	}
	return proto.UnmarshalOptions{Merge: true}.Unmarshal(encoded[prefixSize:], header)
}

func (r *reader) readChunk(a *arrival, size int) error {
	in := &r.link.in
	for size > 0 {
		if r.raw != nil && r.buffered.Buffered() == 0 && size > rawBuffer/2 {
			r.into, r.n = a, size
			n, err := r.readRaw()
			if size -= n; err != nil {
				return err
			}
			if n > 0 {
				continue
			}
		}
		if _, err := r.buffered.Peek(1); err != nil {
			return err
		}
		part, _ := r.buffered.Peek(min(size, r.buffered.Buffered()))
		in.mu.Lock()
		if a.buf != nil {
			copy(a.buf[a.got:], part)
		}
		a.got += len(part)
		in.mu.Unlock()
		size -= len(part)
		_, _ = r.buffered.Discard(len(part))
	}
	return nil
}

// Read fills the buffer.
func (r *reader) Read(p []byte) (int, error) {
	if r.raw != nil {
		r.dst = p
		return r.readRaw()
	}
	n, err := r.conn.Read(p)
	r.link.heard.Store(true)
	return n, err
}

func (r *reader) readRaw() (int, error) {
	err := r.raw.Read(r.readFD)
	r.dst, r.into = nil, nil
	if err != nil {
		return 0, err
	}
	r.link.heard.Store(true)
	return r.n, r.err
}

// tryRead reads into dst, or else up to n bytes into an arrival; none if that
// has no buffer. It reports whether it is done.
func (r *reader) tryRead(fd uintptr) bool {
	dst, a := r.dst, r.into
	if a != nil {
		r.link.in.mu.Lock()
		defer r.link.in.mu.Unlock()
		if a.buf == nil {
			r.n, r.err = 0, nil
			return true
		}
		dst = a.buf[a.got : a.got+r.n]
	}
	n, err := readFD(fd, dst)
	if errors.Is(err, errWouldBlock) {
		return false
	}
	if n == 0 && err == nil {
		err = io.EOF
	}
	if a != nil {
		a.got += n
	}
	r.n, r.err = n, err
	return true
}

func (l *Link) dispatch(f *Frame) {
	to, from := f.Header.GetTo(), f.Header.GetFrom()
	f.Port = l.endpoint.port(to)
	switch signal := f.Header.GetSignal(); {
	case signal == wire.Frame_WITHDRAWN:
		l.Forget(f.Header.GetStream())
	case signal == wire.Frame_NO_SUCH_PORT && f.Port != nil && from != 0:
		f.Port.deliver(&Down{Link: l, Remote: from, Reason: Refused, Err: errGone})
	case signal != wire.Frame_NONE:
	case f.Port != nil:
		f.Port.deliver(f)
	default:
		l.Send(Urgent, &wire.Frame{Signal: wire.Frame_NO_SUCH_PORT, To: from, From: to}, nil)
	}
}
