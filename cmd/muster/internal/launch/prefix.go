package launch

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/messages"
)

// A process may print as soon as it has a seat, and its launcher hears of that a little
// later. So output without a seat is held back for seatLag, up to maxHeld bytes.
const (
	seatLag = time.Second
	maxHeld = 64 << 10
)

// seatStream prefixes a stream with the seat that its process holds.
type seatStream struct {
	slot int
	seat atomic.Int64

	mu      sync.Mutex // held while the reader is waited for
	to      *stream
	held    []byte
	release *time.Timer
	closed  bool
}

func newSeatStream(to *stream, slot, seat int) *seatStream {
	s := &seatStream{to: to, slot: slot}
	s.seat.Store(int64(seat))
	return s
}

func (s *seatStream) sit(seat int) {
	s.seat.Store(int64(seat))
	go s.flushLater()
}

func (s *seatStream) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = append(s.held, data...)
	if s.seat.Load() != messages.AnyRank || s.to.raw || len(s.held) > maxHeld {
		s.flush()
	} else if s.release == nil {
		s.release = time.AfterFunc(seatLag, s.flushLater)
	}
	return len(data), nil
}

// Close waits only briefly for a seat, since the news of the exit waits for it in turn.
func (s *seatStream) Close() error {
	for began := time.Now(); time.Since(began) < seatLag/4 && s.holds(); {
		time.Sleep(time.Millisecond)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flush()
	s.closed = true
	return s.to.Close()
}

func (s *seatStream) holds() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.release != nil
}

func (s *seatStream) flushLater() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		s.flush()
	}
}

func (s *seatStream) flush() {
	if s.release != nil {
		s.release.Stop()
		s.release = nil
	}
	if seat := s.seat.Load(); seat == messages.AnyRank {
		s.to.prefix = fmt.Sprintf("[slot %d] ", s.slot)
	} else {
		s.to.prefix = fmt.Sprintf("[%d] ", seat)
	}
	_, _ = s.to.Write(s.held) // it never fails
	s.held = s.held[:0]
}
