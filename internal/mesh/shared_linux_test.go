package mesh

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/internal/wire"
)

// contentOf returns a payload that differs with its content.
func contentOf(content int) []byte { return noise(slotSize - content) }

func share(l *Link, frame *wire.Frame, content int) bool {
	payload := contentOf(content)
	defer clear(payload)
	return l.Share(l.NewStream(), frame, payload, uint64(content))
}

func (s *station) expectShared(content int) {
	s.t.Helper()
	if f := s.expectFrame(content); !bytes.Equal(f.Payload, contentOf(content)) {
		s.t.Fatalf("content %d has changed on its way", content)
	}
}

// offered returns a link whose peer has had the chance to map the pool.
func offered(a, b *station) *Link {
	a.t.Helper()
	roundTrip(a, b)
	l := a.Link(b.at)
	if share(l, numbered(1), 1) {
		a.t.Fatal("shared memory was used before the peer had accepted it")
	}
	roundTrip(a, b)
	return l
}

func mappedPools(t *testing.T) int {
	maps, err := os.ReadFile("/proc/self/maps")
	noError(t, err)
	return strings.Count(string(maps), "/memfd:muster-")
}

func TestOnlyUnixSocketsShareMemory(t *testing.T) {
	overEachSocket(t, func(t *testing.T, a, b *station) {
		l := offered(a, b)
		for content := 1; content <= 3*slots; content++ {
			if shared := share(l, numbered(content), content); shared != (a.cfg.Settings == Settings{}) {
				t.Fatalf("content %d: Share returned %t", content, shared)
			} else if shared {
				b.expectShared(content)
				roundTrip(a, b)
			}
		}
	})
	if left := mappedPools(t); left > 0 {
		t.Errorf("%d pools are still mapped", left)
	}
}

func TestFullPoolKeepsWhatIsUnread(t *testing.T) {
	root := newRootStation(t)
	a, slow, quick := root.peer(Config{}), root.peer(Config{}), root.peer(Config{})
	toSlow, toQuick := offered(a, slow), offered(a, quick)
	thaw := freeze(toSlow, slow)
	for content := 1; content <= slots; content++ {
		if !share(toSlow, numbered(content), content) {
			t.Errorf("no slot for content %d", content)
		}
	}
	if share(toQuick, numbered(slots+1), slots+1) {
		t.Error("a slot was reused before it was read")
	}
	if !share(toQuick, numbered(1), 1) {
		t.Error("content that is in the pool needed another slot")
	}
	thaw()
	quick.expectShared(1)
	for content := 1; content <= slots; content++ {
		slow.expectShared(content)
	}
}

func TestPeerThatWasGivenUpStillReadsTheRightBytes(t *testing.T) {
	root := newRootStation(t)
	a, frozen, other := root.peer(Config{}), root.peer(Config{}), root.peer(Config{})
	toFrozen := offered(a, frozen)
	thaw := freeze(toFrozen, frozen)
	share(toFrozen, numbered(1), 1)
	toFrozen.cancel(&failure{Silent, os.ErrDeadlineExceeded})
	a.expectDown(Silent)

	toOther := offered(a, other)
	for content := 2; content <= 2*slots; content++ {
		share(toOther, numbered(content), content)
		other.expectShared(content)
		roundTrip(a, other)
	}
	thaw()
	frozen.expectShared(1)
}

func TestOfferOfAnotherFileIsIgnored(t *testing.T) {
	root := newRootStation(t)
	a, b := root.peer(Config{}), root.peer(Config{})
	file, err := os.CreateTemp(t.TempDir(), "")
	noError(t, err)
	defer func() { noError(t, file.Close()) }()
	noError(t, file.Truncate(poolSize))

	l := a.Link(b.at)
	for _, fd := range []uint32{uint32(file.Fd()), 1 << 30} {
		l.SendNow(High, &wire.Frame{Body: &wire.Frame_SharedPool{SharedPool: &wire.SharedPool{Id: 7, Fd: fd}}}, nil)
		roundTrip(a, b)
	}
	l.SendNow(High, &wire.Frame{To: 1, From: 1, Stream: 1, Length: 1, Body: &wire.Frame_Payload{Payload: &wire.Body{Pool: 7}}}, nil)
	b.expectDown(Broken)
}

func TestUnknownPoolStepChangesNothing(t *testing.T) {
	root := newRootStation(t)
	a, b := root.peer(Config{}), root.peer(Config{})
	l := offered(a, b)
	send := func(on *Link, step wire.SharedPool_Step) {
		on.SendNow(High, &wire.Frame{Body: &wire.Frame_SharedPool{SharedPool: &wire.SharedPool{Step: step, Id: a.shared.id}}}, nil)
	}
	steps := []wire.SharedPool_Step{-1, 3, 256, 258}
	for _, step := range steps {
		send(l, step) // taken for an offer, it would unmap the pool
	}
	thaw := freeze(l, b)
	for content := 1; content <= slots; content++ {
		share(l, numbered(content), content)
	}
	back := b.Link(a.at)
	for _, step := range steps {
		send(back, step) // taken for READ, it would free a slot
	}
	back.SendNow(High, numbered(0), nil)
	a.expectFrame(0)
	if share(l, numbered(slots+1), slots+1) {
		t.Error("a slot was reused before it was read")
	}
	thaw()
	for content := 1; content <= slots; content++ {
		b.expectShared(content)
	}
}
