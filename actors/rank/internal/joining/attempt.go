package joining

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/actors/rank/internal/clock"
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

// attempt is the state of a rank between its check-in and its epoch.
type attempt struct {
	joiner             *Joiner
	began              time.Time
	deadline, logTimer clock.Timer
	progress           *wire.Progress // the root's latest
	cause              error          // set once the rank gives up
	root               uint64         // where it has checked in
	// confirmed is set once that root may have put the rank's port in an epoch, and strayed
	// if an earlier root may have.
	confirmed, strayed bool
	formerPorts        []uint32
	// A spare waits in silence and, unless it was given a limit, without one.
	spare, limited bool

	// early holds what came for the epoch with that id, whose table has not. Flow
	// control bounds it.
	early      []mesh.Event
	epochID    uint64
	fetchTimer clock.Timer
}

func newAttempt(j *Joiner, timeout time.Duration) *attempt {
	a := &attempt{joiner: j, began: j.Clock.Now(), limited: timeout > 0}
	a.deadline.Fire, a.logTimer.Fire, a.fetchTimer.Fire = a.overdue, a.logWaiting, a.fetchFromRoot
	j.Clock.After(&a.deadline, cmp.Or(timeout, limits.JoinTimeout))
	j.Clock.After(&a.logTimer, a.forSize(firstLog))
	return a
}

func (a *attempt) setSpare(spare bool) {
	j := a.joiner
	if spare == a.spare || j.final != nil {
		return
	}
	if a.spare = spare; spare {
		j.Clock.Stop(&a.logTimer)
	} else {
		j.Clock.After(&a.logTimer, a.forSize(firstLog))
	}
	switch {
	case a.limited:
	case spare:
		j.Clock.Stop(&a.deadline)
	default:
		j.Clock.After(&a.deadline, limits.JoinTimeout)
	}
}

func (a *attempt) end() {
	for _, timer := range []*clock.Timer{&a.deadline, &a.logTimer, &a.fetchTimer} {
		a.joiner.Clock.Stop(timer)
	}
	a.joiner.attempt = nil
}

// forSize lengthens a wait before asking the root. A large job takes longer to
// form, and would only be slowed down by all of its ranks asking.
func (a *attempt) forSize(wait time.Duration) time.Duration {
	return wait + time.Duration(a.joiner.Seats)*200*time.Microsecond
}

func (a *attempt) logWaiting() {
	j := a.joiner
	j.Clock.After(&a.logTimer, min(j.Clock.Since(a.began), lastLog))
	if j.Root.up {
		j.Root.Send(&wire.Frame{Body: &wire.Frame_Poll{Poll: &wire.Poll{}}}, nil)
	} else {
		j.Log.Post(j.Log.Warn().Err(j.Root.lastErr), "waiting for the root at "+j.RootAddr)
	}
}

func (a *attempt) overdue() {
	switch j := a.joiner; {
	case j.final != nil:
		j.fail(j.final)
	case a.cause == nil:
		j.GiveUp(context.DeadlineExceeded)
	default:
		j.fail(a.err())
	}
}

// OnProgress takes in how far the root has come with the forming.
func (j *Joiner) OnProgress(progress *wire.Progress) {
	a := j.attempt
	if a == nil {
		return
	}
	j.last.heardOf = cmp.Or(progress.GetBeside(), j.last.heardOf)
	switch a.progress = progress; {
	case a.cause != nil:
		j.fail(a.err())
	case progress.GetSpare():
		a.setSpare(true)
		j.Log.Post(j.Log.Info(), fault.Text(progress.GetText()))
	default:
		a.setSpare(false)
		j.Log.Post(j.Log.Warn(), "waiting for the group: "+a.describeProgress())
	}
}

// GiveUp frees the rank's seat, and asks who is missing. If the epoch forms first,
// the rank joins after all, and so fails nobody.
func (j *Joiner) GiveUp(cause error) {
	a := j.attempt
	if a.cause != nil {
		return
	}
	if a.cause = cause; !j.Root.up {
		j.fail(a.err())
		return
	}
	j.Clock.Stop(&a.logTimer)
	j.Clock.After(&a.deadline, lastPoll)
	if a.freeSeat(); a.epochID != 0 {
		a.fetchFromRoot()
	}
}

func (a *attempt) freeSeat() {
	a.joiner.Root.Send(&wire.Frame{Body: &wire.Frame_Poll{Poll: &wire.Poll{Leaving: true}}}, nil)
}

func (a *attempt) waited() time.Duration {
	return a.joiner.Clock.Since(a.began).Round(10 * time.Millisecond)
}

func (a *attempt) describeProgress() string {
	if a.progress.GetSpare() {
		return fmt.Sprintf("no seat after %v; %s", a.waited(), fault.Text(a.progress.GetText()))
	}
	return fmt.Sprintf("%d of %d ranks after %v; %s", a.progress.GetPresent(), a.joiner.Seats, a.waited(), fault.Text(a.progress.GetText()))
}

// err says what a rank that has given up was waiting for.
func (a *attempt) err() *messages.Error {
	j := a.joiner
	lastErr := cmp.Or(j.Root.lastErr, errors.New("it does not answer"))
	if a.progress == nil {
		return fault.Also(fault.New(messages.ErrNoRoot, nil, "no root at %s after %v: %v", j.RootAddr, a.waited(), lastErr), a.cause)
	}
	missing := ranges.FromWire(a.progress.GetMissing(), j.Seats).Ranks()
	if j.Root.up {
		return fault.New(a.cause, missing, "%s", a.describeProgress())
	}
	return fault.Also(fault.New(messages.ErrNoRoot, missing, "%s; then the root at %s went away: %v", a.describeProgress(), j.RootAddr, lastErr), a.cause)
}
