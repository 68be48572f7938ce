package detection

import (
	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/probe"
	"github.com/muster/muster/internal/wire"
)

// OnProbe serves a peer that has lost touch with another.
func (d *Detector) OnProbe(from *peers.Peer, request *wire.Probe) {
	d.groups.RetellWorld(from)
	seat := int(request.GetRank())
	if !d.peers.Has(seat) || d.peers.IsMe(seat) {
		return
	}
	if d.probes[seat] == nil {
		if d.probes == nil {
			d.probes = map[int]*probe.Witness[*peers.Peer]{}
		}
		d.probes[seat] = &probe.Witness[*peers.Peer]{}
	}
	p := d.peers.Get(seat)
	ping := d.probes[seat].Add(probe.Prober[*peers.Peer]{Addr: from, Seat: from.Seat, Trouble: request.GetTrouble()})
	known := probe.Knowledge{Left: d.peers.Left.Has(seat), Healthy: d.peers.LeftHealthy.Has(seat), OutOfReach: p.Loss != nil || p.Suspected}
	if finding := known.Finding(); finding != wire.ProbeResult_ALIVE {
		d.answerProbes(p, finding)
		return
	}
	if ping {
		d.peers.Tell(p, 0, probe.Ping())
	}
	// A silent suspect may take this rank a heartbeat longer to give up than it took
	// the prober, which would meanwhile take itself to be cut off.
	undecided := &wire.ProbeResult{Rank: uint32(seat), Finding: wire.ProbeResult_UNKNOWN}
	d.peers.Tell(from, 0, &wire.Frame{Body: &wire.Frame_ProbeResult{ProbeResult: undecided}})
}

// OnPing answers a peer that probes this rank.
func (d *Detector) OnPing(from *peers.Peer) {
	d.OnSuspected()
	d.groups.RetellWorld(from)
	d.peers.Tell(from, 0, &wire.Frame{Body: &wire.Frame_Pong{Pong: &wire.Pong{}}})
}

// OnPong takes in that a suspect is alive.
func (d *Detector) OnPong(p *peers.Peer) {
	witness := d.probes[p.Seat]
	var probers []probe.Prober[*peers.Peer]
	if witness != nil {
		probers = witness.Waiting()
	}
	d.answerProbes(p, wire.ProbeResult_ALIVE)
	if s := d.suspicions[p.Seat]; s != nil {
		s.isAlive()
	}
	// A prober that can send but not receive would miss the result, and blame the suspect.
	if world := d.groups.World(); world != nil && probers != nil && !world.HasClosed(probers[0].Seat) && !world.HasClosed(p.Seat) {
		world.Poison(fault.BrokenLink(d.peers.Member(probers[0].Seat), d.peers.Member(p.Seat), probers[0].Trouble))
	}
}

func (d *Detector) answerProbes(suspect *peers.Peer, finding wire.ProbeResult_Finding) {
	witness := d.probes[suspect.Seat]
	if witness == nil {
		return
	}
	if d.peers.LeftHealthy.Has(suspect.Seat) {
		finding = wire.ProbeResult_CLOSED
	}
	delete(d.probes, suspect.Seat)
	witness.Answer(suspect.Seat, finding, d.peers.LeftHealthy, func(to *peers.Peer, frame *wire.Frame) { d.peers.Tell(to, 0, frame) })
}
