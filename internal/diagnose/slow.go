package diagnose

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/messages"
)

const (
	// minSpan is how much of an epoch it takes to tell a slow rank from a late start.
	minSpan = 2 * time.Second
	// minGap is by how much a slow rank's share of waiting is below that of the ranks it
	// holds up. Ranks that share cores differ by less, and a rank twice as slow by more.
	minGap = 0.4
	// maxEdges bounds the work on a report, for each of its ranks.
	maxEdges = 64
)

// Load is how a rank has spent the last Span, by its own clock. It is zero if the rank
// has not said.
type Load struct {
	Span, Waited time.Duration
	// For are the seats that it has mostly waited for, if it can tell.
	For ranges.Set
	// Backlog is set if many messages wait for it to receive them.
	Backlog bool
}

func (l Load) share() float64 { return min(float64(l.Waited)/float64(l.Span), 1) }
func (l Load) works() bool    { return l.Span >= minSpan && 2*l.Waited < l.Span }
func (l Load) waits() bool    { return l.Span >= minSpan && 2*l.Waited >= l.Span }

// A queue is the ranks that mostly wait, and for the same seats.
type queue struct{ waiters []int }

// slowness says who mostly waits for whom.
type slowness struct {
	loads  []Load
	behind [][]*queue // by the seat that they wait for
}

// slow names the ranks that work while most others wait for them, directly or down a
// chain. Shares of time need no clocks to agree.
func slow(r *messages.Report, loads []Load) (string, ranges.Set) {
	if !slices.ContainsFunc(loads, Load.waits) {
		return "", nil
	}
	s := newSlowness(loads)
	var culprits []int
	for seat, load := range loads {
		if load.works() && len(s.behind[seat]) > 0 {
			culprits = append(culprits, seat)
		}
	}
	if culprits == nil {
		return "", nil
	}
	usual := s.meanShare(s.heldUpBy(culprits))
	culprits = slices.DeleteFunc(culprits, func(seat int) bool { return usual-loads[seat].share() < minGap })
	held := s.heldUpBy(culprits)
	if len(held) == 0 || len(culprits) > len(held) {
		return "", nil
	}
	// A few that wait prove nothing: they may be a coordinator, or a pipeline's light last
	// stage. But stages ahead of a slow one do not wait, and leave it a backlog instead.
	members, idle := s.count(r)
	others := members - len(culprits)
	if 2*len(held) <= others-idle && !slices.Equal(culprits, s.backlogged()) {
		return "", nil
	}
	who, waiters := ranges.Of(culprits...), ranges.Of(held...).Named()
	if len(held) == others && others > 1 {
		waiters = "the others"
	}
	return fmt.Sprintf("%s %s slow: %s spent %.0f%% of the last %v waiting, and %s spent %.0f%%",
		who.Named(), agree(len(culprits), "is", "are"), waiters, 100*s.meanShare(held),
		loads[culprits[0]].Span.Round(time.Second), agree(len(culprits), "it", "they"), 100*s.meanShare(culprits)), who
}

// beforeLongWaits returns the loads less the long waits that ranks are still in.
func (g *graph) beforeLongWaits(loads []Load) []Load {
	before := slices.Clone(loads)
	for seat := range before {
		var longest time.Duration
		for _, t := range g.ranks[seat].at {
			longest = max(longest, t.age)
		}
		before[seat].Span -= longest
		before[seat].Waited -= longest
	}
	return before
}

// newSlowness gives the ranks of one collective one queue, which keeps N ranks that wait
// for each other at N edges.
func newSlowness(loads []Load) *slowness {
	s := &slowness{loads, make([][]*queue, len(loads))}
	queues, edges := map[string]*queue{}, 0
	keyed, key := ranges.Set(nil), ""
	for seat, load := range loads {
		if !load.waits() {
			continue
		}
		if !slices.Equal(load.For, keyed) { // most ranks wait for the same as the one before
			keyed, key = load.For, fmt.Sprint([]uint32(load.For))
		}
		q := queues[key]
		if q == nil {
			if edges += load.For.Len(); edges > maxEdges*len(loads) {
				continue
			}
			q = &queue{}
			queues[key] = q
			for _, awaited := range load.For.Ranks() {
				s.behind[awaited] = append(s.behind[awaited], q)
			}
		}
		q.waiters = append(q.waiters, seat)
	}
	return s
}

// heldUpBy returns the ranks that wait for these, those that wait for them, and so on.
func (s *slowness) heldUpBy(culprits []int) []int {
	reached, seen := slices.Clone(culprits), map[*queue]bool{}
	for i := 0; i < len(reached); i++ {
		for _, q := range s.behind[reached[i]] {
			if !seen[q] {
				seen[q], reached = true, append(reached, q.waiters...)
			}
		}
	}
	return reached[len(culprits):]
}

func (s *slowness) meanShare(seats []int) (mean float64) {
	for _, seat := range seats {
		mean += s.loads[seat].share() / float64(len(seats))
	}
	return mean
}

// count returns how many ranks are at work in the epoch, and how many of those wait for
// nobody in particular.
func (s *slowness) count(r *messages.Report) (members, idle int) {
	for seat, load := range s.loads {
		if state := r.Ranks[seat].State; state == messages.RankRunning || state == messages.RankWaiting {
			if members++; load.waits() && len(load.For) == 0 {
				idle++
			}
		}
	}
	return members, idle
}

func (s *slowness) backlogged() (seats []int) {
	for seat, load := range s.loads {
		if load.Backlog {
			seats = append(seats, seat)
		}
	}
	return seats
}
