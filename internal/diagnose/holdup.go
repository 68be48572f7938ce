package diagnose

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/messages"
)

// A lead is where chains of waits end: ranks that could open some gates, and
// wait for nobody in particular themselves.
type lead struct {
	holders []int
	gates   []*gate
}

// holdup returns the lead that keeps the most ranks waiting, if there is one.
func (g *graph) holdup() (string, ranges.Set) {
	var best *lead
	most, s := -1, g.newSearch()
	for _, l := range g.leads() {
		if n := s.from(l.gates...).ranks; n > most {
			best, most = l, n
		}
	}
	if best == nil {
		return "", nil
	}
	holders := ranges.Of(best.holders...)
	return sentence(g.omission(best, holders), g.newSearch().from(best.gates...).String()), holders
}

// leads puts collectives first, since a receive may well be a listener that is
// meant to wait, and then the oldest.
func (g *graph) leads() []*lead {
	type demand struct {
		op, label string
		holder    int
	}
	var leads []*lead
	alike := map[demand]*lead{}
	for _, t := range g.gates {
		holders := slices.DeleteFunc(slices.Clone(t.needs), func(rank int) bool {
			return !t.onProxy() && g.ranks[rank].passesBlame()
		})
		if len(holders) == 0 {
			continue
		}
		key := demand{t.wait.Op, label(t.wait), holders[0]}
		if alike[key] == nil {
			alike[key] = &lead{holders: holders}
			leads = append(leads, alike[key])
		}
		alike[key].gates = append(alike[key].gates, t)
	}
	slices.SortStableFunc(leads, func(a, b *lead) int {
		x, y := a.gates[0], b.gates[0]
		return cmp.Or(cmp.Compare(min(y.wait.Seq, 1), min(x.wait.Seq, 1)), cmp.Compare(y.age, x.age))
	})
	return leads
}

func (n node) passesBlame() bool {
	return n.blocked && slices.ContainsFunc(n.at, func(t *gate) bool { return len(t.needs) > 0 })
}

// omission says what the holders have failed to do.
func (g *graph) omission(l *lead, holders ranges.Set) string {
	var ranks []int
	for _, t := range l.gates {
		ranks = append(ranks, t.waiters...)
	}
	w, waiters := l.gates[0].wait, ranges.Of(ranks...).Named()
	who := holders.Named() + " " + agree(holders.Len(), "has", "have")
	if !slices.ContainsFunc(l.holders, func(rank int) bool { return g.ranks[rank].status.State != messages.RankClosed }) {
		who += " closed and " + agree(holders.Len(), "has", "have")
	}
	switch w.Op {
	case "recv":
		return fmt.Sprintf("%s not sent to %s (%s)", who, waiters, label(w))
	case "send":
		return fmt.Sprintf("%s not received from %s (%s)", who, waiters, label(w))
	case "call":
		return fmt.Sprintf("%s not answered a call from %s", who, waiters)
	}
	return fmt.Sprintf("%s not entered %s", who, label(w))
}

// blameless describes a job that no rank can be shown to hold up.
func (g *graph) blameless() string {
	if len(g.gates) == 0 {
		return fmt.Sprintf("nothing is stuck: no rank has waited as long as %v", longWait)
	}
	oldest := slices.MaxFunc(g.gates, func(a, b *gate) int { return cmp.Compare(a.age, b.age) })
	return fmt.Sprintf("no rank is at fault so far; the longest wait is %s, by %s in %s",
		Age(oldest.age), ranges.Of(oldest.waiters...).Named(), Describe(oldest.wait))
}
