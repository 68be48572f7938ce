package fault

import "errors"

// Leaving marks the cause of a cancellation as the end of the rank's own life. A
// collective that is cancelled with it poisons its group with the loss of this
// rank, from which the peers can recover, and not with an abort.
type Leaving struct{ error }

// LeavingFor returns cause, marked as a Leaving.
func LeavingFor(cause error) Leaving { return Leaving{cause} }

// Unwrap returns the cause.
func (l Leaving) Unwrap() error { return l.error }

// ErrUnfinished stands for the nil of a supervisor's member that has failed all the same.
var ErrUnfinished = errors.New("left its group too early, and ended without an error")
