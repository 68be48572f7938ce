package mesh

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/wire"
)

// dataFrame is numbered for a frame that counts towards a ring.
func dataFrame(n int) *wire.Frame {
	f := numbered(n)
	f.Body = &wire.Frame_Envelope{Envelope: &wire.Envelope{Kind: wire.Envelope_MESSAGE}}
	return f
}

func sendSmallFrames(a, b *station, count int) {
	for n := range count {
		a.Link(b.at).SendNow(Low, dataFrame(n), nil)
		b.expectFrame(n)
	}
}

// getsRing polls the link from a to b, and reports whether it then has a ring.
func getsRing(a, b *station) (open bool) {
	b.whilePolling(a, func(*reader) {})
	roundTrip(a, b)
	roundTrip(a, b)
	b.whilePolling(a, func(r *reader) {
		if open = r.ring.isOpen(); r.offer.pending {
			b.t.Error("the offer has had no answer")
		}
	})
	return open
}

// ringed returns two peers with a ring from a to b, and a's link.
func ringed(t *testing.T) (a, b *station, l *Link) {
	t.Cleanup(func() {
		if rings, mappings := mappedRings.Load(), mappedPools(t); rings != 0 || mappings != 0 {
			t.Errorf("%d rings and %d mappings are left", rings, mappings)
		}
	})
	a, b = connected(t, Config{})
	if sendSmallFrames(a, b, ringAfter); !getsRing(a, b) {
		t.Fatal("a busy link got no ring")
	}
	l = a.Link(b.at)
	<-l.out.flushed()
	return a, b, l
}

// socketBytes returns how many bytes the link writes to its socket during send.
func socketBytes(l *Link, send func()) uint64 {
	written := func() uint64 {
		l.out.mu.Lock()
		defer l.out.mu.Unlock()
		return l.out.written
	}
	before := written()
	send()
	return written() - before
}

func TestOnlyABusyLinkThatIsPolledGetsARing(t *testing.T) {
	overSystemSockets(t, Config{}, func(t *testing.T, a, b *station) {
		if sendSmallFrames(a, b, ringAfter-1); getsRing(a, b) {
			t.Error("a quiet link got a ring")
		}
		if sendSmallFrames(a, b, ringAfter); mappedRings.Load() != 0 {
			t.Error("a link that is not polled got a ring")
		}
		if got, want := getsRing(a, b), !a.cfg.Settings.TCPOnly; got != want {
			t.Errorf("the link has a ring: %t, want %t", got, want)
		}
	})
}

func TestSocketsCarryOnWithoutARing(t *testing.T) {
	leaveRoomFor := func(t *testing.T, rings int32) {
		mappedRings.Add(maxRings - rings)
		t.Cleanup(func() { mappedRings.Add(rings - maxRings) })
	}
	for name, prevent := range map[string]func(t *testing.T, toWriter *Link){
		"a peer of the first release": func(_ *testing.T, l *Link) { l.level.Store(uint32(wire.FirstLevel)) },
		"the reader's limit":          func(t *testing.T, _ *Link) { leaveRoomFor(t, 0) },
		"the writer's limit":          func(t *testing.T, _ *Link) { leaveRoomFor(t, 1) },
	} {
		t.Run(name, func(t *testing.T) {
			a, b := connected(t, Config{})
			prevent(t, b.Link(a.at))
			if sendSmallFrames(a, b, ringAfter); getsRing(a, b) || mappedPools(t) > 0 {
				t.Error("memory is shared")
			}
			b.whilePolling(a, func(r *reader) {
				a.Link(b.at).SendNow(Low, dataFrame(1), nil)
				b.pollFrame(r, 1)
			})
		})
	}
}

// From another user or PID namespace, an offer names a file that cannot be had.
func TestRingThatIsOutOfReachIsRefused(t *testing.T) {
	a, b := connected(t, Config{})
	sendSmallFrames(a, b, ringAfter)
	thaw := freeze(b.Link(a.at), a)
	b.whilePolling(a, func(r *reader) {
		other, err := os.Open(os.DevNull)
		noError(t, err)
		noError(t, errors.Join(unix.Dup3(int(other.Fd()), r.offer.descriptor, unix.O_CLOEXEC), other.Close()))
	})
	if thaw(); getsRing(a, b) || mappedRings.Load() != 0 {
		t.Error("a ring is left")
	}
}

func TestRingTakesDataOnlyWhileItIsPolled(t *testing.T) {
	a, b, l := ringed(t)
	b.whilePolling(a, func(r *reader) {
		for n := range 100 { // several times round
			payload := noise(n * MaxInline / 99)
			if socketBytes(l, func() { l.Send(Low, dataFrame(n), payload) }) > 0 {
				t.Fatalf("frame %d went by socket", n)
			}
			if !bytes.Equal(b.pollFrame(r, n).Payload, payload) {
				t.Fatalf("frame %d has changed", n)
			}
		}
		if socketBytes(l, func() { l.Send(Urgent, numbered(1), nil) }) == 0 {
			t.Error("an urgent frame went by ring")
		}
		b.pollFrame(r, 1)
		l.Send(Low, dataFrame(2), nil) // after the last poll
	})
	b.expectFrame(2)
	if socketBytes(l, func() { l.SendNow(Low, dataFrame(3), nil) }) == 0 {
		t.Error("a frame went into a ring that nobody polls")
	}
	b.expectFrame(3)
}

