package muster

import (
	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/messages"
)

// OpStats sums up one rank's calls of one operation: how many Calls have ended, the
// Bytes that they gave or got, and the Time that callers have waited in them.
type OpStats = messages.OpStats

// Stats returns what this rank's sends, receives, calls and collectives have cost, by
// the name that [Error].Op gives them, over all its groups and epochs. It waits for
// nothing, and still works once the group is closed.
func (g *Group) Stats() map[string]OpStats {
	var totals []tally.Total
	if t := g.member.tally.Load(); t != nil {
		totals = t.Totals()
	}
	return tally.ByName(totals)
}

// KeepTally implements rankctl.TallyKeeper.
func (c *conn) KeepTally(t *tally.Tally) { c.tally.Store(t) }
