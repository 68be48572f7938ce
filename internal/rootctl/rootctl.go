// Package rootctl holds the messages between a root actor and those of our own
// packages that run one. They are no part of the public API.
package rootctl

import (
	"errors"

	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/messages"
)

// Supervised tells a root that its parent is a supervisor, which wants [Needed].
type Supervised struct{}

// Watched tells a root that its parent keeps the job's history, and wants [Lineup].
type Watched struct{}

// Lineup precedes messages.Formed. Of the job's Size seats, the epoch has those in Held.
type Lineup struct {
	Epoch uint64
	Size  int
	Held  ranges.Set
}

// Needed tells a supervisor that a call of rank By has failed because Rank had closed.
type Needed struct {
	Rank, By   int
	Collective bool
}

// Absent tells a supervisor of a member that holds up the job and has no link to the root,
// which cannot tell whether it is frozen or has ended. Host and PID may be unknown, and
// Since is then the last epoch.
type Absent struct{ Member messages.Member }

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

// Stopping is a root's last message to a supervisor. Unless it was poisoned, the root still
// has its port, which it gives up within seconds.
type Stopping struct{ PortFree <-chan struct{} }

// HostedBy tells a root that it runs inside a rank, and stops when that closes.
type HostedBy struct{ Rank int }

// ErrAbandoned is matched by the exit of a member that may in fact still be running.
var ErrAbandoned = errors.New("was abandoned")

// Retire tells a root to evict such a member, whose seat its replacement needs.
type Retire struct {
	Rank  int    // AnyRank for a member of a pool
	Start uint64 // as a check-in carries it
}

// A start is named by starts.Start.Number, so that these messages name processes and
// never seats: a seat may have a new holder by the time that a message arrives.

// Plan tells a root what its supervisor wants and knows. Each replaces the one before,
// and a root that has restarted needs it again.
type Plan struct {
	// Target is the most members that the next epoch may have, or 0 for all seats.
	Target int
	// MinSize is the one that every rank must give, or 0 to leave that to them.
	MinSize int
	// Closed is the last epoch of which the supervisor has heard messages.Closed. With
	// AwaitClosed no epoch forms until it has, since spares that are still on their way
	// could form a job of their own.
	Closed      uint64
	AwaitClosed bool
	// Leaving are the starts whose departure is planned.
	Leaving []uint64
	// Living is every start that may be alive, if Complete is set. Once all of those
	// have checked in, every other member counts as dead.
	Living   []uint64
	Complete bool
}

// Dead tells a root that a start has ended. Seat is the one that it held in Epoch, as
// far as the supervisor knows, which is all that a restarted root can go by.
type Dead struct {
	Start uint64
	Seat  int
	Epoch uint64 // 0 if it held none
}

// Flush asks a root for [Flushed], which follows all its earlier news.
type Flush struct{}

// Flushed answers [Flush].
type Flushed struct{}

// Holder is a start, and its place in the job. A spare's Rank is AnyRank.
type Holder struct {
	Start uint64
	messages.Member
}

// Seated tells a supervisor who is in an epoch, by ascending seat. It precedes
// messages.Formed, in a job with MinSize or AnyRank. A restarted root also sends it once
// it has heard from all living members of the epoch that it finds.
type Seated struct {
	Epoch   uint64
	Members []Holder
}

// Released tells a supervisor that a start leaves as planned. It gets ErrEvicted, and
// its exit is no failure.
type Released struct{ Holder }

// Evicted asks a supervisor to kill a start that the job has given up.
type Evicted struct {
	Holder
	// Why is one line, such as the text of the poison.
	Why string
	// Stacks are those of its goroutines, unless it did not answer in time.
	Stacks []byte
	// StacksFollow is set in a first message, which only says why the start may exit soon.
	StacksFollow bool
}
