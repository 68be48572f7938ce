package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"time"
)

// A note is one line of the account. Ranks send theirs to the launcher on stdout.
type note struct {
	At     time.Time
	Text   string
	Step   bool // it ends a step of the recovery, or is the kill that begins the first
	Result *result
}

func noted(format string, args ...any) note {
	return note{At: time.Now(), Text: fmt.Sprintf(format, args...)}
}

func step(format string, args ...any) note {
	n := noted(format, args...)
	n.Step = true
	return n
}

func (n note) send() {
	if err := json.NewEncoder(os.Stdout).Encode(n); err != nil {
		log.Fatalf("demo: cannot reach the launcher: %v", err)
	}
}

type account []note

// read adds the notes in r, in order of time. All ranks share this host's clock.
func (a *account) read(r io.Reader) error {
	for stream := json.NewDecoder(r); stream.More(); {
		var n note
		if err := stream.Decode(&n); err != nil {
			return fmt.Errorf("reading the ranks' notes: %w", err)
		}
		*a = append(*a, n)
	}
	slices.SortStableFunc(*a, func(x, y note) int { return x.At.Compare(y.At) })
	return nil
}

func (a account) result() (last result) {
	for _, n := range a {
		if n.Result != nil {
			last = *n.Result
		}
	}
	return last
}

func (a account) print(out io.Writer) {
	const row = "%9s %9s  %s\n"
	fmt.Fprintf(out, row, "at", "step took", "what happened")
	var steps []time.Time
	for _, n := range a {
		var took string
		if n.Step {
			if len(steps) > 0 {
				took = millis(steps[len(steps)-1], n.At)
			}
			steps = append(steps, n.At)
		}
		fmt.Fprintf(out, row, millis(a[0].At, n.At), took, n.Text)
	}
	fmt.Fprintln(out)
	if len(steps) > 1 {
		fmt.Fprintf(out, "The recovery took %s.\n", millis(steps[0], steps[len(steps)-1]))
	}
}

func millis(from, to time.Time) string { return fmt.Sprintf("%.1f ms", to.Sub(from).Seconds()*1000) }
