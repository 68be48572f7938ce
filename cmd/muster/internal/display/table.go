package display

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/muster/muster/internal/diagnose"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/messages"
)

// A row stands for ranks that are alike in all but their host, pid and the age
// of their wait.
type row struct {
	likeness
	members []*messages.RankStatus
}

type likeness struct {
	state messages.RankState
	doing string
	alarm int
}

// fold returns rows in the order of their first ranks.
func fold(r *messages.Report, blamed map[int]bool, each bool) (rows []row) {
	index := map[likeness]int{}
	for rank := range r.Ranks {
		status := &r.Ranks[rank]
		like := likeness{status.State, doing(status), alarm(status.State, blamed[rank])}
		i, found := index[like]
		if !found || each {
			i, rows = len(rows), append(rows, row{likeness: like})
			index[like] = i
		}
		rows[i].members = append(rows[i].members, status)
	}
	return rows
}

func doing(status *messages.RankStatus) string {
	var parts []string
	for _, w := range status.Waits {
		parts = append(parts, diagnose.Describe(w))
	}
	if status.Leaving {
		parts = append(parts, "(waits to leave)")
	}
	if status.Note != "" {
		parts = append(parts, "("+status.Note+")")
	}
	return strings.Join(parts, "; ")
}

// shorten keeps the most alarming and the largest rows, and merges the rest.
func shorten(rows []row, most int) []row {
	if len(rows) <= most {
		return rows
	}
	slices.SortStableFunc(rows, func(a, b row) int {
		return cmp.Or(cmp.Compare(b.alarm, a.alarm), cmp.Compare(len(b.members), len(a.members)))
	})
	rest := row{likeness: likeness{state: rows[most-1].state, doing: fmt.Sprintf("%d more rows: see --each", len(rows)-most+1)}}
	for _, r := range rows[most-1:] {
		rest.members = append(rest.members, r.members...)
		if r.state != rest.state {
			rest.state = "various"
		}
	}
	return append(rows[:most-1], rest)
}

// table cuts its lines to the width, unless that is zero.
func table(rows []row, now time.Time, width int) []string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "RANKS\tSTATE\tHOST\tPID\tFOR\tWAITING IN")
	for _, r := range rows {
		cells := r.cells(now)
		for i := range cells {
			cells[i] = fault.Text(cmp.Or(cells[i], "-"))
		}
		cells[0], cells[2] = cut(cells[0], width/5), cut(cells[2], width/4)
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	_ = w.Flush() // a Builder cannot fail
	var lines []string
	for line := range strings.Lines(text.String()) {
		lines = append(lines, cut(strings.TrimSpace(line), width))
	}
	return lines
}

func (r row) cells(now time.Time) []string {
	var ranks []int
	var hosts, pids []string
	var longest time.Duration
	for _, m := range r.members {
		ranks = append(ranks, m.Rank)
		if m.PID != 0 {
			hosts, pids = append(hosts, m.Host), append(pids, strconv.Itoa(m.PID))
		}
		if len(m.Waits) > 0 {
			longest = max(longest, now.Sub(m.Waits[0].Since), 1)
		}
	}
	age := ""
	if longest > 0 {
		age = diagnose.Age(longest)
	}
	return []string{ranges.Of(ranks...).String(), string(r.state), firstOf(hosts), firstOf(pids), age, r.doing}
}

// firstOf returns text such as "node-a +3": the first value, and how many others
// there are.
func firstOf(values []string) string {
	switch distinct := len(slices.Compact(slices.Sorted(slices.Values(values)))); distinct {
	case 0:
		return ""
	case 1:
		return values[0]
	default:
		return fmt.Sprintf("%s +%d", values[0], distinct-1)
	}
}

func cut(s string, width int) string {
	if runes := []rune(s); width > 0 && len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return s
}
