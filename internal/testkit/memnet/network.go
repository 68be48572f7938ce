// Package memnet is an in-memory network that behaves like TCP and fails on
// request. Each [Process] is a netio.Transport.
//
// It blocks only on condition variables and timers, so it works inside a
// testing/synctest bubble. Close, CloseWrite and the deadline setters never
// block.
package memnet

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// Config describes a network. The zero value delivers at once.
type Config struct {
	// Seed drives the delays, and where writes are split or cut short.
	Seed uint64
	// Delay is the longest that a segment travels.
	Delay time.Duration
	// Buffer bounds the bytes that are written and not yet read, in each
	// direction of a connection: 64 KiB by default.
	Buffer int
	// Backlog bounds the connections that wait for Accept: 128 by default.
	// Further dials wait, as when the kernel drops their SYN.
	Backlog int
}

// Network connects hosts, which are just addresses: any of them refuses a dial
// that nobody listens for.
type Network struct {
	mu        sync.Mutex
	changed   sync.Cond // wakes Dial and Accept
	cfg       Config
	rng       *rand.Rand
	listeners map[netip.AddrPort]*listener
	conns     []*conn // both ends, oldest first
	cuts      map[route]int
	dials     int
	writes    int
	alarms    map[int][]chan struct{} // by the write that sets them off
}

// route is one direction between two hosts. The zero address stands for any.
type route struct{ from, to netip.Addr }

// New returns an empty network.
func New(cfg Config) *Network {
	if cfg.Buffer == 0 {
		cfg.Buffer = 64 << 10
	}
	if cfg.Backlog == 0 {
		cfg.Backlog = 128
	}
	n := &Network{
		cfg:       cfg,
		rng:       rand.New(rand.NewPCG(cfg.Seed, 0)),
		listeners: map[netip.AddrPort]*listener{},
		cuts:      map[route]int{},
		alarms:    map[int][]chan struct{}{},
	}
	n.changed.L = &n.mu
	return n
}

// Unclosed describes each connection and listener that a process was handed and
// has not closed. A crash does not excuse it.
func (n *Network) Unclosed() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	var open []string
	for _, c := range n.conns {
		if c.handedOut && !c.closed {
			open = append(open, fmt.Sprintf("connection from %v to %v", c.local, c.remote))
		}
	}
	for addr := range n.listeners {
		open = append(open, fmt.Sprintf("listener at %v", addr))
	}
	slices.Sort(open)
	return open
}

// reaches reports whether packets get from one host to another.
func (n *Network) reaches(from, to netip.Addr) bool {
	return from == to || len(n.cuts) == 0 ||
		n.cuts[route{from, to}]+n.cuts[route{from: from}]+n.cuts[route{to: to}] == 0
}

func (n *Network) delay() time.Duration {
	return time.Duration(n.rng.Int64N(int64(n.cfg.Delay) + 1))
}

// wakeAll lets everything that waits look again, after a fault or its end.
func (n *Network) wakeAll() {
	for _, c := range n.conns {
		c.deliver()
		c.changed.Broadcast()
	}
	n.changed.Broadcast()
}

// await waits for cond, or until a time that may be zero for never.
func await(cond *sync.Cond, until time.Time) {
	if !until.IsZero() {
		defer time.AfterFunc(time.Until(until), func() { wake(cond) }).Stop()
	}
	cond.Wait()
}

func wake(cond *sync.Cond) {
	cond.L.Lock()
	defer cond.L.Unlock()
	cond.Broadcast()
}

func passed(t time.Time) bool { return !t.IsZero() && !time.Now().Before(t) }
