package mesh

import (
	"github.com/muster/muster/internal/ordered"
)

// RootPort is the port of the root actor within the root's endpoint.
const RootPort = 1

// Port is one actor's address within an endpoint. Its number is never reused.
type Port struct {
	endpoint *Endpoint
	number   uint32
	deliver  func(Event)
}

// Event is one of *Frame, *Sent, *Up, *Down and *Exhausted.
type Event interface{ isEvent() }

// Sent reports that the payload of a stream is the sender's again.
type Sent struct {
	Port   *Port
	Link   *Link
	Stream uint64
}

// Up reports that the link to the root is connected.
type Up struct{ Link *Link }

// Down reports to every port that a link has ended, after its last frame. What
// was sent on it may be lost.
type Down struct {
	Link *Link
	// Remote, if not 0, means instead that the link lives on, but has no port of
	// that number at its far end.
	Remote uint32
	Reason Reason
	Err    error
}

// Exhausted reports to every port that connections cannot be accepted, most often
// for want of file descriptors.
type Exhausted struct{ Err error }

func (*Frame) isEvent()     {}
func (*Sent) isEvent()      {}
func (*Up) isEvent()        {}
func (*Down) isEvent()      {}
func (*Exhausted) isEvent() {}

// Reason says how a link ended.
type Reason int

// The ways in which a link ends.
const (
	Broken      Reason = iota // it was closed or reset, or a dial failed midway
	Refused                   // nobody listens there, or somebody else does
	Silent                    // nothing came for FailureTimeout
	Unreachable               // it could not be opened within FailureTimeout
	Rejected                  // the root has another secret or protocol version
	Local                     // this process lacks descriptors, ports, an address or CPU time, or has closed the endpoint
)

// Attach returns a new port. Deliver is called from many goroutines, in order
// for each link, and must not block.
func (e *Endpoint) Attach(deliver func(Event)) *Port {
	e.portsMu.Lock()
	defer e.portsMu.Unlock()
	e.lastPort++
	p := &Port{endpoint: e, number: e.lastPort, deliver: deliver}
	e.ports[p.number] = p
	return p
}

// Detach ends the port. What it has queued is still sent, and whoever sends to
// it from now on gets a [Down].
func (p *Port) Detach() {
	p.endpoint.portsMu.Lock()
	defer p.endpoint.portsMu.Unlock()
	delete(p.endpoint.ports, p.number)
}

// Number returns what others put in a frame's To.
func (p *Port) Number() uint32 { return p.number }

func (e *Endpoint) port(number uint32) *Port {
	e.portsMu.RLock()
	defer e.portsMu.RUnlock()
	return e.ports[number]
}

func (e *Endpoint) tellAll(event Event) {
	e.portsMu.RLock()
	ports := ordered.Values(e.ports)
	e.portsMu.RUnlock()
	for _, p := range ports {
		p.deliver(event)
	}
}
