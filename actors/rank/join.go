package rank

import (
	"cmp"
	"errors"
	"time"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/joining"
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

func (r *rank) awaitEpoch(q *requests.Request) {
	switch {
	case r.ending.over != nil:
		r.requests.Fail(q, r.ending.over)
	case r.epoch == nil:
		r.requests.Wait(q, nil)
	case r.epoch.groups.World() == nil:
		r.requests.Fail(q, groups.ErrClosed())
	default:
		r.requests.Answer(q, messages.Reply{Group: r.epoch.groups.World().Whole.Describe()})
	}
}

func (r *rank) rejoin(q *requests.Request, view *groups.View, timeout time.Duration) {
	switch e := r.epoch; {
	case timeout < 0:
		r.requests.Fail(q, fault.Invalid("the timeout is negative"))
	case view == nil:
		r.awaitEpoch(q)
	case view != e.groups.View(messages.World):
		r.requests.Fail(q, fault.Invalid("only the world group can rejoin"))
	case view.Group.IsClosing():
		r.requests.Fail(q, groups.ErrClosed())
	default:
		r.requests.Wait(q, nil)
		e.groups.Abandon(e.groups.RejoinCause())
		r.epoch, r.previous = nil, e
		r.joiner.Begin(timeout)
	}
}

func (r *rank) onJoinerNews(news joining.News) {
	switch {
	case news.Failed != nil:
		r.failJoin(news.Failed)
	case news.Formed != nil:
		r.beginEpoch(news.Formed)
	case r.epoch != nil: // this and the rest are for RootUp, which each rejoin begins with too
		r.joiner.CheckIn(r.epoch.peers.EpochID)
		r.epoch.evictor.Report()
		r.epoch.groups.BriefRoot()
	case r.previous != nil:
		r.previous.groups.ReportPoison()
		r.joiner.CheckIn(0)
		r.previous.evictor.Report() // a new root has to know of the epoch first
	default:
		r.joiner.CheckIn(0)
	}
}

func (r *rank) beginEpoch(formed *joining.Epoch) {
	r.dropEpoch(&r.previous)
	r.epoch = r.newEpoch(formed)
	r.requests.Tally.BeginEpoch(tally.At(r.clock.Now()))
	number := formed.Table.Epoch
	r.log.Post(r.log.Info().Uint64("epoch", number).Int("seat", r.joiner.Seat).Int("size", len(formed.Table.Members)), "joined")
	r.outbox.TellParent(messages.Ready{Rank: r.joiner.Seat, Epoch: number})
	r.requests.AnswerAll(nil, requests.Join, messages.Reply{Group: r.epoch.groups.World().Whole.Describe()})
	for _, event := range formed.Early {
		switch m := event.(type) {
		case *mesh.Frame:
			r.onFrame(m)
		case *mesh.Down:
			r.onDown(m)
		}
		r.settleEpochs()
	}
	if world := r.epoch.groups.World(); world != nil {
		world.WatchNow()
	}
}

// settleEpochs has the epochs do their follow-up work, and takes in what that means
// for the rank as a whole.
func (r *rank) settleEpochs() {
	if r.previous != nil {
		r.previous.settle()
	}
	e := r.epoch
	if e == nil {
		return
	}
	outcome := e.settle()
	if outcome.worldPoison != nil {
		r.aborted = append(r.aborted, messages.Aborted{Rank: r.joiner.Seat, Epoch: e.peers.Table.Epoch, Err: fault.In("", 0, outcome.worldPoison)})
	}
	if r.ending.leaving = r.ending.leaving || outcome.allClosed; r.ending.leaving {
		r.ending.closeErr = cmp.Or(r.ending.closeErr, outcome.closeErr)
	}
	if outcome.allClosed {
		e.sayGoodbye(nil)
		r.end(groups.ErrClosed())
	}
}

func (r *rank) dropEpoch(slot **epoch) {
	if e := *slot; e != nil {
		e.peers.Port.Detach()
		r.joiner.Tables.Release(e.peers.EpochID)
		*slot = nil
	}
}

// failJoin ends the rank, though the actor stays to say why.
func (r *rank) failJoin(err *messages.Error) {
	op := "join"
	if r.joiner.Identity.Last > 0 {
		op = "rejoin"
	}
	if r.previous != nil && errors.Is(err, messages.ErrPeerClosed) {
		r.previous.sayGoodbye(fault.Cause(wire.Cause_ABORTED, err.Ranks, "%v", err.Err)) // its neighbours may have no root to tell them
	}
	r.end(err)
	r.aborted = append(r.aborted, messages.Aborted{Rank: r.joiner.Seat, Err: fault.In(op, 0, err)})
}
