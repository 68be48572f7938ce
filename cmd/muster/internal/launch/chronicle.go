package launch

import (
	"errors"
	"strings"
	"time"

	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/poolctl"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/messages"
)

// chronicle turns the news of a job's supervisor into the events of its history. It is
// not safe for concurrent use.
type chronicle struct {
	publish     func(history.Event)
	maxRestarts int

	epoch          uint64
	size, restarts int
	// attempt is set where each has a supervisor of its own, which counts none.
	attempt int
	// brokenAt is when the last epoch failed; zero while it is whole.
	brokenAt time.Time
	// These are about a pool: the starts that have lost their seat, and the members that have
	// exited with 0, which are lost if the job goes on.
	leftOut map[string]bool
	early   []messages.MemberExited
}

// begin is for a supervisor that has a new job, or takes one over.
func (c *chronicle) begin() {
	c.leftOut = map[string]bool{}
	c.publish(history.Event{Kind: history.Begin, Epoch: c.epoch, Size: c.size, Restarts: new(c.restarts)})
}

func (c *chronicle) observe(event any) {
	switch e := event.(type) {
	case messages.MemberSeated:
		c.leftOut[e.StartID] = e.Rank == messages.AnyRank
	case messages.Resized:
		c.resized(e.Epoch, e.Seats, "")
	case messages.Formed:
		c.formed(e.Epoch)
	case messages.Aborted:
		c.aborted(e)
	case messages.MemberExited:
		c.exited(e)
	case messages.Restarted:
		c.blamed(&e.Cause)
		c.restarted(e.Attempt, e.Ranks, e.Delay, restartLine(e, c.maxRestarts))
	}
}

func (c *chronicle) resized(epoch uint64, seats []int, why string) {
	c.size = len(seats)
	c.publish(history.Event{Kind: history.Resize, Epoch: epoch, Size: c.size, Ranks: history.Runs(seats), Text: why})
}

func (c *chronicle) formed(epoch uint64) {
	for _, exit := range c.early {
		c.lose(exit)
	}
	e := history.Event{Kind: history.Epoch, Epoch: epoch, Size: c.size, Restarts: new(c.restarts)}
	if !c.brokenAt.IsZero() {
		e.RecoverySeconds = history.Seconds(time.Since(c.brokenAt))
	}
	c.epoch, c.brokenAt, c.early = epoch, time.Time{}, nil
	c.publish(e)
}

func (c *chronicle) aborted(a messages.Aborted) {
	if errors.Is(a.Err, messages.ErrResizing) {
		return // it is planned, and the next epoch says what for
	}
	c.broken()
	c.publish(history.Event{Kind: history.Abort, Epoch: a.Epoch, Ranks: history.Runs(blamed(a.Err)), Text: plain(a.Err)})
}

func (c *chronicle) broken() {
	if c.epoch > 0 && c.brokenAt.IsZero() {
		c.brokenAt = time.Now()
	}
}

// planned says that the last epoch was ended on purpose, so the next is no recovery.
func (c *chronicle) planned() { c.brokenAt = time.Time{} }

func (c *chronicle) exited(exit messages.MemberExited) {
	pooled, seated := exit.StartID != "", exit.Rank != messages.AnyRank && !c.leftOut[exit.StartID]
	delete(c.leftOut, exit.StartID)
	switch {
	case exit.Dismissed:
	case exit.Err != nil && causeOf(exit) != history.Deserted:
		if c.lose(exit); seated {
			c.broken()
		}
	case !pooled || exit.Stopped || exit.Rank == messages.AnyRank:
	case seated:
		c.early = append(c.early, exit)
	default:
		c.lose(exit)
	}
}

// blamed takes the culprit of an incident, if it has one. That is a loss even if its exit
// looked like none.
func (c *chronicle) blamed(culprit *messages.MemberExited) {
	if culprit != nil && causeOf(*culprit) == history.Deserted {
		c.lose(*culprit)
	}
}

func (c *chronicle) lose(exit messages.MemberExited) {
	if exit.Attempt += c.attempt; exit.Err == nil {
		exit.Err = fault.ErrUnfinished
	}
	e := aboutExit(history.Loss, exit)
	e.Text = describe(exit)
	c.publish(e)
}

func (c *chronicle) restarted(restarts int, ranks []int, delay time.Duration, why string) {
	c.restarts = max(c.restarts, restarts)
	c.publish(history.Event{Kind: history.Restart, Ranks: history.Runs(ranks), Restarts: new(c.restarts), DelaySeconds: history.Seconds(delay), Text: why})
}

// aboutExit returns an event that says whose failure that was, and of what kind.
func aboutExit(kind history.Kind, exit messages.MemberExited) history.Event {
	e := aboutProcess(kind, exit.Rank, exit.Attempt)
	e.Cause = causeOf(exit)
	if end, ok := errors.AsType[*messages.ExitError](exit.Err); ok {
		e.Host, e.PID, e.Code, e.Signal = end.Host, end.PID, new(end.Code), int(end.Signal)
	}
	return e
}

func aboutProcess(kind history.Kind, rank, attempt int) history.Event {
	e := history.Event{Kind: kind, Attempt: &attempt}
	if rank != messages.AnyRank {
		e.Rank = &rank
	}
	return e
}

func causeOf(exit messages.MemberExited) history.Cause {
	end, isExit := errors.AsType[*messages.ExitError](exit.Err)
	switch {
	case strings.HasPrefix(exit.Note, poolctl.EvictedNote):
		return history.Evicted
	case errors.Is(exit.Err, rootctl.ErrAbandoned):
		return history.Machine
	case exit.Note == poolctl.FrozenNote:
		return history.Frozen
	case errors.Is(exit.Err, messages.ErrCannotStart):
		return history.Unstartable
	case exit.Stopped, errors.Is(exit.Err, fault.ErrUnfinished):
		return history.Deserted
	case isExit && end.Signal != 0:
		return history.Signalled
	case isExit:
		return history.Exited
	}
	return history.Unknown
}

func allRanks(size int) []int { return ranges.Of().Complement(size).Ranks() }
