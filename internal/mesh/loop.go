package mesh

import (
	"net"
	"slices"

	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/wire"
)

// loop connects the endpoint to itself through memory.
func (l *Link) loop() error {
	near, far := net.Pipe()
	l.closeAtEnd(near)
	l.closeAtEnd(far)
	l.level.Store(uint32(wire.OwnLevel))
	l.out.start(near)
	return l.read(far)
}

// isIdleLoop reports whether the link is a loop that has delivered all that it was
// given. The caller holds l.out.mu.
func (l *Link) isIdleLoop() bool {
	o := &l.out
	return l.peer == l.endpoint.number && o.conn != nil && !o.stopped && len(o.head)+len(o.chunk) == 0 && o.written == l.delivered.Load() &&
		!slices.ContainsFunc(o.queued[:], func(queue []*item) bool { return len(queue) > 0 })
}

// sendToSelf delivers a port's frame to that port without a change of goroutine. Doing
// so between two ports would run one actor inside another. It releases l.out.mu, which
// the caller holds.
func (l *Link) sendToSelf(frame *wire.Frame, payload []byte) {
	f, err := l.decode(l.out.encode(frame, nil)[prefixSize:])
	l.out.mu.Unlock()
	if err != nil {
		l.cancel(err)
		return
	}
	f.Payload = pool.Get(len(payload))
	copy(f.Payload, payload)
	l.dispatch(f)
}
