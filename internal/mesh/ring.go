package mesh

import (
	"encoding/binary"
	"errors"
	"sync/atomic"
	"unsafe"

	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/shm"
)

const (
	// ringSize fits the longest frame that Send copies.
	ringSize = 32 << 10
	// maxRings bounds the rings that a process has mapped, of both directions.
	maxRings = 128
	// positionSize is the start of a record, before its frame.
	positionSize = 8
	cacheLine    = 128
)

var (
	mappedRings atomic.Int32
	// ringOrder shows the race detector, which ignores shared memory, that a record
	// is read after it is written. Ranks in one process may rely on that.
	ringOrder atomic.Uint32

	errBadRing = errors.New("the shared-memory ring holds a malformed record")
)

// ringMemory is what the two ends of a link share, for the frames of one direction.
// A record is a frame, after its position: the number of the socket's bytes that
// come before it. The ring holds no lock, and a record counts only once tail has
// passed it, so either end may die at any moment.
type ringMemory struct {
	// The reader writes these two.
	polling atomic.Uint64
	_       [cacheLine - 8]byte
	head    atomic.Uint64
	_       [cacheLine - 8]byte
	// The writer writes the rest. Sent counts its bytes on the socket.
	tail, sent atomic.Uint64
	_          [cacheLine - 16]byte
	data       [ringSize]byte
}

const ringMemorySize = int(unsafe.Sizeof(ringMemory{}))

// ring is one end's view of a ringMemory. The other end may have written anything
// there, so each keeps its own count and checks what it reads.
type ring struct {
	mapping []byte
	shared  *ringMemory
	// open is set once the socket has reached the frame from which positions count.
	// Origin is how many of its bytes came before that frame.
	open       bool
	origin     uint64
	head, tail uint64
}

// newRing returns a ring in the memory that obtain maps.
func newRing(obtain func() ([]byte, error)) (*ring, error) {
	mapping, err := []byte(nil), errors.New("this process has its fill of rings")
	if mappedRings.Add(1) <= maxRings {
		mapping, err = obtain()
	}
	if err != nil {
		mappedRings.Add(-1)
		return nil, err
	}
	return &ring{mapping: mapping, shared: (*ringMemory)(unsafe.Pointer(&mapping[0]))}, nil
}

func (r *ring) isOpen() bool { return r != nil && r.open }

func (r *ring) close() {
	if r != nil {
		shm.Unmap(r.mapping)
		mappedRings.Add(-1)
	}
}

func (r *ring) polled() bool { return r.shared.polling.Load() != 0 }

// put publishes a frame that follows so many bytes of the socket, if there is room.
func (r *ring) put(frame []byte, written uint64) bool {
	size := uint64(positionSize + len(frame))
	if r.tail+size-r.head > ringSize {
		head := r.shared.head.Load()
		if head > r.tail || r.tail+size-head > ringSize {
			return false
		}
		r.head = head
	}
	var position [positionSize]byte
	binary.LittleEndian.PutUint64(position[:], written-r.origin)
	r.copyIn(r.tail, position[:])
	r.copyIn(r.tail+positionSize, frame)
	if pool.Scramble {
		ringOrder.Add(1)
	}
	r.tail += size
	r.shared.tail.Store(r.tail)
	return true
}

// refresh lets take see what has been published by now.
func (r *ring) refresh() {
	if r.tail = r.shared.tail.Load(); pool.Scramble {
		ringOrder.Load()
	}
}

// take returns a copy of the next frame, from the pool. It returns nil if there is none,
// or if the frame follows more of the socket's bytes than have been used.
func (r *ring) take(used uint64) ([]byte, error) {
	filled := r.tail - r.head
	if filled == 0 {
		return nil, nil
	}
	var start [positionSize + prefixSize]byte
	r.copyOut(start[:], r.head)
	position, size := binary.LittleEndian.Uint64(start[:]), frameSize(start[positionSize:])
	switch {
	case filled > ringSize || positionSize+size > filled || position < used-r.origin:
		return nil, errBadRing
	case position > used-r.origin:
		return nil, nil
	}
	frame := pool.Get(int(size))
	copy(frame, start[positionSize:]) // the lengths that were checked
	r.copyOut(frame[prefixSize:], r.head+uint64(len(start)))
	r.head += positionSize + size
	r.shared.head.Store(r.head)
	return frame, nil
}

func (r *ring) copyIn(at uint64, src []byte) {
	if n := copy(r.shared.data[at%ringSize:], src); n < len(src) {
		copy(r.shared.data[:], src[n:])
	}
}

func (r *ring) copyOut(dst []byte, at uint64) {
	if n := copy(dst, r.shared.data[at%ringSize:]); n < len(dst) {
		copy(dst[n:], r.shared.data[:])
	}
}
