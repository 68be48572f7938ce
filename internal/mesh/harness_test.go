package mesh

import (
	"cmp"
	"math/rand/v2"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/netio"
)

// programs are what a test can run as a process. Files add theirs in init.
var programs = map[string]func(*testjob.Child) error{}

func TestMain(m *testing.M) {
	testjob.Main(programs)
	goleak.VerifyTestMain(m)
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// station is an endpoint with one port, whose events a test reads.
type station struct {
	*Endpoint
	t      *testing.T
	own    *Port
	at     Address
	events chan Event
}

func newStation(t *testing.T) *station {
	s := &station{t: t, events: make(chan Event, 4096)}
	t.Cleanup(func() {
		if s.Endpoint != nil {
			noError(t, s.Close())
		}
	})
	return s
}

func (s *station) deliver(e Event) { s.events <- e }

func newRootStation(t *testing.T) *station { return newRootStationWith(t, messages.ID{}) }

func newEncryptedRootStation(t *testing.T) *station {
	return newRootStationWith(t, messages.ID{}.WithEncryption())
}

func newRootStationWith(t *testing.T, id messages.ID) *station {
	t.Helper()
	s := newStation(t)
	var err error
	s.Endpoint, s.own, err = NewRootEndpoint(Config{ID: id}, "127.0.0.1:0", s.deliver)
	noError(t, err)
	return s
}

// dialRoot returns a station whose first event is the outcome of its dial.
func dialRoot(t *testing.T, id messages.ID, cfg Config) *station {
	t.Helper()
	s := newStation(t)
	cfg.ID, cfg.FailureTimeout = id, cmp.Or(cfg.FailureTimeout, time.Hour)
	var err error
	s.Endpoint, err = NewEndpoint(cfg)
	noError(t, err)
	s.own = s.Attach(s.deliver)
	s.RootLink()
	return s
}

// peer returns a station that has reached the root s, and listens.
func (s *station) peer(cfg Config) *station {
	s.t.Helper()
	p := dialRoot(s.t, s.ID(), cfg)
	nextEvent[*Up](p)
	var err error
	p.at, err = p.Listen()
	noError(s.t, err)
	return p
}

func eachSocket(t *testing.T) map[string]Settings {
	return map[string]Settings{"default": {}, "tcp": {TCPOnly: true}, "transport": {Transport: testjob.NewCable(t)}}
}

// overEachSocket runs a test with two peers on each kind of connection.
func overEachSocket(t *testing.T, test func(t *testing.T, a, b *station)) {
	for name, settings := range eachSocket(t) {
		t.Run(name, func(t *testing.T) {
			root := newRootStation(t)
			test(t, root.peer(Config{Settings: settings}), root.peer(Config{Settings: settings}))
		})
		t.Run(name+" encrypted", func(t *testing.T) {
			root := newEncryptedRootStation(t)
			test(t, root.peer(Config{Settings: settings}), root.peer(Config{Settings: settings}))
		})
	}
}

func nextEvent[T Event](s *station) (want T) {
	s.t.Helper()
	select {
	case e := <-s.events:
		got, ok := e.(T)
		if !ok {
			s.t.Fatalf("got %T %+[1]v, want a %T", e, want)
		}
		return got
	case <-time.After(testjob.Patience):
		s.t.Fatalf("no %T came", want)
		return want
	}
}

func (s *station) expectDown(reason Reason) *Down {
	s.t.Helper()
	down := nextEvent[*Down](s)
	if down.Reason != reason {
		s.t.Fatalf("the link ended for reason %d (%v), want reason %d", down.Reason, down.Err, reason)
	}
	return down
}

// numbered returns a frame between the first ports of two stations.
func numbered(n int) *wire.Frame { return &wire.Frame{To: 1, From: 1, Rank: uint32(n)} }

func (s *station) expectFrame(n int) *Frame {
	s.t.Helper()
	f := nextEvent[*Frame](s)
	if got := int(f.Header.GetRank()); got != n {
		s.t.Fatalf("got frame %d, want frame %d", got, n)
	}
	return f
}

// stillServes checks that the next thing the root hears of is an honest frame.
func (s *station) stillServes() {
	s.t.Helper()
	l, _ := s.peer(Config{}).RootLink()
	l.Send(High, numbered(42), nil)
	s.expectFrame(42)
}

// roundTrip returns once both ends have handled all that was sent before.
func roundTrip(a, b *station) {
	a.Link(b.at).SendNow(High, numbered(0), nil)
	b.expectFrame(0)
	b.Link(a.at).SendNow(High, numbered(0), nil)
	a.expectFrame(0)
}

// freeze stops the reader at the far end of a link.
func freeze(l *Link, b *station) (thaw func()) {
	frozen, thawed := make(chan struct{}), make(chan struct{})
	port := b.Attach(func(e Event) {
		if _, isFrame := e.(*Frame); isFrame {
			close(frozen)
			<-thawed
		}
	})
	l.SendNow(High, &wire.Frame{To: port.Number(), From: 1}, nil)
	<-frozen
	return func() { close(thawed) }
}

// idleEndpoint returns an endpoint whose goroutines have not been started.
func idleEndpoint(t *testing.T) *Endpoint {
	sockets, err := netio.NewEndpoint(netio.Config{})
	noError(t, err)
	e := newEndpoint(Config{}, sockets)
	t.Cleanup(func() { noError(t, e.Close()) })
	return e
}

func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(data) // never fails
	return data
}
