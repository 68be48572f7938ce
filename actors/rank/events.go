package rank

import (
	"cmp"
	"time"

	"github.com/muster/muster/actors/rank/internal/detection"
	"github.com/muster/muster/actors/rank/internal/eviction"
	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/joining"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// onFrame sorts a frame by its port, which tells its epoch, and by its sender.
func (r *rank) onFrame(f *mesh.Frame) {
	switch fromRoot := f.Link.Peer() == 0; {
	case r.previous != nil && f.Port == r.previous.peers.Port:
		if !fromRoot {
			r.previous.onLateFrame(f)
		}
	case f.Port != r.network.port:
	case fromRoot:
		r.onRootFrame(f)
	case r.epoch != nil:
		r.epoch.onFrame(f)
	default:
		r.onEarlyFrame(f)
	}
}

func (r *rank) onEarlyFrame(f *mesh.Frame) {
	if r.joiner.OnEarlyFrame(f) {
		answerOutsider(f, r.joiner.Wants, joining.WantTable())
	}
}

func (r *rank) onRootFrame(f *mesh.Frame) {
	e := r.epoch
	inEpoch := e != nil && f.Header.GetEpochId() == e.peers.EpochID
	switch body := f.Header.GetBody().(type) {
	case *wire.Frame_Refusal:
		r.onRefusal(body.Refusal)
	case *wire.Frame_Inquiry:
		r.onInquiry(body.Inquiry)
		f.Release()
	case *wire.Frame_Ping:
		if inEpoch && body.Ping.GetSuspected() {
			e.detector.OnSuspected()
		}
		if body.Ping.GetRound() != 0 {
			r.confirmedAt = time.Now()
		}
		r.joiner.Confirm(body.Ping.GetRound())
	case *wire.Frame_AreYouBusy:
		r.joiner.Root.Send(eviction.Answer(r.requests.InCall() || e != nil && e.inCall()), nil)
	case *wire.Frame_WantTable:
		if known := cmp.Or(e, r.previous); known != nil && known.peers.EpochID == f.Header.GetEpochId() {
			r.joiner.OfferTable(known.peers.EpochID, known.peers.Table)
		}
	case *wire.Frame_Progress:
		r.joiner.OnProgress(body.Progress)
	default:
		switch {
		case e == nil:
			r.onEarlyFrame(f)
		case !inEpoch:
		case f.Header.GetPoison() != nil:
			e.groups.OnPoison(nil, groups.WorldKey, f.Header.GetPoison())
		case f.Header.GetProbeResult() != nil:
			e.detector.OnResult(f.Header.GetProbeResult(), true)
		case f.Header.GetResizeWanted() != nil:
			e.collectives.OnResizeWanted(f.Header.GetResizeWanted().GetWhy())
		}
	}
}

func (r *rank) onRefusal(refusal *wire.Refusal) {
	switch err, e := r.joiner.OnRefusal(refusal), r.epoch; {
	case e == nil:
	case refusal.GetKind() == wire.Refusal_ABORTED:
		e.groups.PoisonAll(refusal.GetCause(), err)
	case refusal.GetKind() == wire.Refusal_EVICTED:
		e.groups.PoisonAll(fault.Lost(e.peers.Me(), "it has lost its seat"), fault.Also(err, messages.ErrLost))
	case refusal.GetKind() == wire.Refusal_FINISHED:
		e.collectives.OnFinished(e.groups.World())
	}
}

func (r *rank) onDown(down *mesh.Down) {
	switch {
	case r.ending.over != nil:
	case down.Link.Peer() == 0:
		if r.joiner.OnRootDown(down.Link, down) && r.epoch != nil {
			r.epoch.collectives.OnResizeWanted("") // nothing could form
			r.epoch.detector.OnRootLost(down.Reason == mesh.Silent)
		}
	case r.epoch != nil:
		r.epoch.detector.OnDown(down.Link, down)
	default:
		r.joiner.OnEarlyDown(down)
	}
}

func (r *rank) onExhausted(err error) {
	if r.epoch != nil {
		r.epoch.detector.OnExhausted(err)
	} else if r.ending.over == nil {
		r.failJoin(fault.New(err, r.joiner.Blame(), "%s cannot go on: %s", fault.Who(r.joiner.Member()), detection.Shortage(err, r.cfg.Size)))
	}
}

// answerOutsider answers a frame whose sender is no peer in the current epoch.
func answerOutsider(to *mesh.Frame, seat int, frame *wire.Frame) {
	frame.To, frame.From = to.Header.GetFrom(), to.Port.Number()
	frame.EpochId, frame.Rank = to.Header.GetEpochId(), uint32(seat)
	to.Link.Send(mesh.Urgent, frame, nil)
}
