package rank

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

const (
	// The waiting is logged after firstLog, and then ever less often.
	firstLog = 2 * time.Second
	lastLog  = 30 * time.Second
	// lastPoll is how long a rank that gives up waits to hear who is missing.
	lastPoll = 300 * time.Millisecond
)

// joining is the state of a rank between its check-in and its epoch.
type joining struct {
	began, deadline, logAt time.Time
	progress               *wire.Progress // the root's latest
	cause                  error          // set once the rank gives up

	// early holds what came for an epoch whose table has not. Flow control
	// bounds it.
	early []mesh.Event
	// The table of forming is fetched from the root at fetchAt, if no peer has
	// brought it by then.
	forming uint64
	fetchAt time.Time
}

// awaiting is the task of a Join or Rejoin.
type awaiting struct{ idle }

func (r *rank) join(timeout time.Duration) {
	now := time.Now()
	r.joining = &joining{began: now, deadline: now.Add(timeout), logAt: now.Add(r.forSize(firstLog))}
	self := r.self
	r.port = r.endpoint.Attach(func(e mesh.Event) { self.Post(e) })
	r.wakeBy(now.Add(min(timeout, r.forSize(firstLog))))
	r.root.missingSince = time.Time{}
	r.dialRoot()
}

// forSize lengthens a wait before asking the root. A large job takes longer to
// form, and would only be slowed down by all of its ranks asking.
func (r *rank) forSize(wait time.Duration) time.Duration {
	return wait + time.Duration(r.cfg.Size)*200*time.Microsecond
}

func (r *rank) awaitEpoch(q *request) {
	q.view = nil
	switch {
	case r.over != nil:
		r.fail(q, r.over)
	case r.joining != nil:
		r.wait(q, awaiting{})
	case r.epoch.view(messages.World) == nil:
		r.fail(q, errClosed())
	default:
		r.answer(q, messages.Reply{Group: r.epoch.view(messages.World).describe()})
	}
}

func (r *rank) rejoin(q *request, timeout time.Duration) {
	e, v := r.epoch, q.view
	switch {
	case timeout < 0:
		r.fail(q, fault.Invalid("the timeout is negative"))
	case v == nil:
		r.awaitEpoch(q)
	case v != e.view(messages.World):
		r.fail(q, fault.Invalid("only the world group can rejoin"))
	case v.group.closing != nil:
		r.fail(q, errClosed())
	default:
		q.view = nil
		e.abandon(e.rejoinCause())
		r.epoch, r.previous = nil, e
		r.wait(q, awaiting{})
		switch {
		case r.lastWord == nil:
			r.join(cmp.Or(timeout, limits.JoinTimeout))
		case r.root.up && errors.Is(r.lastWord, messages.ErrPeerClosed) && !r.finished():
			r.join(lastPoll) // see peerHasClosed
		default:
			r.failJoin(r.lastWord)
		}
	}
}

// rejoinCause is what peers that are still in the epoch are told. It keeps the
// blame where it belongs.
func (e *epoch) rejoinCause() *wire.Cause {
	me := e.rank.me()
	if e.loss == nil {
		return fault.Lost(me, "it left to rejoin")
	}
	return fault.Cause(wire.Cause_LOST, fault.Blamed(e.loss, e.size()), "%s; %s then left to rejoin", e.loss.GetText(), fault.Who(me))
}

// noNextEpoch takes in the news that the group cannot form again.
func (r *rank) noNextEpoch(err *messages.Error) {
	finished := errors.Is(err, messages.ErrFinished)
	if r.lastWord == nil || finished {
		r.lastWord = err
	}
	if r.joining != nil {
		r.failJoin(err)
	} else if finished && r.epoch != nil {
		r.epoch.finishEarly()
	}
}

// peerHasClosed is noNextEpoch at second hand. The root gets a moment to give its
// own reason, since the peer may have closed because the job was ended.
func (r *rank) peerHasClosed(err *messages.Error) {
	if r.joining == nil || !r.root.up {
		r.noNextEpoch(err)
		return
	}
	r.lastWord, r.joining.deadline = err, time.Now().Add(lastPoll)
	r.wakeBy(r.joining.deadline)
}

