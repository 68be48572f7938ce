// Package rankctl holds the messages from our own packages to a rank actor that are
// no part of the public API.
package rankctl

import (
	"github.com/muster/muster/internal/tally"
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
