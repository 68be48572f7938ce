// Package display lays out a job's report for a person.
package display

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/cmd/muster/internal/jobs"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

// Options say how to lay a report out.
type Options struct {
	// Width and Height are those of the terminal, which gets a grid and only as
	// many rows as fit. They are zero for a file or a pipe, which gets every row.
	Width, Height int
	// Each gives every rank a row of its own, however many that makes.
	Each bool
}

// Job returns a summary, a grid, a table and, last, the verdict. Until a rank has
// checked in, the table is that of the launchers' processes.
func Job(r *messages.Report, c jobs.Census, now time.Time, o Options) string {
	lines := slices.Concat([]string{summary(r)}, bystanders(r, c, o), []string{""})
	if len(r.Ranks) == 0 && len(c.Processes) > 0 {
		lines[0] = fmt.Sprintf("no group; processes running: %d", len(c.Processes))
		lines = append(append(lines, processTable(c.Processes, now, o)...), "")
	}
	verdict := "verdict: " + fault.Text(r.Verdict)
	blamed := map[int]bool{}
	for _, rank := range r.Blamed {
		blamed[rank] = true
	}
	rows := fold(r, blamed, o.Each)
	if o.Width > 0 && o.Height > 0 && len(r.Ranks) > 0 {
		// The rest is the summary, a legend, a header, three gaps and the prompt.
		room := max(o.Height-5-len(lines)-(len(verdict)/o.Width+1)-len(lines[0])/o.Width, 4)
		cells := grid(r, blamed, o.Width, room-min(len(rows), room/2))
		lines = append(append(lines, cells...), "")
		if !o.Each {
			rows = shorten(rows, room-(len(cells)-1))
		}
	}
	if len(rows) > 0 {
		lines = append(append(lines, table(rows, now, o.Width)...), "")
	}
	if len(r.Blamed) > 0 {
		verdict = blame.colour.Sprint(verdict)
	}
	return strings.Join(append(lines, verdict), "\n") + "\n"
}

func summary(r *messages.Report) string {
	counts := map[messages.RankState]int{}
	for _, rank := range r.Ranks {
		counts[rank.State]++
	}
	text := fmt.Sprintf("%s, epoch %d, size %d", fault.Text(string(r.State)), r.Epoch, r.Size)
	if r.MinSize > 0 {
		text = fmt.Sprintf("%s, epoch %d, size %d to %d", fault.Text(string(r.State)), r.Epoch, r.MinSize, r.Size)
	}
	separator := ": "
	for _, look := range looks {
		if n := counts[look.state]; n > 0 {
			text += fmt.Sprintf("%s%d %s", separator, n, look.state)
			separator = ", "
		}
	}
	return text
}
