//go:build darwin || linux

package mesh

import (
	"bytes"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/muster/muster/internal/testkit/testjob"
)

func eventually(t *testing.T, what string, ok func() bool) {
	t.Helper()
	for began := time.Now(); !ok(); time.Sleep(100 * time.Microsecond) {
		if time.Since(began) > testjob.Patience {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

// overSystemSockets runs a test with two connected peers on each kind of socket that can be polled.
func overSystemSockets(t *testing.T, cfg Config, test func(t *testing.T, a, b *station)) {
	for name, tcpOnly := range map[string]bool{"default": false, "tcp": true} {
		t.Run(name, func(t *testing.T) {
			cfg.Settings.TCPOnly = tcpOnly
			a, b := connected(t, cfg)
			test(t, a, b)
		})
	}
}

func connected(t *testing.T, cfg Config) (a, b *station) {
	root := newRootStation(t)
	a, b = root.peer(cfg), root.peer(cfg)
	roundTrip(a, b)
	return a, b
}

// whilePolling keeps the goroutine of the link from a peer out, for as long as it takes.
func (s *station) whilePolling(from *station, test func(r *reader)) {
	s.t.Helper()
	r := s.Link(from.at).pollable.Load()
	eventually(s.t, "the link is free", r.takeOver)
	defer r.handBack()
	test(r)
}

func (s *station) pollFrame(r *reader, n int) *Frame {
	s.t.Helper()
	eventually(s.t, "a frame is polled", func() bool { return r.poll() && len(s.events) > 0 })
	return s.expectFrame(n)
}

// poller returns one that polls however busy the machine is.
func poller() *Poller {
	p := &Poller{}
	p.SetRanks(1, 1)
	return p
}

func TestPollerDeliversFramesAndThenHandsTheLinkBack(t *testing.T) {
	overSystemSockets(t, Config{}, func(t *testing.T, a, b *station) {
		l := a.Link(b.at)
		b.whilePolling(a, func(r *reader) {
			for n, size := range []int{0, 1, MaxInline} {
				l.SendNow(Low, numbered(n), noise(size))
				if f := b.pollFrame(r, n); !bytes.Equal(f.Payload, noise(size)) {
					t.Errorf("a payload of %d bytes has changed", size)
				}
			}
			l.SendNow(Low, numbered(3), nil) // which no poll reads
		})
		b.expectFrame(3)
	})
}

func TestLinksGoroutineFinishesAFrameThatAPollerBegan(t *testing.T) {
	overSystemSockets(t, Config{}, func(t *testing.T, a, b *station) {
		l := a.Link(b.at)
		whole := append(appendHeader(nil, numbered(1), 100), noise(100)...)
		for _, cut := range []int{1, prefixSize, len(whole) - 1} {
			b.whilePolling(a, func(r *reader) {
				_, err := l.conn.Write(whole[:cut])
				noError(t, err)
				eventually(t, "the start is polled", func() bool { return r.poll() && len(r.waiting) == cut })
			})
			_, err := l.conn.Write(whole[cut:])
			noError(t, err)
			b.expectFrame(1)
		}

		long := noise(readBuffer + 1)
		b.whilePolling(a, func(r *reader) {
			l.Send(Low, numbered(2), long)
			eventually(t, "the poller gives up", func() bool { return !r.poll() })
		})
		if !bytes.Equal(b.expectFrame(2).Payload, long) {
			t.Error("the long frame has changed")
		}
	})
}

func TestPollerThatFindsTheEndReportsItAfterTheLastFrame(t *testing.T) {
	overSystemSockets(t, Config{}, func(t *testing.T, a, b *station) {
		b.whilePolling(a, func(r *reader) {
			l := a.Link(b.at)
			l.SendNow(Low, numbered(1), nil)
			l.hangUp()
			eventually(t, "the poller gives up", func() bool { return !r.poll() })
		})
		b.expectFrame(1)
		b.expectDown(Broken)
	})
}

func TestPollerHearsHeartbeatsAndNothingElse(t *testing.T) {
	const timeout = 400 * time.Millisecond
	if testing.Short() {
		t.Skip("it waits out timeouts")
	}
	overSystemSockets(t, Config{FailureTimeout: timeout}, func(t *testing.T, a, b *station) {
		b.whilePolling(a, func(r *reader) {
			began := time.Now()
			eventually(t, "two timeouts have passed", func() bool { return !r.poll() || time.Since(began) > 2*timeout })
			if down := r.link.Down(); down != nil {
				t.Fatalf("the link has ended: %v", down.Err)
			}
			a.mu.Lock() // which stops its clock
			defer a.mu.Unlock()
			eventually(t, "the link ends", func() bool { return !r.poll() })
			if down := r.link.Down(); down == nil || down.Reason != Silent {
				t.Errorf("the link's end is %+v, want silence", down)
			}
		})
	})
}

// polls returns how often Poll asks whether a wait is over that never will be.
func polls(p *Poller, links ...*Link) (asked int) {
	for _, l := range links {
		p.Expect(l)
	}
	p.Poll(func() bool {
		asked++
		return false
	})
	return asked
}

func TestPollEndsByItselfAndIsOnlyForTheSystemsSockets(t *testing.T) {
	overEachSocket(t, func(t *testing.T, a, b *station) {
		roundTrip(a, b)
		l, p := b.Link(a.at), poller()
		if b.cfg.Settings.Transport == nil {
			eventually(t, "the link is polled", func() bool { return polls(p, l) > 0 })
		} else if polls(p, l) > 0 {
			t.Error("a Transport's connection was polled")
		}
		if polls(p) > 0 || polls(p, l, nil) > 0 || polls(p, l, b.Link(b.at)) > 0 {
			t.Error("a wait was polled for that depends on a link's goroutine")
		}
		roundTrip(a, b)
	})
}

func TestRanksThatShareCoresOrThreadsDoNotPoll(t *testing.T) {
	a, b := connected(t, Config{})
	for _, ranks := range [][2]int{{math.MaxInt32, 1}, {1, runtime.GOMAXPROCS(0) + 1}} {
		var p Poller
		if p.SetRanks(ranks[0], ranks[1]); polls(&p, b.Link(a.at)) > 0 {
			t.Errorf("one of %d ranks on the machine and %d in the process polls", ranks[0], ranks[1])
		}
	}
}

func TestCallerThatNeverHasToParkStillDoes(t *testing.T) {
	a, b := connected(t, Config{})
	p, parks := poller(), 0
	for range 2 * parkEvery {
		polled := false
		p.Expect(b.Link(a.at))
		if p.Poll(func() bool { polled = true; return true }); !polled {
			parks++
		}
	}
	if parks < 2 {
		t.Errorf("%d of %d waits parked, so other sockets would wait for the runtime's 10 ms", parks, 2*parkEvery)
	}
}