func (r *rank) finished() bool {
	return r.lastWord != nil && errors.Is(r.lastWord, messages.ErrFinished)
}

func (r *rank) tendJoin(now time.Time) {
	j := r.joining
	if r.dueOrWake(j.fetchAt, now) {
		r.fetchTableFromRoot(now)
	}
	if r.joining == nil {
		return
	}
	if r.dueOrWake(j.logAt, now) {
		j.logAt = now.Add(min(now.Sub(j.began), lastLog))
		r.wakeBy(j.logAt)
		if r.root.up {
			r.toRoot(&wire.Frame{Body: &wire.Frame_Poll{Poll: &wire.Poll{}}}, nil)
		} else {
			r.log.Post(r.log.Warn().Err(r.root.lastErr), "waiting for the root at "+r.cfg.ID.Addr())
		}
	}
	switch {
	case !r.dueOrWake(j.deadline, now):
	case r.lastWord != nil:
		r.failJoin(r.lastWord)
	case j.cause == nil:
		r.giveUpJoining(context.DeadlineExceeded)
	default:
		r.failJoin(r.joinError())
	}
}

func (r *rank) onProgress(progress *wire.Progress) {
	if r.joining.progress = progress; r.joining.cause != nil {
		r.failJoin(r.joinError())
	} else {
		r.log.Post(r.log.Warn(), "waiting for the group: "+r.describeProgress())
	}
}

// giveUpJoining frees the rank's place, and asks who is missing. If the epoch
// forms first, the rank joins after all, and so fails nobody.
func (r *rank) giveUpJoining(cause error) {
	j := r.joining
	if j.cause != nil {
		return
	}
	j.cause, j.logAt, j.deadline = cause, time.Time{}, time.Now().Add(lastPoll)
	if !r.root.up {
		r.failJoin(r.joinError())
		return
	}
	r.freePlace()
	r.wakeBy(j.deadline)
	if j.forming != 0 {
		r.fetchTableFromRoot(time.Now())
	}
}

// freePlace tells the root that this rank waits no longer.
func (r *rank) freePlace() {
	r.toRoot(&wire.Frame{Body: &wire.Frame_Poll{Poll: &wire.Poll{Leaving: true}}}, nil)
}

func (r *rank) waited() time.Duration {
	return time.Since(r.joining.began).Round(10 * time.Millisecond)
}

func (r *rank) describeProgress() string {
	p := r.joining.progress
	return fmt.Sprintf("%d of %d ranks after %v; %s", p.GetPresent(), r.cfg.Size, r.waited(), fault.Text(p.GetText()))
}

func (r *rank) joinError() *messages.Error {
	j, addr := r.joining, r.cfg.ID.Addr()
	lastErr := cmp.Or(r.root.lastErr, errors.New("it does not answer"))
	if j.progress == nil {
		return fault.Also(fault.New(messages.ErrNoRoot, nil, "no root at %s after %v: %v", addr, r.waited(), lastErr), j.cause)
	}
	missing := ranges.FromWire(j.progress.GetMissing(), r.cfg.Size).Ranks()
	if r.root.up {
		return fault.New(j.cause, missing, "%s", r.describeProgress())
	}
	return fault.Also(fault.New(messages.ErrNoRoot, missing, "%s; then the root at %s went away: %v", r.describeProgress(), addr, lastErr), j.cause)
}

// failJoin ends the rank, though the actor stays to say why.
func (r *rank) failJoin(err *messages.Error) {
	op := "join"
	if r.lastEpoch > 0 {
		op = "rejoin"
	}
	if r.previous != nil && errors.Is(err, messages.ErrPeerClosed) {
		r.previous.sayGoodbye() // its neighbours may have no root to tell them
	}
	r.end(err)
	r.tellParent(messages.Aborted{Rank: r.cfg.Rank, Err: fault.In(op, 0, err)})
}
