// Package probe is the witness's side of an indirect probe, as in SWIM (Das, Gupta
// and Motivala, 2002): a rank that has lost touch with a suspect asks others to ping
// it. Ranks and the root both act as witnesses.
package probe

import (
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
)

// Prober is a rank that waits for a result. A is how its witness reaches it.
type Prober[A any] struct {
	Addr A
	Seat int
	// Trouble is what the prober has seen, in words.
	Trouble string
}

// Witness holds the probes of one suspect. Its zero value has none.
type Witness[A any] struct{ waiting []Prober[A] }

// Add takes in a probe, and reports whether to ping: one ping serves all that wait.
func (w *Witness[A]) Add(p Prober[A]) (ping bool) {
	w.waiting = append(w.waiting, p)
	return len(w.waiting) == 1
}

// Waiting returns the probers that have had no result.
func (w *Witness[A]) Waiting() []Prober[A] { return w.waiting }

// Answer sends each of them the result, with the seats known to have left healthy.
func (w *Witness[A]) Answer(suspect int, finding wire.ProbeResult_Finding, left ranges.Set, send func(A, *wire.Frame)) {
	for _, p := range w.waiting {
		result := &wire.ProbeResult{Rank: uint32(suspect), Finding: finding, Gone: left}
		send(p.Addr, &wire.Frame{Body: &wire.Frame_ProbeResult{ProbeResult: result}})
	}
	w.waiting = nil
}

// Knowledge is what a witness knows of a suspect without a ping.
type Knowledge struct {
	// Left is set if it has closed all of its groups, and Healthy if it saw no poison.
	Left, Healthy bool
	OutOfReach    bool
}

// Finding returns ALIVE if only a ping can tell.
func (k Knowledge) Finding() wire.ProbeResult_Finding {
	switch {
	case k.Healthy:
		return wire.ProbeResult_CLOSED
	case k.Left: // the poison that it saw should reach the prober first
		return wire.ProbeResult_UNKNOWN
	case k.OutOfReach:
		return wire.ProbeResult_UNREACHABLE
	}
	return wire.ProbeResult_ALIVE
}

// Ping returns the frame that a suspect has to answer.
func Ping() *wire.Frame {
	return &wire.Frame{Body: &wire.Frame_Ping{Ping: &wire.Ping{Suspected: true}}}
}
