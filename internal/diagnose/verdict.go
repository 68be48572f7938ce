// Package diagnose reads a snapshot of a job and says what holds it up.
//
// A snapshot shows the calls that ranks are blocked in, not what their other
// goroutines do. A rank is therefore taken to be blocked when it has calls
// outstanding and none of them is recent.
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

// Verdict says in one line what holds the job up, and which ranks are
// responsible, ascending. Loads is nil, or has one for each seat. Its work is linear
// in the size of the report.
func Verdict(r *messages.Report, loads []Load, now time.Time) (verdict string, blamed []int) {
	verdict, culprits := judge(r, loads, now)
	return fault.Text(verdict), culprits.Ranks()
}

func judge(r *messages.Report, loads []Load, now time.Time) (string, ranges.Set) {
	switch {
	case r.State == messages.JobEnded:
		return because("the job has ended", r.Cause), inState(r, messages.RankLost)
	case len(r.Ranks) == 0:
		return "no rank has checked in yet", nil
	case r.State == messages.JobForming:
		return forming(r, now)
	case r.State == messages.JobPoisoned:
		_, down := explain(r, messages.RankLost, messages.RankSilent)
		return because(fmt.Sprintf("epoch %d is poisoned", r.Epoch), r.Cause), down
	}
	g := newGraph(r, now)
	if reasons, down := explain(r, messages.RankLost, messages.RankSilent, messages.RankMissing); down != nil {
		return sentence(reasons, g.behind(down.Ranks()).String()), down
	}
	if verdict, cycle := g.deadlock(); cycle != nil {
		return verdict, cycle
	}
	if verdict, holders := g.holdup(); holders != nil {
		// One long wait is no slowness, but the latest of many is.
		if _, before := slow(r, g.beforeLongWaits(loads)); slices.Equal(before, holders) {
			slowness, _ := slow(r, loads)
			verdict = sentence(verdict, slowness)
		}
		return verdict, holders
	}
	verdict, culprits := slow(r, loads)
	if culprits == nil {
		verdict = g.blameless()
	}
	if r.Resize != "" {
		verdict = sentence(verdict, "waiting for AllowResize: "+r.Resize)
	}
	return verdict, culprits
}

func forming(r *messages.Report, now time.Time) (string, ranges.Set) {
	reasons, absent := explain(r, messages.RankMissing, messages.RankLost, messages.RankSilent,
		messages.RankClosed, messages.RankPoisoned, messages.RankRunning, messages.RankWaiting)
	var present int
	var longest time.Duration
	for _, rank := range r.Ranks {
		if rank.State == messages.RankJoining {
			present++
			if len(rank.Waits) > 0 {
				longest = max(longest, now.Sub(rank.Waits[0].Since))
			}
		}
	}
	if r.WaitsFor != "" {
		return sentence(reasons, fmt.Sprintf("epoch %d waits for %s", r.Epoch+1, r.WaitsFor)), absent
	}
	progress := fmt.Sprintf("%d of %d ranks %s", present, len(r.Ranks), agree(present, "has", "have"))
	if longest >= longWait {
		return sentence(reasons, fmt.Sprintf("%s waited %s for epoch %d", progress, Age(longest), r.Epoch+1)), absent
	}
	return sentence(reasons, fmt.Sprintf("%s checked in for epoch %d", progress, r.Epoch+1)), absent
}

// predicates say, for one rank and for several, why a state holds a job up.
var predicates = map[messages.RankState][2]string{
	messages.RankMissing:  {"is missing", "are missing"},
	messages.RankLost:     {"is lost", "are lost"},
	messages.RankSilent:   {"does not answer", "do not answer"},
	messages.RankClosed:   {"has closed", "have closed"},
	messages.RankPoisoned: {"has not rejoined", "have not rejoined"},
	messages.RankRunning:  {"is still in the last epoch", "are still in the last epoch"},
	messages.RankWaiting:  {"still waits in the last epoch", "still wait in the last epoch"},
}

// explain describes the ranks that are in any of the states.
func explain(r *messages.Report, states ...messages.RankState) (string, ranges.Set) {
	var clauses []string
	var all ranges.Set
	for _, state := range states {
		set := inState(r, state)
		if set == nil {
			continue
		}
		all = all.Union(set)
		words := predicates[state]
		clauses = append(clauses, subject(r, set)+" "+agree(set.Len(), words[0], words[1])+firstNote(r, set))
	}
	return sentence(clauses...), all
}

// subject adds the host and pid where they fit: for a single rank.
func subject(r *messages.Report, set ranges.Set) string {
	if rank := set.First(1)[0]; set.Len() == 1 && r.Ranks[rank].PID != 0 {
		return fault.Who(messages.Member{Rank: rank, Host: r.Ranks[rank].Host, PID: r.Ranks[rank].PID})
	}
	return set.Named()
}

func firstNote(r *messages.Report, set ranges.Set) string {
	for _, rank := range set.Ranks() {
		switch note := r.Ranks[rank].Note; {
		case note == "":
		case set.Len() == 1:
			return ": " + note
		default:
			return fmt.Sprintf(" (%d: %s)", rank, note)
		}
	}
	return ""
}

func inState(r *messages.Report, state messages.RankState) ranges.Set {
	var ranks []int
	for rank := range r.Ranks {
		if r.Ranks[rank].State == state {
			ranks = append(ranks, rank)
		}
	}
	return ranges.Of(ranks...)
}

func because(text, cause string) string {
	if cause == "" {
		return text
	}
	return text + ": " + strings.TrimPrefix(cause, "muster: ")
}
