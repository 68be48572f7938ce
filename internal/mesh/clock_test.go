package mesh

import (
	"context"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/internal/testkit/memnet"
	"github.com/muster/muster/netio"
)

// simulated is a root and two linked peers, each on a host of an in-memory network.
type simulated struct {
	net        *memnet.Network
	root, a, b *station
	link       *Link // from a to b
}

func host(n byte) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, n}) }

// simulate runs a test in virtual time. Wrap, if not nil, changes a's Transport.
func simulate(t *testing.T, timeout time.Duration, wrap func(netio.Transport) netio.Transport, test func(*testing.T, simulated)) {
	synctest.Test(t, func(t *testing.T) {
		s := simulated{net: memnet.New(memnet.Config{}), root: newStation(t)}
		on := func(n byte) Config {
			return Config{Settings: Settings{Transport: s.net.Start(host(n))}, FailureTimeout: timeout}
		}
		var err error
		s.root.Endpoint, s.root.own, err = NewRootEndpoint(on(1), host(1).String(), s.root.deliver)
		noError(t, err)
		a := on(2)
		if wrap != nil {
			a.Settings.Transport = wrap(a.Settings.Transport)
		}
		s.a, s.b = s.root.peer(a), s.root.peer(on(3))
		s.link = s.a.Link(s.b.at)
		s.link.Send(High, numbered(0), nil)
		s.b.expectFrame(0)
		test(t, s)
	})
}

func TestOnlySilenceEndsAnIdleLink(t *testing.T) {
	const timeout = time.Second
	simulate(t, timeout, nil, func(t *testing.T, s simulated) {
		time.Sleep(10 * timeout)
		s.link.Send(High, numbered(1), nil)
		s.b.expectFrame(1)
		began := time.Now()
		defer s.net.Cut(host(2), host(3))()
		s.b.expectDown(Silent)
		if took := time.Since(began); took < timeout || took > timeout*5/4 {
			t.Errorf("the link ended after %v", took)
		}
	})
}

func TestDialEndsInTimeWithTheCauseAndTheAddress(t *testing.T) {
	const timeout = 10 * time.Second
	simulate(t, timeout, nil, func(t *testing.T, s simulated) {
		defer s.net.Isolate(host(4))()
		began, addr := time.Now(), host(4).String()+":7"
		s.a.Link(Address{Endpoint: 9, HostPort: addr})
		text := s.a.expectDown(Unreachable).Err.Error()
		if took := time.Since(began); took > timeout+time.Second || !strings.Contains(text, "no connection to "+addr+" after 10s: ") {
			t.Errorf("after %v: %s", took, text)
		}
	})
}

// firewall forgets a connection on which either direction has been idle for 15 s.
type firewall struct{ netio.Transport }

func (f firewall) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := f.Transport.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	forget := func() { _ = conn.Close() }
	return &tracked{Conn: conn, in: time.AfterFunc(forgetAfter, forget), out: time.AfterFunc(forgetAfter, forget)}, nil
}

const forgetAfter = 15 * time.Second

type tracked struct {
	net.Conn
	in, out *time.Timer
}

func (c *tracked) Read(p []byte) (int, error) {
	defer c.in.Reset(forgetAfter)
	return c.Conn.Read(p)
}

func (c *tracked) Write(p []byte) (int, error) {
	c.out.Reset(forgetAfter)
	return c.Conn.Write(p)
}

func TestIdleLinksOutlastAFirewallsMemory(t *testing.T) {
	behindFirewall := func(inner netio.Transport) netio.Transport { return firewall{inner} }
	simulate(t, 30*time.Minute, behindFirewall, func(t *testing.T, s simulated) {
		toRoot, _ := s.a.RootLink()
		time.Sleep(10 * time.Minute)
		for _, l := range []*Link{s.link, toRoot} {
			if down := l.Down(); down != nil {
				t.Errorf("the link to %s has ended: %v", l.addr, down.Err)
			}
		}
	})
}

func TestReaderThatIsHeldUpAccusesNobody(t *testing.T) {
	const timeout = 400 * time.Millisecond
	t.Parallel()
	root := newRootStation(t)
	var wg sync.WaitGroup
	for name, settings := range eachSocket(t) {
		cfg := Config{Settings: settings, FailureTimeout: timeout}
		a, b := root.peer(cfg), root.peer(cfg)
		toRoot, _ := a.RootLink()
		for l, reader := range map[*Link]*station{a.Link(b.at): b, toRoot: root} {
			thaw := freeze(l, reader)
			wg.Go(func() {
				defer thaw()
				time.Sleep(2 * timeout)
				if down := l.Down(); down != nil {
					t.Errorf("%s: the link to %s was ended: %v", name, l.addr, down.Err)
				}
			})
		}
	}
	wg.Wait()
}

func TestPauseIsMeasuredAgainstTheStrictestPeer(t *testing.T) {
	root := newRootStation(t)
	patient, strict := root.peer(Config{FailureTimeout: time.Hour}), root.peer(Config{FailureTimeout: time.Minute})
	pausedFor := func(pause time.Duration) time.Duration {
		patient.mu.Lock()
		patient.clock.lastDate = patient.clock.lastDate.Add(-pause)
		patient.mu.Unlock()
		defer patient.tick()
		return patient.Paused()
	}
	if got := pausedFor(time.Minute); got != 0 {
		t.Errorf("a pause of %v counts, though no peer could have noticed it", got)
	}
	patient.Link(strict.at).Send(High, numbered(1), nil)
	strict.expectFrame(1)
	if got := pausedFor(time.Minute); got < time.Minute {
		t.Errorf("paused for %v, want the minute for which a peer waits", got)
	}
}

func TestSuspendedMachineIsAPause(t *testing.T) {
	e := idleEndpoint(t)
	e.startClock()
	e.mu.Lock()
	e.clock.lastDate = e.clock.lastDate.Add(-time.Hour) // only the wall clock has run
	e.mu.Unlock()
	before := e.Paused()
	if e.tick(); before < time.Hour || e.Paused() < time.Hour {
		t.Errorf("paused for %v before the next tick, and for %v after it", before, e.Paused())
	}
}
