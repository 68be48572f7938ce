// Package rankctl holds the messages from our own packages to a rank actor that are
// no part of the public API.
package rankctl

import (
	"github.com/muster/muster/internal/tally"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/loan"
	"github.com/muster/muster/messages"
)

// Announce has a rank in an epoch send messages.Work to the sender. That follows every
// reply of the epoch before, which it would not if it came from another actor.
type Announce struct{}

// Attend says whether anybody waits for the sender's request of that ID. Until told
// otherwise, the rank takes it that somebody does.
type Attend struct {
	ID      messages.RequestID
	Waiting bool
}

// TallyKeeper is a requester's process that wants the tally of the rank that it joins
// through, to read it even after the actor has stopped.
type TallyKeeper interface{ KeepTally(*tally.Tally) }

// Borrow has the rank store the group's loan, if it can have one. It is not answered.
type Borrow struct {
	Group messages.GroupID
	Into  *atomic.Pointer[loan.Loan]
}

// Resume is the request for the rest of a collective that the sender has begun on that loan.
type Resume struct {
	ID     messages.RequestID
	Group  messages.GroupID
	Op     collective.Op
	Given  int // bytes
	Waited time.Duration
}

// TooLate is a collective whose context had ended before the call. Sent apart, the Cancel
// could lose to the collective every time, and a loop of them would never end.
type TooLate struct {
	Request any
	Cancel  messages.Cancel
}
