package messages

import (
	"errors"
	"strconv"
	"strings"
)

// The kinds of error. Test for them with errors.Is.
var (
	// ErrAborted matches every poisoned group, and a job that its root ended.
	ErrAborted = errors.New("group aborted")
	// ErrLost is the poison of a rank that died, froze or was cut off, and of a
	// broken link. It also matches ErrAborted.
	ErrLost error = &subKind{"rank lost", ErrAborted}
	// ErrResizing is the poison of an epoch that AllowResize has ended. It blames no
	// rank. It also matches ErrLost, since the cure is the same: rejoin.
	ErrResizing error = &subKind{"group resizing", ErrLost}
	// ErrMismatch is the poison of ranks that called different collectives. It
	// also matches ErrAborted.
	ErrMismatch error = &subKind{"collectives do not match", ErrAborted}
	// ErrNoRoot reports that the root could not be reached.
	ErrNoRoot = errors.New("no root")
	// ErrRejected reports a wrong secret, encryption, version or size, or a rank claimed twice.
	ErrRejected = errors.New("rejected")
	// ErrEvicted reports that this process has lost its seat: another has taken it,
	// the group has evicted it, or its departure was planned.
	ErrEvicted = errors.New("evicted")
	// ErrTruncated reports a message longer than the buffer offered for it.
	ErrTruncated = errors.New("buffer too small")
	// ErrTooLarge reports a message, result or call above the size limit.
	ErrTooLarge = errors.New("too large")
	// ErrUnreceived reports messages that were left unmatched at Close.
	ErrUnreceived = errors.New("messages never received")
	// ErrPeerClosed reports that a call needs a rank that has closed.
	ErrPeerClosed = errors.New("peer closed")
	// ErrFinished tells a rank that joins or rejoins late that every rank has
	// already finished its work. It also matches ErrPeerClosed.
	ErrFinished error = &subKind{"the job is over", ErrPeerClosed}
	// ErrClosed reports a call on a group that this rank has closed.
	ErrClosed = errors.New("group closed")
)

type subKind struct {
	text   string
	parent error
}

func (k *subKind) Error() string { return k.text }
func (k *subKind) Unwrap() error { return k.parent }

// Error is what a failed operation returns, as an *Error.
type Error struct {
	// Op is the operation, such as "join", "recv" or "barrier". It is empty in
	// the error of a group as a whole.
	Op string
	// Seq numbers a collective within its group, from 1. It is 0 otherwise.
	Seq uint64
	// Ranks are the seats at fault, ascending, if any are known.
	Ranks []int
	// Err says what happened, and matches the kinds of error that apply.
	Err error
}

// Error returns one line such as "muster: barrier #17: rank 5 (node-b pid
// 4121) is lost: silent for 10s".
func (e *Error) Error() string {
	if e == nil {
		return "a nil *muster.Error was given as an error; for success, give a plain nil"
	}
	parts := []string{"muster"}
	switch {
	case e.Seq != 0:
		parts = append(parts, e.Op+" #"+strconv.FormatUint(e.Seq, 10))
	case e.Op != "":
		parts = append(parts, e.Op)
	}
	if e.Err != nil {
		parts = append(parts, e.Err.Error())
	}
	return strings.Join(parts, ": ")
}

// Unwrap returns Err.
func (e *Error) Unwrap() error {
	if e == nil {
		return nil
	}
	return e.Err
}
