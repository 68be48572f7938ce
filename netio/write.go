package netio

import (
	"encoding/binary"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/messages/wire"
)

const (
	// MaxInline is the longest payload that Send copies.
	MaxInline = 16 << 10
	// prefixSize holds the lengths of a frame's header and payload.
	prefixSize = 8
	// chunkSize bounds how much of a stream an urgent frame can wait behind.
	chunkSize = 256 << 10
	// batchSize bounds the small frames that are written as one.
	batchSize = 64 << 10

	burstFrames = 4
	burstGap    = time.Millisecond
)

// Lane is a priority. Frames in one lane begin in order, and only when those in
// all higher lanes have been written.
type Lane int

// The lanes, highest first.
const (
	Urgent Lane = iota
	High
	Low
	lanes
)

var errWouldBlock = errors.New("the socket is not ready")

// outbox is a link's queue. Senders write to the socket themselves while it has
// room, and a goroutine runs only while it has not. The queue has no limit of
// its own: senders' flow control bounds it.
type outbox struct {
	link  *Link
	wrote atomic.Bool
	// unanswered counts the frames sent since one was last read.
	unanswered atomic.Int32

	// mu is held during non-blocking writes, so that whoever takes it knows
	// that no borrowed payload is being read.
	mu       sync.Mutex
	conn     net.Conn
	raw      syscall.RawConn // nil unless conn is the system's own
	direct   func(fd uintptr)
	queued   [lanes][]*item
	head     []byte // on its way out, followed by chunk
	chunk    []byte // borrowed from current
	current  *item
	scratch  []byte // the memory of head, kept for the next one
	writing  bool   // the goroutine runs
	stopped  bool
	dropped  []uint64 // the streams that stopping cut short
	lastSend time.Time
	sent     []*Sent
	empty    chan struct{}
}

// item is a batch of encoded frames, or else a stream.
type item struct {
	batch []byte

	port   *Port
	first  *wire.Frame // nil once it has been written
	stream uint64
	rest   []byte
}

// Send queues a frame, whose To and From name the ports. A payload of up to
// MaxInline bytes is copied. A longer one must never change again.
func (l *Link) Send(lane Lane, frame *wire.Frame, payload []byte) {
	if len(payload) > MaxInline {
		l.Stream(nil, lane, l.NewStream(), frame, payload)
		return
	}
	o := &l.out
	o.mu.Lock()
	queue, inBurst := o.queued[lane], o.inBurst()
	switch last := len(queue) - 1; {
	case o.stopped:
	case o.raw != nil && !o.writing && !inBurst:
		o.scratch = append(appendHeader(o.scratch[:0], frame, len(payload)), payload...)
		o.head = o.scratch
	case last >= 0 && queue[last].batch != nil && len(queue[last].batch) < batchSize:
		queue[last].batch = append(appendHeader(queue[last].batch, frame, len(payload)), payload...)
	default:
		o.queued[lane] = append(queue, &item{batch: append(appendHeader(nil, frame, len(payload)), payload...)})
	}
	o.kick(inBurst)
}

// inBurst reports whether frames are being sent in quick succession with nothing
// coming back. Those are better written in batches, by the goroutine.
func (o *outbox) inBurst() bool {
	if o.unanswered.Add(1) < burstFrames {
		return false
	}
	previous := o.lastSend
	o.lastSend = time.Now()
	return o.lastSend.Sub(previous) < burstGap
}

// NewStream returns a number for Stream.
func (l *Link) NewStream() uint64 { return l.streams.Add(1) }

// Stream queues a frame with a payload of any length, which goes in chunks and
// takes turns with the others in its lane. The link borrows the payload until
// the port, if not nil, gets a [Sent], or until Withdraw.
func (l *Link) Stream(port *Port, lane Lane, stream uint64, frame *wire.Frame, payload []byte) {
	frame.Stream, frame.Length = stream, uint64(len(payload))
	o := &l.out
	o.mu.Lock()
	if o.stopped {
		o.dropped = append(o.dropped, stream)
	} else {
		o.queued[lane] = append(o.queued[lane], &item{port: port, first: frame, stream: stream, rest: payload})
	}
	o.kick(false)
}

// Withdraw takes a stream's payload back at once. It reports whether it came too
// late, so that the peer gets all of it; otherwise the peer gets none.
func (l *Link) Withdraw(stream uint64) (late bool) {
	o := &l.out
	o.mu.Lock()
	if o.current != nil && o.current.stream == stream {
		o.head, o.chunk, o.current = slices.Concat(o.head, o.chunk), nil, nil
	}
	late = !slices.Contains(o.dropped, stream)
	for lane, queue := range o.queued {
		if i := slices.IndexFunc(queue, func(it *item) bool { return it.stream == stream }); i >= 0 {
			o.queued[lane], late = slices.Delete(queue, i, i+1), false
		}
	}
	o.mu.Unlock()
	if !late {
		l.Send(Urgent, &wire.Frame{Signal: wire.Frame_WITHDRAWN, Stream: stream}, nil)
	}
	return late
}

