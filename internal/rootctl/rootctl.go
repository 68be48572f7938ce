// Package rootctl holds the messages between a root actor and those of our own
// packages that run one. They are no part of the public API.
package rootctl

import (
	"errors"

	"github.com/muster/muster/internal/ranges"
)

// Supervised tells a root that its parent is a supervisor, which wants [Needed].
type Supervised struct{}

// Needed tells a supervisor that a call of rank By has failed because Rank had closed.
type Needed struct {
	Rank, By   int
	Collective bool
}

// WhoWaits asks a root which ranks wait for the next epoch. The answer is [Waiting].
type WhoWaits struct{}

// Waiting answers [WhoWaits].
type Waiting struct {
	// Epoch is the last one that formed.
	Epoch uint64
	Ranks ranges.Set
}

// StartOver tells a root that every member has exited and the whole job is done
// again, so that no finish so far keeps anybody out.
type StartOver struct{}

// HostedBy tells a root that it runs inside a rank, and stops when that closes.
type HostedBy struct{ Rank int }

// ErrAbandoned is matched by the exit of a member that may in fact still be running.
var ErrAbandoned = errors.New("was abandoned")

// Retire tells a root to evict such a member, whose seat its replacement needs.
type Retire struct {
	Rank  int
	Start uint64 // as a check-in carries it
}
