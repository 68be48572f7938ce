package diagnose

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/messages"
)

// Describe returns text such as "barrier #17" or "recv from rank 1 (tag 7)".
func Describe(w messages.Wait) string {
	peer := "any rank"
	if len(w.For) > 0 {
		peer = ranges.Of(w.For...).Named()
	}
	switch w.Op {
	case "recv":
		return fmt.Sprintf("recv from %s (%s)", peer, label(w))
	case "send":
		return fmt.Sprintf("send to %s (%s)", peer, label(w))
	case "call":
		return "call to " + peer
	}
	return label(w)
}

// label tells a wait from others on the same peer.
func label(w messages.Wait) string {
	var text string
	switch {
	case w.Seq != 0:
		text = fmt.Sprintf("%s #%d", w.Op, w.Seq)
	case w.Op != "send" && w.Op != "recv":
		text = w.Op
	case w.Tag == messages.AnyTag:
		text = "any tag"
	default:
		text = fmt.Sprintf("tag %d", w.Tag)
	}
	if w.Group != "" {
		text += " of " + w.Group
	}
	return text + fault.Unmatched(w.UnmatchedTags)
}

// Age rounds a wait to what a person wants to read.
func Age(d time.Duration) string {
	if d < time.Second {
		return max(d, 0).Truncate(time.Millisecond).String()
	}
	return d.Truncate(time.Second).String()
}

// A crowd is the ranks that something holds up, and their longest wait.
type crowd struct {
	ranks   int
	longest time.Duration
}

func (c crowd) String() string {
	if c.ranks == 0 {
		return ""
	}
	return fmt.Sprintf("%d %s waited %s", c.ranks, agree(c.ranks, "rank has", "ranks have"), Age(c.longest))
}

func agree(n int, singular, plural string) string {
	if n == 1 {
		return singular
	}
	return plural
}

func sentence(clauses ...string) string {
	return strings.Join(slices.DeleteFunc(clauses, func(s string) bool { return s == "" }), "; ")
}
