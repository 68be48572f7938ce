package requests

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Kind is a kind of request.
type Kind uint8

// The kinds. The first four wait for other ranks.
const (
	Send Kind = iota + 1
	Recv
	Call
	Collective
	// Query is answered at once.
	Query
	Abort
	Done
	Close
	Join
)

func (k Kind) waitsForPeers() bool { return k <= Collective }

// Header is what all requests have in common.
type Header struct {
	Kind Kind
	// Op names the request in errors and in the status.
	Op    string
	ID    messages.RequestID
	Group messages.GroupID
}

// Request is a caller's operation, from its arrival to its one answer. Its memory
// is reused once that has gone out.
type Request struct {
	Header
	// View is nil for a request that belongs to no group.
	View *groups.View
	// Seq numbers a collective.
	Seq uint64
	// A send, receive or call is with the member in that Seat, or with AnyRank.
	Seat, Tag int
	Since     time.Time
	// AttendedSince is when its caller began to wait for it, and zero while the caller
	// does something else. A Patient request may wait for ever without anybody being stuck.
	AttendedSince time.Time
	Patient       bool

	// What the tally needs. Op is 0 in a request that is not counted.
	op    tally.Op
	given int
	group tally.Group

	sender   *actor.PID
	task     Task
	answered bool
	reply    messages.Reply
	// While it waits, it is in a ring with its group's other requests.
	prev, next *Request
}

// Task is what a waiting request has under way. Once its request is answered, a task
// must not refer to it.
type Task interface {
	// Withdraw lets go of the caller's buffers. It reports whether it came too late,
	// so that the request has in fact succeeded.
	Withdraw() (late bool)
	// Cancel ends the request at the caller's wish.
	Cancel(Cancellation)
	// Review watches the ranks that the task waits for, and ends it if they have closed.
	Review()
}

// Waiter is a Task that waits for other ranks than the one in its request's Seat.
type Waiter interface {
	WaitsFor() (seats ranges.Set)
	HeldUpBy() Holdup
}

// Holdup is the seats that a task itself expects something of.
type Holdup struct {
	// Late have yet to do their part. Certain is false if they may only be passing on
	// another rank's delay.
	Late    []int
	Certain bool
	// Entered are known to be in the same collective.
	Entered []int
}

// Receiver is the Task of a receive.
type Receiver interface {
	// UnmatchedTags are those of messages that it would have taken but for its own tag.
	UnmatchedTags() []int
}

// Cancellation is why a caller waits no longer.
type Cancellation struct {
	Reason error
	Waited time.Duration
	// Err is an error for the request, if its task has no better one.
	Err *messages.Error
	// Poison is the world's, if that is the Reason, as for a call on a split under Run.
	Poison *wire.Cause
}

func (q *Request) waitsFor() ranges.Set {
	if w, ok := q.task.(Waiter); ok {
		return w.WaitsFor()
	}
	if q.Seat == messages.AnyRank {
		return nil
	}
	return ranges.Of(q.Seat)
}

// HeldUpBy is that of a Waiter, for any request.
func (q *Request) HeldUpBy() Holdup {
	if w, ok := q.task.(Waiter); ok {
		return w.HeldUpBy()
	}
	return Holdup{Late: q.waitsFor().Ranks(), Certain: true}
}

func (q *Request) linkBefore(next *Request) {
	q.prev, q.next = next.prev, next
	q.prev.next, next.prev = q, q
}

func (q *Request) unlink() {
	q.prev.next, q.next.prev = q.next, q.prev
	q.prev, q.next = nil, nil
}
