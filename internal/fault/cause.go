package fault

import (
	"errors"
	"fmt"

	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Cause returns a poison that blames the given world ranks.
func Cause(kind wire.Cause_Kind, ranks []int, format string, args ...any) *wire.Cause {
	return &wire.Cause{Kind: kind, Ranks: ranges.Of(ranks...), Text: Text(fmt.Sprintf(format, args...))}
}

// Lost returns the poison of a lost rank.
func Lost(m messages.Member, format string, args ...any) *wire.Cause {
	return Cause(wire.Cause_LOST, []int{m.Rank}, "%s is lost: %s", Who(m), fmt.Sprintf(format, args...))
}

// BrokenLink returns the poison of two live ranks, of which a cannot reach b.
func BrokenLink(a, b messages.Member, trouble string) *wire.Cause {
	return Cause(wire.Cause_LOST, []int{a.Rank, b.Rank},
		"the link from %s to %s at %s is broken, though both are alive: %s", Who(a), Who(b), b.Addr, trouble)
}

// Blamed returns the ranks that a cause blames, in a job of that size.
func Blamed(c *wire.Cause, size int) []int { return ranges.FromWire(c.GetRanks(), size).Ranks() }

// OfCause returns the error of a group with that poison.
func OfCause(c *wire.Cause, size int) *messages.Error {
	kind, text := messages.ErrAborted, c.GetText()
	switch c.GetKind() {
	case wire.Cause_ABORTED:
	case wire.Cause_LOST:
		kind = messages.ErrLost
	case wire.Cause_RESIZING:
		kind = messages.ErrResizing
	case wire.Cause_MISMATCH:
		kind = messages.ErrMismatch
	case wire.Cause_TOO_LARGE:
		kind = errors.Join(messages.ErrTooLarge, messages.ErrAborted)
	default: // ErrAborted matches every poison
		text += unknownKind(int(c.GetKind()))
	}
	return New(kind, Blamed(c, size), "%s", Text(text))
}

// OfRefusal returns the error of a rank that the root has turned away.
func OfRefusal(r *wire.Refusal, size int) *messages.Error {
	var kind error
	text := r.GetCause().GetText()
	switch r.GetKind() {
	case wire.Refusal_REJECTED:
		kind = messages.ErrRejected
	case wire.Refusal_EVICTED:
		kind = messages.ErrEvicted
	case wire.Refusal_CLOSED:
		kind = messages.ErrPeerClosed
	case wire.Refusal_FINISHED:
		kind = messages.ErrFinished
	case wire.Refusal_ABORTED:
		kind = messages.ErrAborted
	default:
		text += unknownKind(int(r.GetKind()))
	}
	return New(kind, Blamed(r.GetCause(), size), "%s", Text(text))
}

func unknownKind(kind int) string {
	return fmt.Sprintf(" (an error of kind %d, from a newer release of muster)", kind)
}

// Refusal returns a refusal that blames the given ranks.
func Refusal(kind wire.Refusal_Kind, ranks []int, format string, args ...any) *wire.Refusal {
	return &wire.Refusal{Kind: kind, Cause: Cause(wire.Cause_ABORTED, ranks, format, args...)}
}

// Finished returns the refusal of a job whose work is done.
func Finished() *wire.Refusal {
	return Refusal(wire.Refusal_FINISHED, nil, "the job is over: every rank has finished its work")
}

// NoNextEpoch returns the refusal of a job that a rank has closed.
func NoNextEpoch(m messages.Member) *wire.Refusal {
	return Refusal(wire.Refusal_CLOSED, []int{m.Rank}, "%s has closed, so the group cannot form again", Who(m))
}

// Reason returns the text of a user's error, which may be nil.
func Reason(err error) string {
	if err == nil {
		return "no cause given"
	}
	return fmt.Sprint(err) // unlike err.Error(), survives a nil pointer in err
}
