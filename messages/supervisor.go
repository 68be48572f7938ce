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

// Closed tells a root actor's parent that a rank has left an epoch by closing.
type Closed struct {
	Rank  int
	Epoch uint64
}

// MemberStarted tells a supervisor's parent that a member is being started.
// Attempt is how many restarts the gang has had by then.
type MemberStarted struct{ Rank, Attempt int }

// MemberExited tells a supervisor's parent that a member has ended.
type MemberExited struct {
	// Rank and Attempt are those of its MemberStarted.
	Rank, Attempt int
	// Err is nil if the member finished its work.
	Err error
	// Stopped is set if the supervisor had asked it to stop.
	Stopped bool
	// Note is what the group knows of the failure, if that adds to Err.
	Note string
}

// Restarted tells a supervisor's parent that it starts Ranks again after Delay.
type Restarted struct {
	// Ranks are ascending: the one that failed, or all.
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
	// Err is nil if every member finished. Otherwise it is an *Error that wraps
	// the culprit's error or the cause of the cancellation, or that says why the
	// gang could not begin.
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
