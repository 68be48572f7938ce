package restart

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/messages"
)

// Incident gathers the evidence on one incident. The order of exits says little:
// a rank that aborts, or closes on its way out, often takes longer to exit than
// the peers that fail because of it. The order in which they left the group says
// more. The zero value holds no evidence.
type Incident struct {
	closer []int // the first rank to close a healthy group, if any did
	poison *messages.Error
	// needs holds the first closed rank that each rank has needed, and needed all of those.
	needs  map[int]rootctl.Needed
	needed map[int]bool
	exits  []messages.MemberExited
	failed bool
	// finished is set once every rank's work is done. Closing is then what they all do.
	finished bool

	stopping bool // members have been told to stop
	selfMade bool // the poison is a loss from after that
}

// Closed records that a rank has closed.
func (in *Incident) Closed(rank int) {
	if !in.Explained() {
		in.closer = []int{rank}
	}
}

// Needed records that a call has failed because a rank had closed.
func (in *Incident) Needed(need rootctl.Needed) {
	if in.needs == nil {
		in.needs, in.needed = map[int]rootctl.Needed{}, map[int]bool{}
	}
	if first, known := in.needs[need.By]; !known || need.Collective && !first.Collective {
		in.needs[need.By], in.needed[need.Rank] = need, true
	}
}

// Poisoned records the group's poison.
func (in *Incident) Poisoned(err error) {
	if in.poison == nil {
		in.poison, _ = errors.AsType[*messages.Error](err)
		in.selfMade = in.stopping && errors.Is(err, messages.ErrLost)
	}
}

// Finished records that the epoch has finished.
func (in *Incident) Finished() { in.finished, in.closer = true, nil }

// Stopping records that members are told to stop. Their loss is not their fault.
func (in *Incident) Stopping() { in.stopping = true }

// Exited records a member's end, whether or not it has failed.
func (in *Incident) Exited(exit messages.MemberExited) {
	in.exits = append(in.exits, exit)
	in.failed = in.failed || exit.Err != nil
}

// Failed reports whether a member has.
func (in *Incident) Failed() bool { return in.failed }

// Explained reports whether the group has said who left it first, or has finished.
func (in *Incident) Explained() bool { return in.closer != nil || in.poison != nil || in.finished }

// Abandoned reports whether members have failed over an abort, or over a rank that
// had closed. Unlike after a loss, the others cannot be expected to rejoin.
func (in *Incident) Abandoned() bool {
	return in.failed && (len(in.needs) > 0 || in.poison != nil && !errors.Is(in.poison, messages.ErrLost))
}

// Suspects reports whether rank may yet turn out to be the culprit.
func (in *Incident) Suspects(rank int) bool {
	return in.closedFirst(rank) || in.blames(rank) || in.needed[rank]
}

func (in *Incident) closedFirst(rank int) bool { return slices.Contains(in.closer, rank) }

func (in *Incident) blames(rank int) bool {
	if in.poison == nil {
		return false
	}
	_, found := slices.BinarySearch(in.poison.Ranks, rank)
	return found
}

// Note returns the exit's note or, in an abandoned epoch, what the group knows of
// why the member left.
func (in *Incident) Note(exit messages.MemberExited) string {
	switch need, needs := in.needs[exit.Rank]; {
	case exit.Note != "" || !in.Abandoned():
		return exit.Note
	case needs:
		return fmt.Sprintf("it needed rank %d, which had closed", need.Rank)
	case in.needed[exit.Rank]:
		return "it had closed while others still needed it"
	case in.poison != nil:
		return in.poison.Error()
	}
	return ""
}

// Judge returns the first failure and the others. There must have been one.
func (in *Incident) Judge() (culprit messages.MemberExited, consequences []messages.MemberExited) {
	first := 0
	for i, exit := range in.exits {
		if in.guilt(exit) > in.guilt(in.exits[first]) {
			first = i
		}
	}
	first, neededBy := in.traceBack(first)
	for i, exit := range in.exits {
		if i != first && exit.Err != nil {
			consequences = append(consequences, exit)
		}
	}
	culprit = in.exits[first]
	switch {
	case culprit.Note != "" || culprit.Err != nil && !culprit.Stopped: // the exit speaks for itself
	case neededBy >= 0:
		culprit.Note = fmt.Sprintf("it had closed while rank %d still needed it", neededBy)
	case in.blames(culprit.Rank):
		culprit.Note = in.poison.Error()
	}
	if culprit.Err == nil {
		culprit.Err = fault.ErrUnfinished
	}
	return culprit, consequences
}

// traceBack goes from an exit to that of the closed rank which it needed, and on
// from there. It also returns the last rank that it went from, or -1.
func (in *Incident) traceBack(from int) (origin, neededBy int) {
	origin, neededBy = from, -1
	if errors.Is(in.exits[from].Err, messages.ErrCannotStart) {
		return origin, neededBy
	}
	firstExit := map[int]int{} // by rank; any later one is a replacement's
	for i, exit := range slices.Backward(in.exits) {
		firstExit[exit.Rank] = i
	}
	for range in.needs { // so that a cycle ends
		need, needs := in.needs[in.exits[origin].Rank]
		next, exited := firstExit[need.Rank]
		// To receive until the sender has closed and succeeded is a fair way to end.
		if !needs || !exited || in.exits[next].Err == nil && !need.Collective {
			break
		}
		origin, neededBy = next, need.By
	}
	return origin, neededBy
}

func (in *Incident) guilt(exit messages.MemberExited) int {
	byItself := exit.Err != nil && !exit.Stopped
	switch {
	case errors.Is(exit.Err, messages.ErrCannotStart):
		return 5
	case byItself && in.closedFirst(exit.Rank):
		return 4
	case byItself && in.blames(exit.Rank):
		return 3
	case in.blames(exit.Rank) && !in.selfMade: // it hung until it was stopped, or hid its failure
		return 2
	case exit.Err != nil:
		return 1
	}
	return 0
}
