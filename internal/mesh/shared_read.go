package mesh

import (
	"errors"
	"fmt"
	"net"

	"github.com/muster/muster/internal/shm"
	"github.com/muster/muster/internal/wire"
)

// peerPool is a reader's mapping of the shared-memory pool at the far end of its link.
type peerPool struct {
	id     uint64
	memory []byte
}

func (p *peerPool) close() {
	if p.memory != nil {
		shm.Unmap(p.memory)
	}
	*p = peerPool{}
}

func (r *reader) onSharedPool(m *wire.SharedPool) {
	l := r.link
	if m.GetStep() != wire.SharedPool_OFFER {
		l.endpoint.shared.onAnswer(l, m)
		return
	}
	r.pool.close()
	memory, err := r.mapShared(m.GetId(), m.GetFd(), poolSize, false)
	if err != nil {
		l.endpoint.log.Post(l.endpoint.log.Debug().Err(err), "a peer's shared memory is out of reach, so its data comes by socket")
		return
	}
	r.pool = peerPool{m.GetId(), memory}
	r.answerPool(wire.SharedPool_MAPPED, 0)
}

// mapShared maps memory that the process at the far end has open as fd.
func (r *reader) mapShared(id uint64, fd uint32, size int, writable bool) ([]byte, error) {
	conn, ok := r.conn.(*net.UnixConn)
	if !ok {
		return nil, errors.ErrUnsupported
	}
	pid, err := shm.PeerPID(conn)
	if err != nil {
		return nil, err
	}
	return shm.Open(pid, int(fd), id, size, writable)
}

func (r *reader) answerPool(step wire.SharedPool_Step, slot uint32) {
	r.link.Send(Urgent, &wire.Frame{Body: &wire.Frame_SharedPool{SharedPool: &wire.SharedPool{Step: step, Id: r.pool.id, Slot: slot}}}, nil)
}

// readShared reads a stream whose payload is in the peer's pool.
func (r *reader) readShared(f *Frame) (*Frame, error) {
	body, length := f.Header.GetPayload(), f.Header.GetLength()
	if body.GetPool() != r.pool.id || body.GetSlot() >= slots || length > slotSize {
		return nil, fmt.Errorf("stream %d is not in a pool that is mapped", f.Header.GetStream())
	}
	a, err := r.link.in.begin(f, int(length))
	if err != nil {
		return nil, err
	}
	r.link.in.add(a, r.pool.memory[body.GetSlot()*slotSize:][:length])
	r.answerPool(wire.SharedPool_READ, body.GetSlot())
	return r.link.in.end(a), nil
}
