package collective

import (
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/internal/ranges"
)

// maxRollCalls bounds those kept for one group. There is more than one only
// while some ranks run ahead.
const maxRollCalls = 16

// RollCall is who is known to have entered one collective. Ranks merge what they
// hear and pass on what is new, so it needs no leader and falls silent once all
// agree.
type RollCall struct {
	Entered ranges.Set
	// Claimant has called Signature. Everybody else must have, too.
	Claimant  int
	Signature Signature
	Began     time.Time
	// TellAt is when the neighbours will hear of Entered, or zero if they have.
	TellAt time.Time
}

// Merge adds ranks, and reports whether any is new.
func (c *RollCall) Merge(entered ranges.Set) bool {
	before := c.Entered
	c.Entered = before.Union(entered)
	return !slices.Equal(before, c.Entered)
}

// RollCalls holds the latest ones, by their collective's number.
type RollCalls map[uint64]*RollCall

// Open returns the roll call of a collective, which it begins if need be. It
// returns nil for one too old to keep.
func (all *RollCalls) Open(number uint64, claimant int, sig Signature, now time.Time) *RollCall {
	if *all == nil {
		*all = RollCalls{}
	}
	if (*all)[number] == nil {
		(*all)[number] = &RollCall{Claimant: claimant, Signature: sig, Began: now}
	}
	if len(*all) > maxRollCalls {
		delete(*all, slices.Min(slices.Collect(maps.Keys(*all))))
	}
	return (*all)[number]
}
