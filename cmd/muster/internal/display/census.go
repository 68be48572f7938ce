package display

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/muster/muster/cmd/muster/internal/jobs"
	"github.com/muster/muster/internal/diagnose"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

// maxNamed bounds the processes that one line names, unless each is asked for.
const maxNamed = 4

// bystanders returns a line each for the spares, for who waits to join or leave, and for
// the launchers in each state.
func bystanders(r *messages.Report, c jobs.Census, o Options) (lines []string) {
	add := func(label string, names []string) {
		count := len(names)
		if count > maxNamed && !o.Each {
			names = append(names[:maxNamed], "…")
		}
		if count > 0 {
			lines = append(lines, cut(fault.Text(fmt.Sprintf("%s: %d (%s)", label, count, strings.Join(names, ", "))), o.Width))
		}
	}
	for _, state := range []string{jobs.Working, jobs.Leaving, jobs.Away, jobs.Waiting} {
		var names []string
		for _, l := range c.Launchers {
			if l.State == state {
				names = append(names, fmt.Sprintf("%s pid %d", l.Host, l.PID))
			}
		}
		add("launchers "+state, names)
	}
	var spares []string
	for _, s := range r.Spares {
		spares = append(spares, fmt.Sprintf("%s pid %d", s.Host, s.PID))
	}
	if add("spares", spares); r.Resize != "" {
		lines = append(lines, cut("waiting for AllowResize: "+fault.Text(r.Resize), o.Width))
	}
	return lines
}

func processTable(processes []jobs.Process, now time.Time, o Options) []string {
	shown := processes
	if room := max(o.Height-8, 4); o.Height > 0 && !o.Each && len(shown) > room {
		shown = shown[:room]
	}
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "RANK\tHOST\tPID\tATTEMPT\tFOR")
	for _, p := range shown {
		rank := strconv.Itoa(p.Rank)
		if p.Rank == messages.AnyRank {
			rank = "-"
		}
		fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%s\n", rank, fault.Text(p.Host), p.PID, p.Attempt, diagnose.Age(max(now.Sub(p.Started), 0)))
	}
	_ = w.Flush() // a Builder cannot fail
	if rest := len(processes) - len(shown); rest > 0 {
		fmt.Fprintf(&text, "%d more: see --each\n", rest)
	}
	return strings.Split(strings.TrimSpace(text.String()), "\n")
}
