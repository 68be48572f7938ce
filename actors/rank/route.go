package rank

import (
	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/wire"
)

func (e *epoch) onFrame(f *mesh.Frame) {
	p := e.peers.Sender(f.Link, &f.Header)
	if p == nil {
		e.turnAway(f)
		return
	}
	if old := p.Link; old != nil && old != peers.Link(f.Link) {
		if down := old.Down(); down != nil {
			e.detector.OnDown(old, down) // its news is still in the mailbox
		}
	}
	if p.Hear(f.Link, &f.Header); !e.groups.Defer(p, f) {
		e.route(p, f)
	}
}

// route hands a peer's frame to its part.
func (e *epoch) route(p *peers.Peer, f *mesh.Frame) {
	key := f.Header.GetGroup()
	switch body := f.Header.GetBody().(type) {
	case *wire.Frame_Envelope:
		e.onEnvelope(p, body.Envelope, f)
	case *wire.Frame_Payload:
		e.receiver.OnBody(f.Link, f.Header.GetStream(), f.Payload)
	case *wire.Frame_Retract:
		e.receiver.OnRetract(f.Link, body.Retract.GetStream())
	case *wire.Frame_Pull:
		e.sender.OnPull(f.Link, body.Pull)
	case *wire.Frame_Credit:
		e.sender.OnCredit(p, body.Credit)
	case *wire.Frame_Handover: // each side knows its own steps
		e.sender.OnHandover(f.Link, body.Handover)
		e.receiver.OnHandover(f.Link, body.Handover)
	case *wire.Frame_CancelCall:
		e.server.OnCancel(e.groups.Group(key), p.Seat, body.CancelCall.GetNumber())
	case *wire.Frame_RollCall:
		if g := e.groups.Admit(p, key); g != nil {
			e.collectives.OnRollCall(g, p.Seat, body.RollCall)
		}
	case *wire.Frame_Quit:
		if g := e.groups.Admit(p, key); g != nil {
			e.collectives.OnQuit(g, body.Quit)
		}
	case *wire.Frame_Board:
		if g := e.groups.Admit(p, key); g != nil {
			e.collectives.OnBoard(g, f.Link.IsLocal(), body.Board)
		}
	case *wire.Frame_Watch:
		e.groups.Admit(p, key)
	case *wire.Frame_Flush:
		e.groups.OnFlush(p, key)
	case *wire.Frame_Flushed:
		e.groups.OnFlushed(p, key, body.Flushed)
	case *wire.Frame_Bye:
		e.noteBye(p, key, body.Bye)
		e.groups.OnBye(p, key, body.Bye)
	case *wire.Frame_WorkDone:
		e.groups.OnPeerWorkDone(p)
	case *wire.Frame_Poison:
		e.groups.OnPoison(p, key, body.Poison)
	case *wire.Frame_Ping:
		e.detector.OnPing(p)
	case *wire.Frame_Pong:
		e.detector.OnPong(p)
	case *wire.Frame_Probe:
		e.detector.OnProbe(p, body.Probe)
	case *wire.Frame_ProbeResult:
		e.detector.OnResult(body.ProbeResult, false)
	case *wire.Frame_AreYouBusy:
		e.watchdog.OnQuestion(p, e.inCall())
	case *wire.Frame_Busy:
		e.watchdog.OnAnswer(p, body.Busy)
	case *wire.Frame_WantTable:
		e.peers.SendTable(p)
	}
	f.Release()
}

func (e *epoch) onEnvelope(p *peers.Peer, envelope *wire.Envelope, f *mesh.Frame) {
	in := e.receiver.OnEnvelope(p, e.groups.Admit(p, f.Header.GetGroup()), f.Link, envelope, f.Payload)
	if in == nil {
		return
	}
	switch envelope.GetKind() {
	case wire.Envelope_COLLECTIVE:
		e.collectives.OnData(in, envelope)
	case wire.Envelope_MESSAGE:
		e.matcher.OnMessage(in, envelope)
	case wire.Envelope_REQUEST:
		e.server.OnCall(in, envelope)
	case wire.Envelope_REPLY:
		e.caller.OnReply(in, envelope)
	default: // no level that this rank speaks has it, and dropping data would leave the sender waiting
		e.receiver.Discard(in)
		in.View.Group.Poison(fault.Cause(wire.Cause_MISMATCH, []int{e.peers.Seat, p.Seat},
			"%s sent data of kind %d, which %s does not know", e.peers.Who(p.Seat), envelope.GetKind(), e.peers.Who(e.peers.Seat)))
	}
}

// noteBye notes what a goodbye means for any further epoch.
func (e *epoch) noteBye(p *peers.Peer, key uint64, bye *wire.Bye) {
	switch {
	case bye.GetFinished():
		e.collectives.OnFinished(e.groups.World())
	case p.Loss != nil: // it may have been replaced, which only the root knows
	case bye.GetStranded() != nil:
		e.joiner.OnPeerStranded(bye.GetStranded())
	case bye.GetFinal() || key == groups.WorldKey:
		e.joiner.OnPeerClosed(e.peers.Member(p.Seat))
	}
}

// onLateFrame serves the peers that are still in an epoch which this rank has left.
func (e *epoch) onLateFrame(f *mesh.Frame) {
	p := e.peers.Sender(f.Link, &f.Header)
	if p == nil {
		e.turnAway(f)
		return
	}
	switch p.Link = f.Link; {
	case f.Header.GetBye() != nil:
		e.noteBye(p, f.Header.GetGroup(), f.Header.GetBye())
	case f.Header.GetWantTable() != nil:
		e.peers.SendTable(p)
	case expectsAnswer(&f.Header):
		e.groups.AnswerLate(p, f.Header.GetGroup())
	}
}

// turnAway answers a frame of another epoch, in which a restarted root has put this
// port as well.
func (e *epoch) turnAway(f *mesh.Frame) {
	if expectsAnswer(&f.Header) {
		poison := groups.PoisonFrame(fault.Lost(e.peers.Me(), "it is in another epoch"))
		poison.Group = f.Header.GetGroup()
		answerOutsider(f, e.peers.Seat, poison)
	}
}

func expectsAnswer(f *wire.Frame) bool {
	switch f.GetBody().(type) {
	case *wire.Frame_Envelope, *wire.Frame_Watch, *wire.Frame_Flush, *wire.Frame_RollCall, *wire.Frame_Quit,
		*wire.Frame_Ping, *wire.Frame_Probe:
		return true
	}
	return false
}
