package mesh

import (
	"errors"
	"fmt"
	"net"

	"github.com/muster/muster/internal/wire"
)

// peerShelf is a reader's view of the shelf at the far end of its link.
type peerShelf struct {
	id     uint64
	memory []byte
}

func (p *peerShelf) close() {
	if p.memory != nil {
		unmapShared(p.memory)
	}
	*p = peerShelf{}
}

func (r *reader) onShelf(m *wire.SharedPool) {
	l := r.link
	if m.GetStep() != wire.SharedPool_OFFER {
		l.endpoint.shelf.onAnswer(l, m)
		return
	}
	r.shelf.close()
	memory, err := []byte(nil), errors.ErrUnsupported
	if conn, ok := r.conn.(*net.UnixConn); ok {
		memory, err = mapShared(conn, m.GetId(), int(m.GetFd()))
	}
	if err != nil {
		l.endpoint.cfg.Logger.Debug().Err(err).Msg("a peer's shared memory is out of reach, so its data comes by socket")
		return
	}
	r.shelf = peerShelf{m.GetId(), memory}
	r.answerShelf(wire.SharedPool_MAPPED, 0)
}

func (r *reader) answerShelf(step wire.SharedPool_Step, slot uint32) {
	r.link.Send(Urgent, &wire.Frame{Body: &wire.Frame_SharedPool{SharedPool: &wire.SharedPool{Step: step, Id: r.shelf.id, Slot: slot}}}, nil)
}

// readShared reads a stream whose payload is on the peer's shelf.
func (r *reader) readShared(f *Frame) (*Frame, error) {
	body, length := f.Header.GetPayload(), f.Header.GetLength()
	if body.GetPool() != r.shelf.id || body.GetSlot() >= slots || length > slotSize {
		return nil, fmt.Errorf("stream %d is not on a shelf that is mapped", f.Header.GetStream())
	}
	a, err := r.link.in.begin(f, int(length))
	if err != nil {
		return nil, err
	}
	r.link.in.add(a, r.shelf.memory[body.GetSlot()*slotSize:][:length])
	r.answerShelf(wire.SharedPool_READ, body.GetSlot())
	return r.link.in.end(a), nil
}