func TestFullRingOfAFrozenReaderOverflowsInOrder(t *testing.T) {
	const frames = 4 * ringSize / 1000
	a, b, l := ringed(t)
	b.whilePolling(a, func(*reader) {
		for n := range frames {
			l.SendNow(Low, dataFrame(n), noise(n%2*2000)) // the short ones fit the ring for longer
		}
	})
	for n := range frames {
		b.expectFrame(n)
	}
}

func TestWriterThatDiesInARecordLosesOnlyThat(t *testing.T) {
	for name, polled := range map[string]bool{"a poller finds the end": true, "the link's goroutine does": false} {
		t.Run(name, func(t *testing.T) {
			a, b, l := ringed(t)
			die := func() {
				o := &l.out
				o.mu.Lock()
				o.ring.put(o.encode(dataFrame(1), nil), o.written) // and wakes nobody
				o.ring.copyIn(o.ring.tail, noise(100))
				o.mu.Unlock()
				l.cancel(errEndpointClosed)
			}
			if polled {
				b.whilePolling(a, func(r *reader) {
					die()
					b.pollFrame(r, 1)
				})
			} else {
				die()
				b.expectFrame(1)
			}
			b.expectDown(Broken)
		})
	}
}

func TestMalformedRingEndsOnlyItsLink(t *testing.T) {
	for name, damage := range map[string]func(m *ringMemory){
		"a tail beyond the ring":   func(m *ringMemory) { m.tail.Store(ringSize + 1) },
		"a tail before the head":   func(m *ringMemory) { m.tail.Store(math.MaxUint64) },
		"a tail inside the record": func(m *ringMemory) { m.tail.Store(m.tail.Load() - 1) },
		"a position in the past":   func(m *ringMemory) { clear(m.data[:positionSize]) },
		"a long header":            func(m *ringMemory) { binary.BigEndian.PutUint32(m.data[positionSize:], math.MaxUint32) },
		"a long payload":           func(m *ringMemory) { binary.BigEndian.PutUint32(m.data[positionSize+4:], ringSize) },
		"a header that is none":    func(m *ringMemory) { m.data[positionSize+prefixSize] = 0xff },
	} {
		t.Run(name, func(t *testing.T) {
			a, b, l := ringed(t)
			b.whilePolling(a, func(r *reader) {
				l.Send(Low, dataFrame(1), nil)
				damage(r.ring.shared)
			})
			b.expectDown(Broken)
			a.expectDown(Broken)
			roundTrip(a, b)
		})
	}
}

func TestWriterIgnoresAHeadThatCannotBe(t *testing.T) {
	r := &ring{shared: &ringMemory{}}
	for r.put(make([]byte, 1000), 0) {
	}
	for _, head := range []uint64{r.tail + 1, math.MaxUint64} {
		if r.shared.head.Store(head); r.put(make([]byte, 1000), 0) {
			t.Errorf("with a head of %d, a record was overwritten", head)
		}
	}
}

func TestRingStaysMappedUnderItsPoller(t *testing.T) {
	a, b, l := ringed(t)
	b.whilePolling(a, func(r *reader) {
		l.Send(Low, dataFrame(1), nil)
		r.link.cancel(errEndpointClosed)
		eventually(t, "the socket is closed", func() bool { return r.raw.Control(func(uintptr) {}) != nil })
		b.pollFrame(r, 1)
	})
	b.expectDown(Local)
}

// FuzzRing has a writer leave any bytes, anywhere in the ring. The reader takes only whole
// frames of those, which make the same bytes when they are put into another ring.
func FuzzRing(f *testing.F) {
	record := append(make([]byte, positionSize), encodedFrame(dataFrame(1), noise(5))...)
	f.Add(bytes.Repeat(record, 3), uint64(ringSize-11), uint64(3*len(record)), uint64(0))
	f.Add(record, uint64(math.MaxUint64-3), uint64(len(record)-1), uint64(0))
	f.Add(record, uint64(0), uint64(ringSize+1), uint64(1))
	f.Fuzz(func(t *testing.T, data []byte, head, filled, used uint64) {
		r, mirror := &ring{shared: &ringMemory{}, head: head}, &ring{shared: &ringMemory{}}
		written := make([]byte, ringSize)
		copy(written, data)
		r.copyIn(head, written)
		r.shared.tail.Store(head + filled)
		for r.refresh(); ; {
			frame, _ := r.take(used)
			if frame == nil {
				break
			}
			if frameSize(frame) != uint64(len(frame)) || !mirror.put(frame, used) {
				t.Fatalf("after %d bytes comes a frame of %d", mirror.tail, len(frame))
			}
		}
		if taken := r.head - head; taken > filled || taken != mirror.tail || !bytes.Equal(mirror.shared.data[:taken], written[:taken]) {
			t.Errorf("%d of %d bytes were taken, and make %d", taken, filled, mirror.tail)
		}
	})
}