func appendHeader(buf []byte, frame *wire.Frame, payloadSize int) []byte {
	start := len(buf)
	buf, err := proto.MarshalOptions{}.MarshalAppend(append(buf, make([]byte, prefixSize)...), frame)
	if err != nil {
		panic(err) // only for text that is not UTF-8, which fault.Text rules out
	}
	binary.BigEndian.PutUint32(buf[start:], uint32(len(buf)-start-prefixSize))
	binary.BigEndian.PutUint32(buf[start+4:], uint32(payloadSize))
	return buf
}

func (o *outbox) start(conn net.Conn) {
	o.mu.Lock()
	o.conn, o.raw = conn, rawOf(conn)
	o.direct = func(fd uintptr) { o.writeSome(fd) }
	o.kick(false)
}

func (o *outbox) stop() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.discard()
}

// discard drops the queue for good. It leaves the link's end to the reader,
// which may still have the peer's last words to deliver.
func (o *outbox) discard() {
	o.stopped = true
	for _, it := range append(slices.Concat(o.queued[:]...), o.current) {
		if it != nil {
			o.dropped = append(o.dropped, it.stream)
		}
	}
	o.queued, o.head, o.chunk, o.current = [lanes][]*item{}, nil, nil, nil
	o.load()
}

// flushed returns a channel that is closed when the queue is next empty.
func (o *outbox) flushed() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	empty := make(chan struct{})
	o.empty = empty
	if !o.writing {
		o.load()
	}
	return empty
}

// kick takes over the held lock, and sees to it that the queue is written.
func (o *outbox) kick(later bool) {
	if o.conn != nil && !o.writing {
		if !later && o.raw != nil && o.raw.Control(o.direct) != nil {
			o.discard()
		}
		if o.load() {
			o.writing = true
			o.link.endpoint.running.Go(o.drain)
		}
	}
	o.unlock()
}

// unlock also reports finished streams, which may run their actor.
func (o *outbox) unlock() {
	sent := o.sent
	o.sent = nil
	o.mu.Unlock()
	for _, s := range sent {
		s.Port.deliver(s)
	}
}

// load makes sure that head or chunk has the next bytes, if there are any.
func (o *outbox) load() bool {
	if len(o.head)+len(o.chunk) > 0 {
		return true
	}
	if it := o.current; it != nil && len(it.rest) == 0 && it.port != nil {
		o.sent = append(o.sent, &Sent{it.port, o.link, it.stream})
	}
	o.current, o.chunk = nil, nil
	for lane, queue := range o.queued {
		if len(queue) == 0 {
			continue
		}
		it := queue[0]
		queue[0] = nil
		o.queued[lane] = queue[1:]
		if o.head = it.batch; it.batch == nil {
			o.loadChunk(it, Lane(lane))
		}
		return true
	}
	if o.empty != nil {
		close(o.empty)
		o.empty = nil
	}
	return false
}

func (o *outbox) loadChunk(it *item, lane Lane) {
	frame := it.first
	if frame == nil {
		frame = &wire.Frame{Stream: it.stream}
	}
	size := min(len(it.rest), chunkSize)
	o.scratch = appendHeader(o.scratch[:0], frame, size)
	o.head, o.chunk, o.current = o.scratch, it.rest[:size], it
	it.first, it.rest = nil, it.rest[size:]
	if len(it.rest) > 0 {
		o.queued[lane] = append(o.queued[lane], it)
	}
}

// writeSome writes a few chunks at most, so that the lock is soon free again.
// It reports whether the socket has room for more.
func (o *outbox) writeSome(fd uintptr) bool {
	for range 8 {
		if !o.load() {
			break
		}
		n, err := writeFD(fd, o.head, o.chunk)
		if errors.Is(err, errWouldBlock) {
			return false
		}
		if err != nil {
			o.discard()
			break
		}
		o.wrote.Store(true)
		fromHead := min(n, len(o.head))
		o.head, o.chunk = o.head[fromHead:], o.chunk[n-fromHead:]
	}
	return true
}

func (o *outbox) drain() {
	whenReady := func(fd uintptr) bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		return o.writeSome(fd) || len(o.sent) > 0
	}
	for more := true; more; {
		var err error
		if o.raw != nil {
			err = o.raw.Write(whenReady)
		} else {
			err = o.writeCopy()
		}
		o.mu.Lock()
		if err != nil {
			o.discard()
		}
		more = o.load()
		o.writing = more
		o.unlock()
	}
}

// writeCopy serves connections that can only block, and so may not see a
// borrowed payload.
func (o *outbox) writeCopy() error {
	o.mu.Lock()
	own := pool.Get(len(o.head) + len(o.chunk))
	defer pool.Put(own)
	copy(own[copy(own, o.head):], o.chunk)
	o.head, o.chunk = nil, nil
	o.mu.Unlock()
	_, err := o.conn.Write(own)
	o.wrote.Store(true)
	return err
}
