package diagnose

import (
	"slices"
	"time"

	"github.com/muster/muster/messages"
)

// longWait is the age from which a wait counts. Ranks answer at slightly
// different moments, so the younger waits of a healthy job can form any shape,
// cycles included.
const longWait = time.Second

// A graph says who waits for whom. Ranks wait at gates, and gates wait for
// ranks. All the ranks in one collective share a gate, which keeps N ranks that
// wait for M others at N+M edges.
type graph struct {
	ranks []node
	gates []*gate
}

type node struct {
	status *messages.RankStatus
	// blocked is true if the rank has waits, and all are long.
	blocked bool
	at      []*gate // where it waits
	holds   []*gate // what waits for it
}

type gate struct {
	wait    messages.Wait // of the first waiter
	age     time.Duration // of the oldest
	waiters []int
	// needs are the ranks that must all act to open the gate. A wildcard receive
	// has none, and nor has a transfer that is under way.
	needs []int
}

func (t *gate) wildcard() bool { return t.wait.Op == "recv" && len(t.wait.For) == 0 }

// onProxy is true of a call, which needs nothing of the target's own code.
func (t *gate) onProxy() bool { return t.wait.Op == "call" }

type collective struct {
	group string
	seq   uint64
}

func newGraph(r *messages.Report, now time.Time) *graph {
	g := &graph{ranks: make([]node, len(r.Ranks))}
	collectives := map[collective]*gate{}
	claims := map[*gate][][]int{}
	for rank := range r.Ranks {
		n := &g.ranks[rank]
		n.status = &r.Ranks[rank]
		for _, w := range n.status.Waits {
			age := now.Sub(w.Since)
			if age < longWait {
				continue
			}
			key := collective{w.Group, w.Seq}
			t := collectives[key]
			if t == nil {
				t = &gate{wait: w}
				g.gates = append(g.gates, t)
				if w.Seq != 0 {
					collectives[key] = t
				}
			}
			t.age = max(t.age, age)
			t.waiters = append(t.waiters, rank)
			n.at = append(n.at, t)
			claims[t] = append(claims[t], w.For)
		}
		n.blocked = len(n.at) > 0 && len(n.at) == len(n.status.Waits)
	}
	if t := g.firstWorldCollective(); t != nil {
		claims[t] = append(claims[t], g.notYetAt(t.wait.Seq))
	}
	considered := make([]*gate, len(g.ranks))
	for _, t := range g.gates {
		for _, claim := range claims[t] {
			for _, rank := range claim {
				if rank >= 0 && rank < len(g.ranks) && considered[rank] != t {
					considered[rank] = t
					g.link(t, rank)
				}
			}
		}
	}
	return g
}

func (g *graph) firstWorldCollective() (first *gate) {
	for _, t := range g.gates {
		if t.wait.Group == "" && t.wait.Seq != 0 && (first == nil || t.wait.Seq < first.wait.Seq) {
			first = t
		}
	}
	return first
}

// notYetAt finds every rank that a world collective lacks, where a wait lists
// only a few. A closed rank's count is not known.
func (g *graph) notYetAt(seq uint64) (ranks []int) {
	for rank, n := range g.ranks {
		if n.status.Collectives < seq && n.status.State != messages.RankClosed {
			ranks = append(ranks, rank)
		}
	}
	return ranks
}

// link makes the gate need the rank, unless that has already done its part.
func (g *graph) link(t *gate, rank int) {
	n := &g.ranks[rank]
	entered := t.wait.Seq != 0 && t.wait.Group == "" && n.status.Collectives >= t.wait.Seq
	if entered || slices.ContainsFunc(n.status.Waits, t.metBy) {
		return
	}
	t.needs = append(t.needs, rank)
	n.holds = append(n.holds, t)
}

// metBy reports whether a needed rank's wait is the other half of the gate's:
// the same collective, or the far end of one long transfer.
func (t *gate) metBy(other messages.Wait) bool {
	mine := t.wait
	if other.Group != mine.Group || other.Seq != mine.Seq {
		return false
	}
	if mine.Seq != 0 {
		return true
	}
	opposite := mine.Op == "send" && other.Op == "recv" || mine.Op == "recv" && other.Op == "send"
	sameTag := mine.Tag == other.Tag || mine.Tag == messages.AnyTag || other.Tag == messages.AnyTag
	return opposite && sameTag && (len(other.For) == 0 || slices.Contains(other.For, t.waiters[0]))
}

// A search walks against the edges, and visits each gate and rank only once
// over all its calls.
type search struct {
	*graph
	seenGate map[*gate]bool
	seenRank []bool
}

func (g *graph) newSearch() search {
	return search{g, map[*gate]bool{}, make([]bool, len(g.ranks))}
}

// from counts the ranks at the gates, those that wait for them, and so on.
func (s search) from(gates ...*gate) (c crowd) {
	for queue := slices.Clone(gates); len(queue) > 0; queue = queue[1:] {
		t := queue[0]
		if s.seenGate[t] {
			continue
		}
		s.seenGate[t] = true
		c.longest = max(c.longest, t.age)
		for _, rank := range t.waiters {
			if s.seenRank[rank] {
				continue
			}
			s.seenRank[rank] = true
			c.ranks++
			for _, next := range s.ranks[rank].holds {
				if s.ranks[rank].blocked && !next.onProxy() {
					queue = append(queue, next)
				}
			}
		}
	}
	return c
}

// behind counts the other ranks that wait for these, directly or not.
func (g *graph) behind(ranks []int) crowd {
	s := g.newSearch()
	var gates []*gate
	for _, rank := range ranks {
		s.seenRank[rank] = true
		gates = append(gates, g.ranks[rank].holds...)
	}
	return s.from(gates...)
}
