// Package tally counts and times the calls of one rank, and keeps the most recent.
//
// Recording is on the path of the fastest collectives, so it reads no clock and hashes
// nothing. A process may hold tens of thousands of ranks, so memory grows with use.
package tally

import (
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/messages"
)

// Kept is how many of a rank's most recent calls are kept.
const Kept = 256

// Tally is the record of one rank, over all its groups and epochs. Its zero value is
// ready, and it is safe for concurrent use.
type Tally struct {
	mu     sync.Mutex
	slots  [MaxOps]uint8 // each Op's place in totals, from 1
	totals []Total
	ring   []Call
	oldest int // in ring
	load   load
}

// Total sums up the calls of one Op.
type Total struct {
	Op           Op
	Calls, Bytes uint64
	Waited       time.Duration
}

// Record adds a call whose caller has waited from its start to its end.
func (t *Tally) Record(c Call) { t.RecordPart(c, c.Start, c.Start) }

// RecordPart adds a call whose caller has waited only since attended. Callers may wait
// side by side, so the rank's own time counts as spent waiting from unrecorded: the
// start of the waiting that no earlier call has brought in.
func (t *Tally) RecordPart(c Call, attended, unrecorded Time) {
	waited := c.End - attended
	t.mu.Lock()
	if t.slots[c.Op] == 0 {
		t.totals = append(t.totals, Total{Op: c.Op})
		t.slots[c.Op] = uint8(len(t.totals))
	}
	total := &t.totals[t.slots[c.Op]-1]
	total.Calls++
	total.Bytes += c.Bytes
	total.Waited += time.Duration(waited)
	if len(t.ring) < Kept {
		t.ring = append(t.ring, c)
	} else {
		t.ring[t.oldest] = c
		t.oldest = (t.oldest + 1) % Kept
	}
	if unrecorded < c.End || waited > 0 {
		t.load.add(unrecorded, c.End)
		t.load.vote(c.target(), waited)
	}
	t.mu.Unlock()
}

// Totals returns those of each Op that has been called, in the order of first use.
func (t *Tally) Totals() []Total {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.totals)
}

// Recent returns the last calls to have ended, oldest first.
func (t *Tally) Recent() []Call {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Concat(t.ring[t.oldest:], t.ring[:t.oldest])
}

// ByName merges totals under the names of their operations.
func ByName(totals []Total) map[string]messages.OpStats {
	stats := make(map[string]messages.OpStats, len(totals))
	for _, t := range totals {
		s := stats[t.Op.String()]
		stats[t.Op.String()] = messages.OpStats{Calls: s.Calls + t.Calls, Bytes: s.Bytes + t.Bytes, Time: s.Time + t.Waited}
	}
	return stats
}
