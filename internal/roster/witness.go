package roster

import (
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/probe"
	"github.com/muster/muster/internal/wire"
)

// onProbe serves a rank that has lost touch with the holder of a seat. It answers at
// once if it can, and otherwise pings that holder.
func (r *job) onProbe(p probe.Prober[Addr], suspect int) {
	if suspect >= len(r.seats) {
		return
	}
	s := &r.seats[suspect]
	if s.holder == nil { // the root is new, and has not heard from it
		var none probe.Witness[Addr]
		none.Add(p)
		none.Answer(suspect, wire.ProbeResult_UNKNOWN, r.gone, r.sendResult)
		return
	}
	ping := s.witness.Add(p)
	if finding := r.finding(s); finding != wire.ProbeResult_ALIVE {
		r.answerProbers(s, finding)
	} else if ping {
		frame := probe.Ping()
		frame.EpochId = r.epochID
		r.send(s.holder, frame)
	}
}

// finding returns ALIVE for a holder that seems to be.
func (r *job) finding(s *seat) wire.ProbeResult_Finding {
	if s.holder.epochID != r.epochID {
		return wire.ProbeResult_UNKNOWN
	}
	return probe.Knowledge{Left: s.left, Healthy: r.gone.Has(s.holder.rank), OutOfReach: !s.connected}.Finding()
}

func (r *job) alive(s *seat) {
	// The poison goes to all ranks, since a prober that can send but not receive
	// would miss the result, and blame the suspect.
	for _, p := range s.witness.Waiting() {
		if from := &r.seats[p.Seat]; s.state == running && from.state == running {
			r.poisonEpoch(p.Seat, fault.BrokenLink(from.holder.member(), s.holder.member(), p.Trouble))
		}
	}
	r.answerProbers(s, wire.ProbeResult_ALIVE)
}

func (r *job) answerProbers(s *seat, finding wire.ProbeResult_Finding) {
	s.witness.Answer(s.holder.rank, finding, r.gone, r.sendResult)
}

func (r *job) sendResult(to Addr, frame *wire.Frame) {
	frame.EpochId = r.epochID
	r.effects.Send(to, frame, nil)
}
