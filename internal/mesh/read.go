package mesh

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"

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
	*source
	pool peerPool
}

func (l *Link) read(conn net.Conn) error {
	r := &reader{source: newSource(l, conn)}
	defer r.pool.close()
	oneThread := overlap.Threads() == 1
	for {
		f, err := r.frame()
		switch {
		case errors.Is(err, io.EOF):
			return errors.New("the connection closed")
		case err != nil:
			return err
		case f == nil:
		case !r.releaseIfEmpty(), f.Header.GetCredit() != nil:
			// Our own sends may go on being batched (see inBurst): more frames
			// wait to be answered, or this one only grants credit for more sends.
			l.dispatch(f)
		default:
			l.out.unanswered.Store(0)
			isData := f.Header.GetEnvelope() != nil
			if l.dispatch(f); isData && r.drained && oneThread {
				// A caller that the frame has woken goes first: the next read
				// would only find that there is nothing.
				runtime.Gosched()
			}
		}
	}
}

// frame reads one frame. It returns nil after one that has nothing to deliver yet.
func (r *reader) frame() (*Frame, error) {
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
	f := frames.Get().(*Frame)
	f.Link = r.link
	if err := wire.Decode(header, &f.Header, &f.parts); err != nil {
		return nil, err
	}
	switch {
	case f.Header.GetSignal() != wire.Frame_NONE: // even an unknown signal overrides the body
		return f, r.readPayload(f, int(payloadSize))
	case f.Header.GetSharedPool() != nil && payloadSize == 0:
		r.onSharedPool(f.Header.GetSharedPool())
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
