package rank

import (
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/wire"
)

// sender returns the peer that sent a frame, or nil unless the frame belongs to
// this epoch.
func (e *epoch) sender(f *mesh.Frame) *peer {
	rank := int(f.Header.GetRank())
	if f.Header.GetEpochId() != e.forming || rank >= e.size() {
		return nil
	}
	if place, port := e.table.Where(rank); place.GetEndpoint() != f.Link.Peer() || port != f.Header.GetFrom() {
		return nil
	}
	return e.peer(rank)
}

func (e *epoch) onFrame(f *mesh.Frame) {
	p := e.sender(f)
	if p == nil {
		e.turnAway(f)
		return
	}
	if p.link != nil && p.link != f.Link {
		if down := p.link.Down(); down != nil {
			e.onDown(down) // its news is still in the mailbox
		}
	}
	if p.link == nil {
		p.link = f.Link
	}
	if f.Header.GetWantTable() == nil { // else it is not in the epoch yet
		p.heard, p.owesBye, p.suspect = true, true, e.inquests[p.rank] != nil
	}
	if e.rank.epoch == e {
		e.route(p, f)
	}
}

// turnAway answers a frame of another forming, in which a restarted root has put
// this port as well.
func (e *epoch) turnAway(f *mesh.Frame) {
	if expectsAnswer(&f.Header) {
		cause := fault.Lost(e.rank.me(), "it is in another epoch")
		e.rank.answerStranger(f, &wire.Frame{Group: f.Header.GetGroup(), Body: &wire.Frame_Poison{Poison: cause}})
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

func (e *epoch) route(p *peer, f *mesh.Frame) {
	key := f.Header.GetGroup()
	g := e.groups[key]
	if held, coming := e.unborn[key]; g == nil && coming {
		e.unborn[key] = append(held, f)
		if f.Header.GetFlush() != nil {
			e.tell(p, key, &wire.Frame{Body: &wire.Frame_Flushed{Flushed: &wire.Flushed{Later: true}}})
		}
		return
	}
	switch body := f.Header.GetBody().(type) {
	case *wire.Frame_Envelope:
		e.onEnvelope(p, e.groupOrRefuse(p, key), body.Envelope, f)
	case *wire.Frame_Payload:
		e.onBody(f)
	case *wire.Frame_Pull:
		e.onPull(f.Link, body.Pull)
	case *wire.Frame_Retract:
		e.onRetract(streamKey{f.Link, body.Retract.GetStream()})
	case *wire.Frame_Credit:
		p.credit.Add(int(body.Credit.GetUser()), int(body.Credit.GetCollective()))
	case *wire.Frame_CancelCall:
		e.onCancelCall(p, body.CancelCall.GetNumber())
	case *wire.Frame_Watch:
		e.groupOrRefuse(p, key)
	case *wire.Frame_Flush:
		e.groupOrRefuse(p, key)
		e.tell(p, key, &wire.Frame{Body: &wire.Frame_Flushed{Flushed: &wire.Flushed{}}})
	case *wire.Frame_Flushed:
		e.onFlushed(p, g, body.Flushed)
	case *wire.Frame_Bye:
		e.onBye(p, key, body.Bye)
	case *wire.Frame_Poison:
		if g != nil {
			e.meet(g, p).told = true
			defer e.advanceClose(g)
		}
		e.onPoison(key, body.Poison)
	case *wire.Frame_RollCall:
		if g := e.groupOrRefuse(p, key); g != nil {
			e.onRollCall(p, g, body.RollCall)
		}
	case *wire.Frame_Quit:
		if g := e.groupOrRefuse(p, key); g != nil {
			e.onQuit(g, body.Quit)
		}
	case *wire.Frame_Ping:
		e.ownUpToPause()
		e.retellWorld(p)
		e.tell(p, 0, &wire.Frame{Body: &wire.Frame_Pong{Pong: &wire.Pong{}}})
	case *wire.Frame_Pong:
		e.onAlive(p)
	case *wire.Frame_Probe:
		e.retellWorld(p)
		e.onAsk(p, body.Probe)
	case *wire.Frame_ProbeResult:
		e.onProbeResult(body.ProbeResult, false)
	case *wire.Frame_WantTable:
		e.sendTable(p)
	}
	f.Release()
}

func (e *epoch) sendTable(p *peer) {
	frame := &wire.Frame{Body: &wire.Frame_Table{Table: &wire.Formed{Epoch: e.table.Epoch}}}
	e.address(p, 0, frame).Send(mesh.Urgent, frame, e.table.Encoded)
}

// groupOrRefuse returns the group that a peer's frame is about, if it is open and
// healthy. Otherwise it tells the peer what has become of it.
func (e *epoch) groupOrRefuse(p *peer, key uint64) *group {
	g := e.groups[key]
	switch {
	case g != nil && g.poison == nil:
		e.meet(g, p)
		return g
	case g != nil:
		e.tellPoison(g, e.meet(g, p))
	case e.tombs[key] != nil:
		if key != worldKey {
			e.retellWorld(p)
		}
		e.tell(p, key, &wire.Frame{Body: &wire.Frame_Poison{Poison: e.tombs[key]}})
	default:
		// A peer can only know of a split that this rank has entered, so an
		// unknown group is a closed one.
		e.tell(p, key, &wire.Frame{Body: &wire.Frame_Bye{Bye: &wire.Bye{}}})
	}
	return nil
}

// answerLate serves the peers that are still in an epoch which this rank has left.
func (e *epoch) answerLate(f *mesh.Frame) {
	p := e.sender(f)
	if p == nil {
		e.turnAway(f)
		return
	}
	p.link = f.Link
	switch key := f.Header.GetGroup(); {
	case f.Header.GetBye() != nil:
		e.noteLastWord(p, key, f.Header.GetBye())
	case f.Header.GetWantTable() != nil:
		e.sendTable(p)
	case expectsAnswer(&f.Header):
		if key > worldKey {
			e.retellWorld(p)
		}
		cause := e.tombs[max(key, worldKey)]
		if cause == nil {
			cause = e.farewell
		}
		e.tell(p, max(key, worldKey), &wire.Frame{Body: &wire.Frame_Poison{Poison: cause}})
	}
}

// answerStranger answers a frame whose sender is no peer in the current epoch.
func (r *rank) answerStranger(to *mesh.Frame, frame *wire.Frame) {
	frame.To, frame.From = to.Header.GetFrom(), to.Port.Number()
	frame.EpochId, frame.Rank = to.Header.GetEpochId(), uint32(r.cfg.Rank)
	to.Link.Send(mesh.Urgent, frame, nil)
}
