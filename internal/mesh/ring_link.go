package mesh

import (
	"math/rand/v2"

	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/shm"
	"github.com/muster/muster/internal/wire"
)

const (
	// ringLevel is the protocol level that has rings.
	ringLevel = 2
	// ringAfter is how many small frames a link has brought before it is worth a ring.
	ringAfter = 32
)

// ringOffer is how far a reader has come in getting a ring.
type ringOffer struct {
	smallFrames int
	made        bool
	pending     bool // descriptor is open, for the peer to find
	descriptor  int
}

func (o *ringOffer) settle() {
	if o.pending {
		o.pending = false
		shm.Close(o.descriptor)
	}
}

func ringFrame(m *wire.Ring) *wire.Frame { return &wire.Frame{Body: &wire.Frame_Ring{Ring: m}} }

// offerRing is for a link that is being polled. A link makes one offer at most.
func (r *reader) offerRing() {
	l := r.link
	if r.offer.made || r.offer.smallFrames < ringAfter {
		return
	}
	if r.offer.made = true; !l.isLocal.Load() || l.Level() < ringLevel {
		return
	}
	id := rand.Uint64()
	var err error
	r.ring, err = newRing(func() (memory []byte, err error) {
		memory, r.offer.descriptor, err = shm.Create(id, ringMemorySize)
		return memory, err
	})
	if r.offer.pending = err == nil; err == nil {
		l.Send(Urgent, ringFrame(&wire.Ring{Step: wire.Ring_OFFER, Id: id, Fd: uint32(r.offer.descriptor)}), nil)
	}
}

// onRing takes in a step that began after so many of the socket's bytes.
func (r *reader) onRing(m *wire.Ring, position uint64) {
	switch step := m.GetStep(); {
	case step == wire.Ring_OFFER:
		r.acceptRing(m)
	case !r.offer.pending:
	case step == wire.Ring_MAPPED:
		r.offer.settle()
		r.ring.open, r.ring.origin = true, position
	case step == wire.Ring_REFUSED:
		r.dropRing()
	}
}

func (r *reader) dropRing() {
	r.offer.settle()
	r.ring.close()
	r.ring = nil
}

func (r *reader) acceptRing(offer *wire.Ring) {
	l := r.link
	mapped, err := newRing(func() ([]byte, error) {
		return r.mapShared(offer.GetId(), offer.GetFd(), ringMemorySize, true)
	})
	if err != nil {
		l.endpoint.log.Post(l.endpoint.log.Debug().Err(err), "a peer's ring is out of reach, so small frames go by socket")
		l.Send(Urgent, ringFrame(&wire.Ring{Step: wire.Ring_REFUSED}), nil)
		return
	}
	o := &l.out
	o.mu.Lock()
	if o.stopped || o.ring != nil {
		mapped.close()
	} else {
		o.ring = mapped
		answer := appendHeader(nil, ringFrame(&wire.Ring{Step: wire.Ring_MAPPED}), 0)
		o.queued[Urgent] = append(o.queued[Urgent], &item{batch: answer, opensRing: true})
	}
	o.kick(false)
}

// deliverRecords delivers the ring's frames that come before the socket's next one. It
// has to be called after that frame's first byte has been read.
func (r *reader) deliverRecords() error {
	if !r.ring.isOpen() {
		return nil
	}
	for r.ring.refresh(); ; {
		record, err := r.ring.take(r.used())
		if record == nil {
			return err
		}
		r.link.heard.Store(true)
		fromSocket := r.waiting
		r.waiting = record
		f, err := r.frame()
		r.waiting = fromSocket
		if pool.Put(record); err != nil {
			return err
		}
		r.deliver(f)
	}
}

// sendByRing reports false if the frame has to go by socket. The caller holds o.mu,
// and has found that nothing must go before the frame.
func (o *outbox) sendByRing(frame *wire.Frame, payload []byte) bool {
	if !o.ring.isOpen() || !o.ring.polled() || !o.ring.put(o.encode(frame, payload), o.written) {
		return false
	}
	// A poller says that it stops before it looks for the last time, so one of the two
	// ends sees what the other has done.
	if !o.ring.polled() {
		o.head = o.encode(heartbeat(), nil) // any frame wakes the link's goroutine
	}
	return true
}
