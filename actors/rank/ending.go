package rank

import (
	"cmp"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

// ending is the state of a rank on its way to stopping.
type ending struct {
	// over is what requests get once the rank has ended.
	over *messages.Error
	// leaving makes the actor stop once its network is released and its proxies have stopped.
	leaving             bool
	releasing, released bool
	closeErr            *messages.Error // for those who asked it to leave
}

// released says that a rank's port and endpoint are free.
type released struct{ rank *rank }

func (r *rank) close(q *requests.Request, view *groups.View) {
	switch {
	case r.epoch == nil && (q.Group == messages.World || r.ending.over != nil):
		r.requests.Wait(q, nil)
		r.leave(nil)
	case view == nil || view != view.Group.Whole:
		r.requests.Answer(q, messages.Reply{})
	default:
		q.View = view
		r.requests.Wait(q, nil)
		view.Group.Close()
	}
}

// leave closes every group or, with a cause, fails.
func (r *rank) leave(cause error) {
	r.ending.leaving = true
	if r.epoch != nil && cause == nil {
		r.epoch.groups.CloseAll()
		return
	}
	if r.epoch != nil {
		r.epoch.groups.Abandon(fault.Lost(r.joiner.Member(), "%s", fault.Reason(cause)))
	}
	r.end(groups.ErrClosed())
}

// crash is for an actor that is going down at once. Nothing may wait.
func (r *rank) crash(why string) {
	if r.joiner == nil {
		return
	}
	cause := fault.Lost(r.joiner.Member(), "%s", why)
	err := fault.OfCause(cause, r.cfg.Size)
	r.requests.FailAll(err)
	r.requests.FailCloses(err, r.ending.leaving)
	r.ending.leaving = false // the supervisor decides whether it stops
	if r.end(err); r.epoch != nil {
		r.epoch.groups.Abandon(cause)
	}
}

// end makes requests get err from now on, unless the rank has ended already.
func (r *rank) end(err *messages.Error) { r.ending.over = cmp.Or(r.ending.over, err) }

// release frees all that a rank holds once it has ended.
func (r *rank) release() {
	if r.ending.over == nil || r.ending.releasing {
		return
	}
	r.ending.releasing = true
	r.requests.FailAll(r.ending.over)
	r.joiner.Stop()
	r.dropEpoch(&r.previous)
	r.dropEpoch(&r.epoch)
	r.alarm.stop()
	r.proxies.StopAll()
	r.network.close(released{r})
}

// readyToStop answers those who asked the rank to leave, if it has.
func (r *rank) readyToStop() bool {
	if !r.ending.leaving || !r.ending.released || !r.proxies.Idle() {
		return false
	}
	reply := closeReply(r.ending.closeErr)
	reply.Stopping = true
	r.requests.AnswerAll(nil, requests.Close, reply)
	r.ending.leaving, r.ending.closeErr = false, nil
	return true
}

func closeReply(err *messages.Error) messages.Reply {
	if err == nil {
		return messages.Reply{}
	}
	return messages.Reply{Err: fault.In("close", 0, err)}
}
