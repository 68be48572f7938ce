package diagnose

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/messages"
)

// maxSteps keeps a long cycle to one readable line.
const maxSteps = 6

// deadlock returns the ranks that can only be released by each other, if any.
func (g *graph) deadlock() (string, ranges.Set) {
	stuck := g.stuck()
	if !slices.Contains(stuck, true) {
		return "", nil
	}
	next := g.successors(stuck)
	cycle := findCycle(next)
	if cycle == nil {
		return g.starvation(stuck, next)
	}
	var steps []string
	for _, rank := range cycle[:min(len(cycle), maxSteps)] {
		w := next[rank].gate.wait
		what := label(w)
		if w.Op == "send" {
			what = "send, " + what
		}
		steps = append(steps, fmt.Sprintf("%d waits for %d (%s)", rank, next[rank].rank, what))
	}
	if len(cycle) > maxSteps {
		steps = append(steps, fmt.Sprintf("and so on round %d ranks", len(cycle)))
	}
	verdict := "deadlock: " + strings.Join(steps, ", ")
	if n := g.behind(cycle).ranks; n > 0 {
		verdict += fmt.Sprintf("; %d more %s behind them", n, agree(n, "rank waits", "ranks wait"))
	}
	return verdict, ranges.Of(cycle...)
}

// stuck plays the job forward as hopefully as it can: every rank that is not
// blocked does all that is asked of it, and a rank is released as soon as one of
// its gates opens. It marks the ranks that are blocked even so.
func (g *graph) stuck() []bool {
	stuck := make([]bool, len(g.ranks))
	var free []int
	for rank, n := range g.ranks {
		if stuck[rank] = n.blocked; !n.blocked {
			free = append(free, rank)
		}
	}
	open := func(t *gate) {
		for _, rank := range t.waiters {
			if stuck[rank] {
				stuck[rank] = false
				free = append(free, rank)
			}
		}
	}
	lacks := map[*gate]int{}
	var wildcards []*gate
	for _, t := range g.gates {
		switch {
		case t.wildcard():
			wildcards = append(wildcards, t)
		case t.onProxy() || len(t.needs) == 0:
			open(t)
		default:
			lacks[t] = len(t.needs)
		}
	}
	for ; len(free) > 0; free = free[1:] {
		n := g.ranks[free[0]]
		for _, t := range n.holds {
			if lacks[t]--; lacks[t] == 0 {
				open(t)
			}
		}
		if n.status.State != messages.RankClosed {
			for _, t := range wildcards {
				open(t)
			}
			wildcards = nil
		}
	}
	return stuck
}

// An edge leads through a gate to a rank. The zero value leads nowhere.
type edge struct {
	gate *gate
	rank int
}

// successors picks, for each stuck rank, one stuck rank that it waits for. Only
// a rank with nothing but wildcard receives has none.
func (g *graph) successors(stuck []bool) []edge {
	next := make([]edge, len(g.ranks))
	for _, t := range g.gates {
		i := slices.IndexFunc(t.needs, func(rank int) bool { return stuck[rank] })
		for _, rank := range t.waiters {
			if i >= 0 && stuck[rank] && next[rank].gate == nil {
				next[rank] = edge{t, t.needs[i]}
			}
		}
	}
	return next
}

// findCycle returns a cycle in order, from its lowest rank.
func findCycle(next []edge) []int {
	walkOf := make([]int, len(next))
	for start := range next {
		var path []int
		rank := start
		for ; walkOf[rank] == 0 && next[rank].gate != nil; rank = next[rank].rank {
			walkOf[rank] = start + 1
			path = append(path, rank)
		}
		if walkOf[rank] == start+1 {
			cycle := path[slices.Index(path, rank):]
			lowest := slices.Index(cycle, slices.Min(cycle))
			return slices.Concat(cycle[lowest:], cycle[:lowest])
		}
	}
	return nil
}

// starvation is the deadlock without a cycle: all chains end in wildcard
// receives, and nobody is left to send.
func (g *graph) starvation(stuck []bool, next []edge) (string, ranges.Set) {
	var ends []int
	for rank := range g.ranks {
		if stuck[rank] && next[rank].gate == nil {
			ends = append(ends, rank)
		}
	}
	set := ranges.Of(ends...)
	return fmt.Sprintf("deadlock: %s %s for any rank (%s), and no rank is free to send",
		set.Named(), agree(len(ends), "waits", "wait"), label(g.ranks[ends[0]].at[0].wait)), set
}
