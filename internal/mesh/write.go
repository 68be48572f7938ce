package mesh

import (
	"encoding/binary"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/wire"
)

const (
	// MaxInline is the longest payload that Send copies.
	MaxInline = 16 << 10
	// prefixSize holds the lengths of a frame's header and payload.
	prefixSize = 8
	// usualHeader is room enough for the prefix and header of most frames.
	usualHeader = 128
	// chunkSize bounds how much of a stream an urgent frame can wait behind.
	chunkSize = 1 << 20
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
	wrote atomic.Bool // bytes have left since the last tick
	// unanswered counts the frames sent since one was last read.
	unanswered atomic.Int32

	// mu is held during non-blocking writes, so that whoever takes it knows
	// that no borrowed payload is being read.
	mu       sync.Mutex
	conn     net.Conn
	raw      syscall.RawConn // nil unless conn is the system's own
	write    func(fd uintptr, head, chunk []byte) (int, error)
	direct   func(fd uintptr)
	queued   [lanes][]*item
	head     []byte // on its way out, followed by chunk
	chunk    []byte // borrowed from current
	current  *item
	scratch  []byte // the memory of head unless that is a batch, kept for the next one
	writing  bool   // drain is running; if not, a connected link has empty head and chunk
	stopped  bool
	dropped  []uint64 // the streams that stopping cut short
	lastSend time.Time
	sent     []*Sent
	empty    chan struct{}
	written  uint64 // bytes, on the connection
	ring     *ring  // the peer's, or nil
}

// item is a batch of encoded frames, or else a stream.
type item struct {
	batch     []byte
	opensRing bool // it begins with the frame from which the ring's positions count

	port   *Port
	first  *wire.Frame // nil once it has been written
	stream uint64
	rest   []byte
}

// Send queues a frame, whose To and From name the ports. A payload of up to
// MaxInline bytes is copied. A longer one must never change again.
// Outside the Urgent lane, a frame in a burst may wait a moment for others.
func (l *Link) Send(lane Lane, frame *wire.Frame, payload []byte) {
	l.send(lane, frame, payload, lane != Urgent)
}

// SendNow is Send for a frame that must not wait for others.
func (l *Link) SendNow(lane Lane, frame *wire.Frame, payload []byte) {
	l.send(lane, frame, payload, false)
}

// Queue is Send for one of many frames, which may all wait for Flush.
func (l *Link) Queue(lane Lane, frame *wire.Frame, payload []byte) {
	if len(payload) > MaxInline {
		l.Send(lane, frame, payload)
		return
	}
	o := &l.out
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.stopped {
		o.addToBatch(lane, frame, payload)
	}
}

// Flush starts to write what is queued.
func (l *Link) Flush() {
	l.out.mu.Lock()
	l.out.kick(false)
}

func (l *Link) send(lane Lane, frame *wire.Frame, payload []byte, mayWait bool) {
	if len(payload) > MaxInline {
		l.Stream(nil, lane, l.NewStream(), frame, payload)
		return
	}
	o := &l.out
	o.mu.Lock()
	if frame.GetTo() == frame.GetFrom() && frame.GetTo() != 0 && l.isIdleLoop() {
		l.sendToSelf(frame, payload)
		return
	}
	isNext := o.raw != nil && !o.writing && len(o.queued[lane]) == 0
	if isNext && lane != Urgent && o.sendByRing(frame, payload) {
		o.kick(false)
		return
	}
	inBurst := mayWait && o.inBurst()
	switch {
	case o.stopped:
	case isNext && !inBurst:
		o.head = o.encode(frame, payload)
	case o.addToBatch(lane, frame, payload), !mayWait:
		o.writeNow() // drain may not get a thread for a while
	}
	o.kick(inBurst)
}

// encode returns a whole frame, which is good until the next call. Head must be empty.
func (o *outbox) encode(frame *wire.Frame, payload []byte) []byte {
	o.scratch = append(appendHeader(o.scratch[:0], frame, len(payload)), payload...)
	return o.scratch
}

// addToBatch queues a small frame, and reports whether that has filled a batch.
func (o *outbox) addToBatch(lane Lane, frame *wire.Frame, payload []byte) (full bool) {
	queue := o.queued[lane]
	if last := len(queue) - 1; last < 0 || queue[last].stream != 0 || len(queue[last].batch) >= batchSize {
		queue = append(queue, &item{})
		o.queued[lane] = queue
	}
	it := queue[len(queue)-1]
	it.batch = append(appendHeader(pool.Grow(it.batch, usualHeader+len(payload)), frame, len(payload)), payload...)
	return len(it.batch) >= batchSize
}

// inBurst reports whether frames are being sent in quick succession with nothing
// coming back. Those are better written in batches, by drain.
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
	buf = wire.Append(append(buf, make([]byte, prefixSize)...), frame)
	binary.BigEndian.PutUint32(buf[start:], uint32(len(buf)-start-prefixSize))
	binary.BigEndian.PutUint32(buf[start+4:], uint32(payloadSize))
	return buf
}

// frameSize returns the length of the frame that has this prefix.
func frameSize(prefix []byte) uint64 {
	return prefixSize + uint64(binary.BigEndian.Uint32(prefix)) + uint64(binary.BigEndian.Uint32(prefix[4:]))
}
