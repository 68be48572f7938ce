package messages

import (
	"errors"
	"fmt"
	"syscall"
	"time"
)

// ErrCannotStart is the failure of a member that no restart would cure, such as
// a program that does not exist. A supervisor gives up on it at once.
var ErrCannotStart = errors.New("cannot start")

// Fail ends a supervisor.Actor member as a failure, for the reason Err. The member
// sends it to its parent.
type Fail struct{ Err error }

// Work tells the actor of a supervisor.Worker to begin in an epoch. Its sender is the
// rank actor. Every request of the epoch before has been answered by then.
type Work struct {
	// Group is the world group.
	Group Group
}

// WorkDone is what that actor sends its parent when the work is done, or has failed with
// Err. Only the first in an epoch counts. As under muster.Run, Work comes again after
// ErrLost even if Err was nil, so results must be saved or sent before WorkDone.
type WorkDone struct {
	// Epoch is that of the Work. It may be 0 if the actor sends only one for each.
	Epoch uint64
	Err   error
}

// Closed tells a root actor's parent that a rank has left an epoch by closing.
type Closed struct {
	Rank  int
	Epoch uint64
}

// MemberStarted tells a supervisor's parent that a member is being started.
type MemberStarted struct {
	// Rank is AnyRank in a pool. Attempt is how many restarts the gang has had by then.
	Rank, Attempt int
	// StartID is that of its Seat in a pool, and otherwise empty.
	StartID string
}

// MemberSeated tells the parent of a pool's supervisor that a member holds the seat Rank
// from Epoch on. Rank is AnyRank for a living member that Epoch has left out.
type MemberSeated struct {
	StartID string
	Rank    int
	Epoch   uint64
}

// MemberEvicted tells a supervisor's parent that the job has given up a member, as stuck,
// by Evict, or as a spare that has fallen silent. The supervisor then kills it.
type MemberEvicted struct {
	// Member has the Rank AnyRank if it was a spare.
	Member Member
	// Attempt and StartID are those of its Seat.
	Attempt int
	StartID string
	// Why is the cause, on one line. Where names the innermost frames of the program's
	// own code in the goroutine that ran its work, if the stacks show that.
	Why, Where string
	// Stacks are those of all goroutines in its process, unless that did not answer.
	Stacks []byte
}

// Resize asks a supervisor to fill Target seats, from its MinSize to its Size. The group
// changes when it calls AllowResize, or next forms, and that costs no restart. A sender
// gets a [Reply] at once. Without a sender, a Reply that refuses goes to the parent.
type Resize struct{ Target int }

// Resized tells a supervisor's parent of an epoch whose seats differ from those of the one
// before. It comes for the first epoch if that leaves a seat vacant.
type Resized struct {
	Epoch uint64
	// Seats are ascending.
	Seats []int
}

// MemberExited tells a supervisor's parent that a member has ended.
type MemberExited struct {
	// Rank and Attempt are those of its MemberStarted. In a pool, Rank is the last seat
	// that it held, or AnyRank if it never had one.
	Rank, Attempt int
	// Err is nil if the member finished its work.
	Err error
	// Stopped is set if the supervisor had asked it to stop.
	Stopped bool
	// Note is what the group knows of the failure, if that adds to Err.
	Note string
	// StartID is that of its MemberStarted.
	StartID string
	// Dismissed is set if its pool no longer needed it: it has left as planned, or was a
	// spare at the end. Err is then no failure.
	Dismissed bool
}

// Restarted tells a supervisor's parent that it starts Ranks again after Delay.
type Restarted struct {
	// Ranks are ascending: the one that failed, or all. A spare has none.
	Ranks []int
	// Attempt counts the gang's incidents. Failures that follow from one
	// incident repeat its number.
	Attempt int
	// Delay is 0 unless the same member keeps failing.
	Delay time.Duration
	// Cause is the failure that this restart answers.
	Cause MemberExited
}

// Verdict is a supervisor's last message to its parent.
type Verdict struct {
	// Err is nil if every member finished; in a pool, every member of the last epoch.
	// Otherwise it is an *Error that wraps the culprit's error or the cause of the
	// cancellation, or that says why the gang could not begin or go on.
	Err error
	// Restarts counts the incidents that were answered with a restart.
	Restarts int
	// Culprit is the first failure of the last incident, which need not be the
	// first exit. It is nil unless a member's failure ended the gang. Its Err is
	// never nil, even if the member that broke the group ended without an error.
	Culprit *MemberExited
	// Reason says why the culprit was not restarted, in words for a person.
	Reason string
	// Consequences are the other failures of that incident, in order of exit.
	Consequences []MemberExited
	// Lost are the members that a pool lost from their seats while it ran, whether or not
	// they were replaced: the last 4,096, in order of exit.
	Lost []MemberExited
}

// ExitError is how a member that is a process failed. It is returned as *ExitError.
type ExitError struct {
	// Host and PID name the process.
	Host string
	PID  int
	// Code is the exit code or, as in a shell, 128 plus Signal.
	Code int
	// Signal is the one that ended the process, or 0.
	Signal syscall.Signal
	// Stderr holds up to ten lines that it wrote there, made safe to print: the last,
	// or where a crash report such as a panic's begins and ends, with "…" between.
	Stderr []string
}

// Error returns text such as "node-b pid 4121 exited with code 3".
func (e *ExitError) Error() string {
	if e.Signal != 0 {
		return fmt.Sprintf("%s pid %d died of signal %d (%v)", e.Host, e.PID, e.Signal, e.Signal)
	}
	return fmt.Sprintf("%s pid %d exited with code %d", e.Host, e.PID, e.Code)
}
