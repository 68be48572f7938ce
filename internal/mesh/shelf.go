package mesh

import (
	"math/rand/v2"
	"sync"

	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/wire"
)

const (
	// slotSize is the longest payload that Share takes.
	slotSize = limits.Segment
	// Below minShared, a socket is as quick.
	minShared = 32 << 10
	// A pipeline has two or three payloads under way.
	slots     = 4
	shelfSize = slots * slotSize
)

// shelf is memory that an endpoint writes and its peers on the same machine read.
// Bytes that go to many of them are then copied once for each, where a socket
// would copy them twice.
type shelf struct {
	// mu also guards each link's loan.
	mu sync.Mutex
	// id is random, and 0 while there is no memory.
	id         uint64
	memory     []byte
	descriptor int
	slots      [slots]slot
	uses       uint64
}

type slot struct {
	content uint64
	readers int
	lastUse uint64
}

// loan is what one link has of its endpoint's shelf.
type loan struct {
	shelf   uint64 // that it has been offered
	mapped  bool
	reading [slots]int
}

// Share sends the body of a stream through shared memory, in the High lane.
// Payloads with the same content, which is not 0, must have the same bytes. The
// payload is the caller's again at once. Share reports false if it has sent
// nothing, as it does until the peer has accepted the memory, and for ever if the
// peer cannot reach it.
func (l *Link) Share(stream uint64, frame *wire.Frame, payload []byte, content uint64) bool {
	if len(payload) < minShared || len(payload) > slotSize || !l.isLocal.Load() {
		return false
	}
	defer l.Flush()
	return l.endpoint.shelf.lend(l, stream, frame, payload, content)
}

// lend queues its frames under the lock, so that no offer of a new shelf overtakes
// a body on the old one.
func (s *shelf) lend(l *Link, stream uint64, frame *wire.Frame, payload []byte, content uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.ctx.Err() != nil || s.id == 0 && !s.open() {
		return false
	}
	if l.loan.shelf != s.id {
		l.loan = loan{shelf: s.id}
		offer := &wire.SharedPool{Step: wire.SharedPool_OFFER, Id: s.id, Fd: uint32(s.descriptor)}
		l.Queue(High, &wire.Frame{Body: &wire.Frame_SharedPool{SharedPool: offer}}, nil)
	}
	i := s.slotFor(content)
	if i < 0 || !l.loan.mapped {
		return false
	}
	if s.slots[i].content != content {
		copy(s.memory[i*slotSize:], payload)
	}
	s.uses++
	s.slots[i] = slot{content, s.slots[i].readers + 1, s.uses}
	l.loan.reading[i]++
	frame.Stream, frame.Length = stream, uint64(len(payload))
	frame.Body = &wire.Frame_Payload{Payload: &wire.Body{Pool: s.id, Slot: uint32(i)}}
	l.Queue(High, frame, nil)
	return true
}

// slotFor returns the slot with that content, or the one that has been free the
// longest, or -1.
func (s *shelf) slotFor(content uint64) int {
	free := -1
	for i, slot := range s.slots {
		if slot.content == content {
			return i
		}
		if slot.readers == 0 && (free < 0 || slot.lastUse < s.slots[free].lastUse) {
			free = i
		}
	}
	return free
}

func (s *shelf) open() bool {
	id := rand.Uint64() | 1
	var err error
	if s.memory, s.descriptor, err = createShared(id); err == nil {
		s.id = id
	}
	return err == nil
}

// abandon leaves the memory to those who have mapped it. The caller holds s.mu.
func (s *shelf) abandon() {
	if s.id != 0 {
		closeShared(s.memory, s.descriptor)
	}
	s.id, s.memory, s.slots = 0, nil, [slots]slot{}
}

func (s *shelf) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandon()
}

// endLoan is for a link that has ended. Its peer may only be frozen, and read a
// slot when it wakes, so that slot must never change again.
func (s *shelf) endLoan(l *Link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.loan.shelf == s.id && l.loan.reading != [slots]int{} {
		s.abandon()
	}
	l.loan = loan{}
}

func (s *shelf) onAnswer(l *Link, answer *wire.SharedPool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch i := answer.GetSlot(); {
	case answer.GetId() != s.id || l.loan.shelf != s.id:
	case answer.GetStep() == wire.SharedPool_MAPPED:
		l.loan.mapped = true
	case answer.GetStep() == wire.SharedPool_READ && i < slots && l.loan.reading[i] > 0:
		l.loan.reading[i]--
		s.slots[i].readers--
	}
}
