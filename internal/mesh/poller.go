package mesh

import (
	"slices"
	"sync/atomic"

	"github.com/muster/muster/internal/overlap"
	"github.com/muster/muster/internal/spin"
)

const (
	// maxPolled bounds the links of one wait, since each may cost a system call a round.
	maxPolled = 16
	// Go looks at the process's other sockets when a thread has nothing to do, and otherwise
	// only every 10 ms. So one wait in parkEvery parks at once.
	parkEvery = 256
)

// Poller lets a caller that waits for an actor's answer read the links on which the
// answer depends, for a bounded time. Their frames then reach the actor on the caller's
// goroutine, and nobody has to be woken. The zero value never polls: see SetRanks.
type Poller struct {
	pacer   spin.Pacer
	allowed atomic.Bool
	// The actor fills expected, and the caller empties it. If the two cross, a link is
	// polled in vain or is left to its goroutine, and no frame is lost either way.
	expected [maxPolled]atomic.Pointer[reader]
	count    atomic.Int32 // above maxPolled if the caller had better park

	// busy is set by the one caller that polls, who has the rest.
	busy  atomic.Bool
	held  []*reader
	waits uint
}

// SetRanks says how many ranks share the machine and the process. Callers poll only if
// each rank can have a core and a thread.
func (p *Poller) SetRanks(onMachine, inProcess int) {
	p.pacer.SetRanks(onMachine)
	p.allowed.Store(onMachine <= spin.Cores() && inProcess <= overlap.Threads())
}

// Expect says that an answer waits for a frame on the link, which is nil if that is not
// known. Only one goroutine at a time may call it.
func (p *Poller) Expect(l *Link) {
	n := p.count.Load()
	if n > maxPolled || !p.allowed.Load() {
		return
	}
	var r *reader
	if l != nil {
		r = l.pollable.Load()
	}
	for i := range n {
		if p.expected[i].Load() == r {
			return
		}
	}
	if r == nil || n == maxPolled {
		p.count.Store(maxPolled + 1) // polling the others would only keep that link's goroutine waiting
		return
	}
	p.expected[n].Store(r)
	p.count.Store(n + 1)
}

// Poll reads the expected links until done, or until it is better to park.
func (p *Poller) Poll(done func() bool) {
	if p.count.Load() == 0 || !p.busy.CompareAndSwap(false, true) {
		return
	}
	if p.waits++; p.waits%parkEvery != 0 {
		var w spin.Wait
		inTime := true
		for w.Begin(&p.pacer); inTime && p.round() && !done(); {
			inTime = w.Pause()
		}
		for _, r := range p.held {
			r.handBack()
		}
		w.End(inTime)
	}
	p.held = slices.Delete(p.held, 0, len(p.held))
	p.count.Store(0)
	p.busy.Store(false)
}

// round polls each link once. It reports false if a link's goroutine has work to do.
func (p *Poller) round() bool {
	n := p.count.Load()
	if n > maxPolled {
		return false
	}
	for i := range n {
		switch r := p.expected[i].Load(); {
		case slices.Contains(p.held, r):
		case r.takeOver():
			p.held = append(p.held, r)
		case r.midFrame.Load():
			return false
		}
	}
	for _, r := range p.held {
		if !r.poll() || r.link.endpoint.draining.Load() > 0 {
			return false
		}
	}
	return true
}
