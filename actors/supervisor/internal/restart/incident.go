package restart

import (
	"errors"
	"slices"

	"github.com/muster/muster/messages"
)

// Incident gathers the evidence on one incident. The order of exits says little:
// a rank that aborts, or closes on its way out, often takes longer to exit than
// the peers that fail because of it. The order in which they left the group says
// more. The zero value holds no evidence.
type Incident struct {
	closer   []int // the first rank to close a healthy group, if any did
	poison   *messages.Error
	failures []messages.MemberExited
}

// Closed records that a rank has closed.
func (in *Incident) Closed(rank int) {
	if !in.Explained() {
		in.closer = []int{rank}
	}
}

// Poisoned records the group's poison.
func (in *Incident) Poisoned(err error) {
	if in.poison == nil {
		in.poison, _ = errors.AsType[*messages.Error](err)
	}
}

// Failed records a member's failure.
func (in *Incident) Failed(exit messages.MemberExited) { in.failures = append(in.failures, exit) }

// Explained reports whether the group has said who left it first.
func (in *Incident) Explained() bool { return in.closer != nil || in.poison != nil }

// Suspects reports whether rank may yet turn out to be the culprit.
func (in *Incident) Suspects(rank int) bool { return in.closedFirst(rank) || in.blames(rank) }

func (in *Incident) closedFirst(rank int) bool { return slices.Contains(in.closer, rank) }

func (in *Incident) blames(rank int) bool {
	if in.poison == nil {
		return false
	}
	_, found := slices.BinarySearch(in.poison.Ranks, rank)
	return found
}

// Judge returns the first failure and the others. There must have been one.
func (in *Incident) Judge() (culprit messages.MemberExited, consequences []messages.MemberExited) {
	first := 0
	for i, exit := range in.failures {
		if in.guilt(exit) > in.guilt(in.failures[first]) {
			first = i
		}
	}
	culprit = in.failures[first]
	if culprit.Stopped && culprit.Note == "" && in.blames(culprit.Rank) {
		culprit.Note = in.poison.Error()
	}
	return culprit, slices.Delete(slices.Clone(in.failures), first, first+1)
}

func (in *Incident) guilt(exit messages.MemberExited) int {
	switch {
	case errors.Is(exit.Err, messages.ErrCannotStart):
		return 4
	case !exit.Stopped && in.closedFirst(exit.Rank):
		return 3
	case !exit.Stopped && in.blames(exit.Rank):
		return 2
	case in.blames(exit.Rank): // it hung until it was stopped
		return 1
	}
	return 0
}
