package mesh

import (
	"math/rand/v2"
	"sync"

	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/shm"
	"github.com/muster/muster/internal/wire"
)

const (
	// slotSize is the longest payload that Share takes.
	slotSize = limits.Segment
	// Below minShared, a socket is as quick.
	minShared = 32 << 10
	// A pipeline has two or three payloads under way.
	slots    = 4
	poolSize = slots * slotSize
)

// sharedPool is the shared-memory pool that an endpoint writes and its peers on the
// same machine read. Bytes that go to many of them are then copied once for each,
// where a socket would copy them twice.
type sharedPool struct {
	// mu also guards each link's poolShare.
	mu sync.Mutex
	// id is random, and 0 while there is no memory.
	id         uint64
	memory     []byte
	descriptor int
	slots      [slots]slot
	uses       uint64
}

type slot struct {
	content uint64 // as given to Share
	readers int
	lastUse uint64 // the value of uses then
}

// poolShare is one link's use of its endpoint's pool.
type poolShare struct {
	offered uint64 // the id of the pool that the peer was offered
	mapped  bool
	reading [slots]int // for each slot, the bodies that the peer has yet to read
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
	return l.endpoint.shared.send(l, stream, frame, payload, content)
}

// send queues its frames under the lock, so that no offer of a new pool overtakes
// a body on the old one.
func (s *sharedPool) send(l *Link, stream uint64, frame *wire.Frame, payload []byte, content uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.ctx.Err() != nil || s.id == 0 && !s.open() {
		return false
	}
	if l.share.offered != s.id {
		l.share = poolShare{offered: s.id}
		offer := &wire.SharedPool{Step: wire.SharedPool_OFFER, Id: s.id, Fd: uint32(s.descriptor)}
		l.Queue(High, &wire.Frame{Body: &wire.Frame_SharedPool{SharedPool: offer}}, nil)
	}
	i := s.slotFor(content)
	if i < 0 || !l.share.mapped {
		return false
	}
	if s.slots[i].content != content {
		copy(s.memory[i*slotSize:], payload)
	}
	s.uses++
	s.slots[i] = slot{content, s.slots[i].readers + 1, s.uses}
	l.share.reading[i]++
	frame.Stream, frame.Length = stream, uint64(len(payload))
	frame.Body = &wire.Frame_Payload{Payload: &wire.Body{Pool: s.id, Slot: uint32(i)}}
	l.Queue(High, frame, nil)
	return true
}

// slotFor returns the slot with that content, or the one that has been free the
// longest, or -1.
func (s *sharedPool) slotFor(content uint64) int {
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

func (s *sharedPool) open() bool {
	id := rand.Uint64() | 1
	var err error
	if s.memory, s.descriptor, err = shm.Create(id, poolSize); err == nil {
		s.id = id
	}
	return err == nil
}

// abandon gives up the memory, which lives on for peers that have mapped it.
// The caller holds s.mu.
func (s *sharedPool) abandon() {
	if s.id != 0 {
		shm.Unmap(s.memory)
		shm.Close(s.descriptor)
	}
	s.id, s.memory, s.slots = 0, nil, [slots]slot{}
}

func (s *sharedPool) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.abandon()
}

// forgetLink is for a link that has ended. Its peer may only be frozen, and read a
// slot when it wakes, so that slot must never change again.
func (s *sharedPool) forgetLink(l *Link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.share.offered == s.id && l.share.reading != [slots]int{} {
		s.abandon()
	}
	l.share = poolShare{}
}

func (s *sharedPool) onAnswer(l *Link, answer *wire.SharedPool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch i := answer.GetSlot(); {
	case answer.GetId() != s.id || l.share.offered != s.id:
	case answer.GetStep() == wire.SharedPool_MAPPED:
		l.share.mapped = true
	case answer.GetStep() == wire.SharedPool_READ && i < slots && l.share.reading[i] > 0:
		l.share.reading[i]--
		s.slots[i].readers--
	}
}
