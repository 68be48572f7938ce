package memnet

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"
)

// SetDelay changes the longest time that new segments travel.
func (n *Network) SetDelay(longest time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cfg.Delay = longest
}

// Cut holds back what one host sends to another, and stalls dials in either
// direction, until heal is called. Like TCP, it then delivers all that it held.
// Cuts may overlap.
func (n *Network) Cut(from, to netip.Addr) (heal func()) {
	return n.cut(route{from, to})
}

// Isolate cuts a host from all others, in both directions.
func (n *Network) Isolate(host netip.Addr) (heal func()) {
	return n.cut(route{from: host}, route{to: host})
}

func (n *Network) cut(routes ...route) (heal func()) {
	return n.hold(func(by int) {
		for _, r := range routes {
			if n.cuts[r] += by; n.cuts[r] == 0 {
				delete(n.cuts, r)
			}
		}
	})
}

// Pause stops the process's reads, accepts and dials, and holds back what it
// writes, until resume is called. Its kernel still accepts connections and data.
// Its timers keep running, unlike those of a process that got SIGSTOP.
func (p *Process) Pause() (resume func()) {
	return p.net.hold(func(by int) { p.pauses += by })
}

// hold counts a fault in, and returns what counts it out.
func (n *Network) hold(count func(by int)) (release func()) {
	change := func(by int) {
		n.mu.Lock()
		defer n.mu.Unlock()
		count(by)
		n.wakeAll()
	}
	change(1)
	return sync.OnceFunc(func() { change(-1) })
}

// Reset breaks a random connection, as a firewall does, and loses what is in
// flight. If it is to be half open, one end learns of that only by writing. Reset
// returns the addresses of the ends, or false if nothing is connected.
func (n *Network) Reset(halfOpen bool) (a, b netip.AddrPort, ok bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, i := range n.rng.Perm(len(n.conns)) {
		if c := n.conns[i]; c.established() && c.peer.established() {
			if halfOpen {
				c.receive(segment{reset: true})
				c.dropFlight()
			} else {
				c.sendReset()
				c.peer.sendReset()
			}
			return c.local, c.remote, true
		}
	}
	return a, b, false
}

// AfterWrites returns a channel that is closed when the network has seen count
// more writes, so that a fault can strike where the traffic is.
func (n *Network) AfterWrites(count int) <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	alarm, at := make(chan struct{}), n.writes+max(count, 1)
	n.alarms[at] = append(n.alarms[at], alarm)
	return alarm
}

// Crash kills the process. The kernel closes its sockets, and every later call
// on them fails. Stopping its goroutines is up to the caller.
func (p *Process) Crash() {
	p.net.mu.Lock()
	defer p.net.mu.Unlock()
	p.crash()
}

// CrashAtWrite makes the process crash part of the way through the count-th
// write from now.
func (p *Process) CrashAtWrite(count int) {
	p.net.mu.Lock()
	defer p.net.mu.Unlock()
	p.fuse = max(count, 1)
}

// Crashed returns a channel that is closed when the process has crashed.
func (p *Process) Crashed() <-chan struct{} { return p.crashed }

// errCrashed is what a crashed process gets, where a real one would get nothing.
const errCrashed = syscall.ENETDOWN

func (p *Process) crash() {
	if p.dead {
		return
	}
	p.dead = true
	close(p.crashed)
	for _, addr := range slices.SortedFunc(maps.Keys(p.net.listeners), netip.AddrPort.Compare) {
		if l := p.net.listeners[addr]; l.owner == p {
			l.release()
		}
	}
	for _, c := range p.net.conns {
		if c.owner == p {
			c.release()
		}
	}
	p.net.wakeAll()
}

// countWrite sets off what waits for this write, and reports whether it is the
// process's last.
func (p *Process) countWrite() (fatal bool) {
	n := p.net
	n.writes++
	for _, alarm := range n.alarms[n.writes] {
		close(alarm)
	}
	delete(n.alarms, n.writes)
	p.fuse--
	return p.fuse == 0
}
