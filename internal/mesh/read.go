package mesh

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync"

	"github.com/muster/muster/internal/overlap"
	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/wire"
)

const (
	// maxHeader fits the largest set of ranks, and the longest list of them.
	maxHeader = 8 << 20
	// maxUnexpected bounds the memory of the streams on one link that nobody has
	// offered a buffer for. It fits the table of the largest job.
	maxUnexpected = 256 << 20
	// maxPushed is the longest stream that is sure to be delivered without Expect.
	maxPushed = 4 << 20
)

var errGone = errors.New("the rank has left")

// reader turns a connection into frames. It never waits for an actor.
type reader struct {
	// mu belongs to whoever reads: the link's goroutine, or a [Poller] while that
	// goroutine waits for a frame to begin.
	mu sync.Mutex
	*source
	pool  peerPool
	ring  *ring // or nil
	offer ringOffer
	// ended is why nothing more may be read.
	ended error
	// roused is set while a read deadline is waking the link's goroutine.
	roused bool
	// wokeCaller is set if the last frame was data, for which a caller may have waited.
	wokeCaller, oneThread bool
	onIdle                func(fd uintptr) bool
	onPoll                func(fd uintptr)
}

func (l *Link) read(conn net.Conn) error {
	r := &reader{source: newSource(l, conn), oneThread: overlap.Threads() == 1}
	r.onIdle, r.onPoll = r.tryResume, r.readNow
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.raw != nil {
		l.pollable.Store(r)
	}
	for r.ended == nil {
		switch err := r.deliverRecords(); {
		case err != nil:
			r.end(err)
		case len(r.waiting) > 0:
			r.end(r.deliverNext())
		default:
			r.endOfInput(r.await())
		}
	}
	l.pollable.Store(nil)
	r.pool.close()
	r.dropRing()
	return r.ended
}

// end does nothing for a nil error.
func (r *reader) end(err error) {
	switch {
	case err == nil || r.ended != nil:
	case errors.Is(err, io.EOF):
		r.ended = errors.New("the connection closed")
	default:
		r.ended = err
	}
}

// endOfInput is end for an error of the connection, after which the ring may still have
// the peer's last frames.
func (r *reader) endOfInput(err error) {
	if err != nil && r.ended == nil {
		r.end(cmp.Or(r.deliverRecords(), err))
	}
}

// await waits for a frame to begin, and lets pollers read meanwhile.
func (r *reader) await() error {
	r.releaseIfEmpty()
	r.link.delivered.Store(r.received)
	if r.raw == nil {
		return r.fill()
	}
	yield := r.wokeCaller && r.drained && r.oneThread
	r.mu.Unlock()
	if yield {
		runtime.Gosched() // the caller goes first: a read would only find that there is nothing
	}
	if err := r.raw.Read(r.onIdle); err != nil {
		r.mu.Lock()
		return r.settleRousing(err)
	}
	r.extend(r.n)
	return r.settleRousing(r.err)
}

// tryResume reports whether the link's goroutine has work, and if so keeps r.mu.
func (r *reader) tryResume(fd uintptr) bool {
	r.mu.Lock()
	r.n, r.err = 0, nil
	if r.ended != nil || len(r.waiting) > 0 || r.tryRead(fd) {
		return true
	}
	r.mu.Unlock()
	return false
}

func (r *reader) deliverNext() error {
	f, err := r.frame()
	if err == nil {
		r.deliver(f)
	}
	return err
}

// deliver does nothing for a nil frame.
func (r *reader) deliver(f *Frame) {
	if r.wokeCaller = f != nil && f.Header.GetEnvelope() != nil; f == nil {
		return
	}
	if r.wokeCaller && !r.offer.made && f.Header.GetEnvelope().GetStream() == 0 {
		r.offer.smallFrames++
	}
	// Our own sends may go on being batched (see inBurst) if more frames wait to be
	// answered, or if this one only grants credit for more sends.
	if unanswered := &r.link.out.unanswered; len(r.waiting) == 0 && f.Header.GetCredit() == nil && unanswered.Load() != 0 {
		unanswered.Store(0)
	}
	r.link.dispatch(f)
}

// frame reads one frame. It returns nil after one that has nothing to deliver yet.
func (r *reader) frame() (*Frame, error) {
	position := r.used()
	prefix, err := r.next(prefixSize)
	if err != nil {
		return nil, err
	}
	headerSize, payloadSize := binary.BigEndian.Uint32(prefix), binary.BigEndian.Uint32(prefix[4:])
	if headerSize > maxHeader || payloadSize > chunkSize {
		return nil, fmt.Errorf("a frame claims %d bytes of header and %d of payload", headerSize, payloadSize)
	}
	header, err := r.next(int(headerSize))
	if err != nil {
		return nil, err
	}
	f, err := r.link.decode(header)
	if err != nil {
		return nil, err
	}
	switch {
	case f.Header.GetSignal() != wire.Frame_NONE: // even an unknown signal overrides the body
		return f, r.readPayload(f, int(payloadSize))
	case f.Header.GetSharedPool() != nil && payloadSize == 0:
		r.onSharedPool(f.Header.GetSharedPool())
		return nil, nil
	case f.Header.GetRing() != nil && payloadSize == 0:
		r.onRing(f.Header.GetRing(), position)
		return nil, nil
	case f.Header.GetPayload().GetPool() != 0 && payloadSize == 0:
		return r.readShared(f)
	case f.Header.GetStream() == 0:
		return f, r.readPayload(f, int(payloadSize))
	}
	a, err := r.link.in.begin(f, int(payloadSize))
	if err == nil {
		err = r.copyToArrival(a, int(payloadSize))
	}
	if err != nil {
		return nil, err
	}
	return r.link.in.end(a), nil
}

func (l *Link) decode(header []byte) (*Frame, error) {
	f := frames.Get().(*Frame)
	f.Link = l
	return f, wire.Decode(header, &f.Header, &f.parts)
}

func (r *reader) readPayload(f *Frame, size int) error {
	f.Payload = pool.Get(size)
	return r.copyTo(f.Payload)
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
		return
	default:
		l.Send(Urgent, &wire.Frame{Signal: wire.Frame_NO_SUCH_PORT, To: from, From: to}, nil)
	}
	f.Release()
}
