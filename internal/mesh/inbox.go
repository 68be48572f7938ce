package mesh

import (
	"fmt"
	"sync"

	"github.com/muster/muster/internal/pool"
)

// inbox holds the streams that are arriving on a link, or are expected to.
type inbox struct {
	// mu is held during non-blocking reads, so that whoever takes it knows that
	// no borrowed buffer is being written.
	mu         sync.Mutex
	streams    map[uint64]*arrival
	unexpected int // bytes held for streams that nobody has called Expect for
}

// arrival is one incoming stream.
type arrival struct {
	first     *Frame // nil until the first chunk
	buf       []byte // nil to discard the stream
	size, got int
	own       bool // buf is the inbox's own, and counts as unexpected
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
		a = in.open(stream, len(buf))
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

func (in *inbox) open(stream uint64, size int) *arrival {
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
		a = in.open(stream, int(length))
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

// add takes in the next part of an arrival.
func (in *inbox) add(a *arrival, part []byte) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if a.buf != nil {
		copy(a.buf[a.got:], part)
	}
	a.got += len(part)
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
