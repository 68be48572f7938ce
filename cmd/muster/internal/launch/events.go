package launch

import (
	"fmt"
	"strings"

	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/internal/poolctl"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/messages"
)

// eventLines returns what a launcher prints of a supervisor's event, if anything.
func eventLines(event any, policy supervisor.Policy, maxRestarts, seats int) []string {
	switch e := event.(type) {
	case messages.MemberExited:
		// No restart will tell of it, and a pool's verdict may be days away.
		failed := e.Err != nil && !e.Stopped && !e.Dismissed && !strings.HasPrefix(e.Note, poolctl.EvictedNote)
		if failed && e.StartID != "" && policy == supervisor.RestartNever {
			return []string{describe(e)}
		}
	case messages.Restarted:
		return []string{restartLine(e, maxRestarts)}
	case messages.Resized:
		return []string{fmt.Sprintf("epoch %d has %d of %d ranks: %s", e.Epoch, len(e.Seats), seats, ranges.Of(e.Seats...))}
	}
	return nil
}

func restartLine(r messages.Restarted, limit int) string {
	who := ranges.Of(r.Ranks...).Named()
	if len(r.Ranks) == 0 {
		who = "another in its place"
	}
	if strings.HasPrefix(r.Cause.Note, poolctl.EvictedNote) {
		r.Cause.Note = "evicted" // evictionLines has said the rest
	}
	line := fmt.Sprintf("%s; restart %d of %d: %s", describe(r.Cause), r.Attempt, limit, who)
	if r.Delay > 0 {
		line += fmt.Sprintf(" in %v", r.Delay)
	}
	return line
}

func evictionLines(e messages.MemberEvicted) []string {
	lines := []string{"evicted: " + e.Why}
	if e.Where != "" {
		lines = append(lines, fmt.Sprintf("%s was in %s", rankName(e.Member.Rank), e.Where))
	}
	return lines
}

func rankName(rank int) string {
	if rank == messages.AnyRank {
		return "a process without a seat"
	}
	return fmt.Sprintf("rank %d", rank)
}

// maxStacks bounds what is kept of an evicted rank's stacks.
const maxStacks = 16 << 20

// stacks are those of an evicted rank, on their way to its host's log directory.
type stacks struct {
	Rank, Attempt int
	Text          []byte
}

func stacksOf(e messages.MemberEvicted) stacks {
	return stacks{e.Member.Rank, e.Attempt, e.Stacks[:min(len(e.Stacks), maxStacks)]}
}
