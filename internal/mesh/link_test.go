package mesh

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

func TestFramesArriveWholeAndInOrder(t *testing.T) {
	overEachSocket(t, func(t *testing.T, a, b *station) {
		for _, to := range []*station{b, a} {
			l := a.Link(to.at)
			for n := range 500 {
				l.Send(Low, numbered(n), noise(n*MaxInline/499))
			}
			for n := range 500 {
				if !bytes.Equal(to.expectFrame(n).Payload, noise(n*MaxInline/499)) {
					t.Fatalf("frame %d is damaged", n)
				}
			}
			for _, size := range []int{MaxInline + 1, chunkSize - 1, chunkSize, chunkSize + 1, 9*chunkSize + 5} {
				l.Send(Low, numbered(size), noise(size))
				if !bytes.Equal(to.expectFrame(size).Payload, noise(size)) {
					t.Fatalf("the stream of %d bytes is damaged", size)
				}
			}
		}
	})
}

func TestSimultaneousDialsMakeOneLink(t *testing.T) {
	for _, settings := range []Settings{{}, {TCPOnly: true}} {
		for range 25 {
			t.Run("", func(t *testing.T) {
				root := newRootStation(t)
				pair := []*station{root.peer(Config{Settings: settings}), root.peer(Config{Settings: settings})}
				links := make([]*Link, 2)
				var wg sync.WaitGroup
				for i, s := range pair {
					wg.Go(func() {
						links[i] = s.Link(pair[1-i].at)
						links[i].Send(High, numbered(1), nil)
					})
				}
				wg.Wait()
				for n := 1; n <= 2; n++ {
					for i, s := range pair {
						if s.expectFrame(n).Link != links[i] {
							t.Fatal("the frame came on a second link")
						}
						links[i].Send(High, numbered(n+1), nil)
					}
				}
			})
		}
	}
}

func TestEveryWayOfSendingKeepsOneOrder(t *testing.T) {
	overEachSocket(t, func(t *testing.T, a, b *station) {
		const count = 3000
		rng, l := rand.New(rand.NewPCG(1, 2)), a.Link(b.at)
		ways := []func(Lane, *wire.Frame, []byte){l.Send, l.Send, l.Send, l.Queue, l.SendNow}
		length := func(n int) int { return n * n % (MaxInline + 1) >> (n % 12) }
		for n := range count {
			ways[rng.IntN(len(ways))](High, numbered(n), noise(length(n)))
		}
		l.Flush()
		for n := range count {
			f := b.expectFrame(n)
			if !bytes.Equal(f.Payload, noise(length(n))) {
				t.Fatalf("the payload of frame %d has changed", n)
			}
			f.Release()
		}
	})
}

// stalled returns a link whose cable holds back what is sent until it is mended.
func stalled(t *testing.T) (a, b *station, l *Link, cable *testjob.Cable) {
	root := newRootStation(t)
	cable = testjob.NewCable(t)
	a = root.peer(Config{Settings: Settings{Transport: cable}})
	b = root.peer(Config{})
	l = a.Link(b.at)
	l.Send(High, numbered(0), nil)
	b.expectFrame(0)
	cable.Cut()
	return a, b, l, cable
}

func TestHigherLanesOvertakeAStream(t *testing.T) {
	a, b, l, cable := stalled(t)
	l.Stream(a.own, Low, l.NewStream(), numbered(3), noise(8*chunkSize))
	l.Send(High, numbered(2), nil)
	l.Send(Urgent, numbered(1), nil)
	cable.Mend()
	for n := 1; n <= 3; n++ {
		b.expectFrame(n)
	}
	nextEvent[*Sent](a)
}

func TestWithdrawnStreamNeverArrives(t *testing.T) {
	a, b, l, cable := stalled(t)
	stream, payload := l.NewStream(), noise(8*chunkSize)
	l.Stream(a.own, Low, stream, numbered(1), payload)
	if l.Withdraw(stream) {
		t.Fatal("a stream that cannot have left was too late to withdraw")
	}
	clear(payload)
	l.Send(Low, numbered(2), noise(9*chunkSize))
	cable.Mend()
	b.expectFrame(2)
}

func TestExpectedStreamLandsInTheBuffer(t *testing.T) {
	overEachSocket(t, func(t *testing.T, a, b *station) {
		l, buf := a.Link(b.at), make([]byte, 3*chunkSize+1)
		stream := l.NewStream()
		b.Link(a.at).Expect(stream, buf)
		l.Stream(nil, Low, stream, numbered(1), noise(len(buf)))
		if f := b.expectFrame(1); &f.Payload[0] != &buf[0] || !bytes.Equal(buf, noise(len(buf))) {
			t.Fatal("the payload is not in the buffer")
		}
	})
}

func TestCloseFlushesBeforeTheLinkEnds(t *testing.T) {
	overEachSocket(t, func(t *testing.T, a, b *station) {
		a.Link(b.at).Send(Low, numbered(1), noise(2*chunkSize))
		noError(t, a.Close())
		b.expectFrame(1)
		b.expectDown(Broken)
	})
}

func TestDialReachesOnlyTheEndpointMeant(t *testing.T) {
	overEachSocket(t, func(_ *testing.T, a, b *station) {
		a.Link(Address{Endpoint: b.at.Endpoint + 2, HostPort: b.at.HostPort}).Send(High, numbered(1), nil)
		a.expectDown(Refused)
		a.Link(b.at).Send(High, numbered(2), nil)
		b.expectFrame(2)
	})
}

func TestDetachedPortIsReportedAndTheLinkLivesOn(t *testing.T) {
	overEachSocket(t, func(t *testing.T, a, b *station) {
		gone := b.Attach(func(Event) { t.Error("a detached port got an event") })
		gone.Detach()
		l := a.Link(b.at)
		l.Send(High, &wire.Frame{To: gone.Number(), From: 1}, nil)
		if down := a.expectDown(Refused); down.Remote != gone.Number() {
			t.Errorf("port %d is reported gone", down.Remote)
		}
		l.Send(High, numbered(1), nil)
		b.expectFrame(1)
	})
}

func TestLinkKnowsItsPeersLevel(t *testing.T) {
	root := newRootStation(t)
	a, b := root.peer(Config{}), root.peer(Config{})
	for _, to := range []*station{root, a, b} {
		l, _ := a.RootLink()
		if to != root {
			l = a.Link(to.at)
		}
		l.Send(High, numbered(1), nil)
		if back := to.expectFrame(1).Link; l.Level() != wire.OwnLevel || back.Level() != wire.OwnLevel {
			t.Errorf("the link to %s has levels %d and %d", l.addr, l.Level(), back.Level())
		}
	}
}

func TestLinkThatHasEndedIsReplacedFromEitherSide(t *testing.T) {
	overEachSocket(t, func(_ *testing.T, a, b *station) {
		for n := range 20 {
			l := a.Link(b.at)
			l.Send(High, numbered(n), nil)
			back := b.expectFrame(n).Link
			[]*Link{l, back}[n/2%2].cancel(errGone)
			a.expectDown(Broken)
			b.expectDown(Broken)
			a, b = b, a
		}
	})
}

func TestFailedDialToTheRootHasItsReason(t *testing.T) {
	root := newRootStation(t)
	wrong, err := messages.NewID(root.ID().Addr(), "guess")
	noError(t, err)
	if down := dialRoot(t, wrong, Config{}).expectDown(Rejected); !strings.Contains(down.Err.Error(), "secret") {
		t.Errorf("got %v", down.Err)
	}
	root.stillServes()
	noError(t, root.Close())
	dialRoot(t, root.ID(), Config{}).expectDown(Refused)
}
