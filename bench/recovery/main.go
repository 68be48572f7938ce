// Recovery measures what the loss of a rank costs, and what idle spares do, with a process
// for each rank on loopback, and prints Markdown. Run it with `make bench-recovery`.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/muster/muster/bench/internal/markdown"
)

type options struct {
	small, large, spares, rounds int
	warmUp                       time.Duration
	self                         string
}

func main() {
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatalf("recovery: %v", err)
	}
}

func run() (err error) {
	if encoded := os.Getenv(rankVariable); encoded != "" {
		var t task
		if err := json.Unmarshal([]byte(encoded), &t); err != nil {
			return err
		}
		return t.run(context.Background())
	}
	var o options
	flag.IntVar(&o.small, "n", 8, "ranks")
	flag.IntVar(&o.large, "large", 32, "ranks in the second comparison of shrinking")
	flag.IntVar(&o.spares, "spares", 100, "idle spares")
	flag.IntVar(&o.rounds, "rounds", 7, "rounds, of which the median counts")
	flag.DurationVar(&o.warmUp, "time", 500*time.Millisecond, "how long the ranks reduce before a kill, and for a step's time")
	if flag.Parse(); flag.NArg() > 0 || min(o.small, o.large) < 3 || min(o.spares, o.rounds) < 1 || o.warmUp <= 0 {
		return errors.New("want only flags, all positive, with -n and -large at least 3")
	}
	if o.self, err = os.Executable(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return o.measure(ctx)
}

// comparison is one row: a job, and the one that it is held against.
type comparison struct {
	name, against string
	ranks         int
	ours, theirs  job
	target        float64
}

func (o options) measure(ctx context.Context) error {
	const ulfm = "Open MPI 5's ULFM"
	markdown.Table("Losing a rank: from SIGKILL until all have reduced again", "case", "N", "time", "against", "its time", "ratio", "target")
	for _, c := range []comparison{
		{"shrinking", ulfm, o.small, o.shrinking(o.small), o.ulfm(o.small), 0.5},
		{"shrinking", ulfm, o.large, o.shrinking(o.large), o.ulfm(o.large), 1},
		{"a spare", "a cold replacement", o.small, o.replacing(o.small, 1), o.replacing(o.small, 0), 0.5},
	} {
		if err := c.print(ctx, o.rounds); err != nil {
			return err
		}
	}
	markdown.Table("Idle spares: an all-reduce and AllowResize", "case", "N", "time", "against", "its time", "ratio", "target")
	const noise = 1.1
	return comparison{fmt.Sprint(o.spares, " spares"), "none", o.small, o.stepping(o.small, o.spares), o.stepping(o.small, 0), noise}.print(ctx, o.rounds)
}

// print runs the two jobs in turns. The ratio is the median of the rounds, and then their range.
func (c comparison) print(ctx context.Context, rounds int) error {
	var ours, theirs []time.Duration
	var ratios []float64
	for round := range rounds {
		took, err := c.ours.sample(ctx)
		if ours = append(ours, took); err == nil && c.theirs != nil {
			took, err = c.theirs.sample(ctx)
			theirs, ratios = append(theirs, took), append(ratios, float64(ours[round])/float64(took))
		}
		if err != nil {
			return fmt.Errorf("%s with %d ranks: %w", c.name, c.ranks, err)
		}
	}
	row := []string{c.name, strconv.Itoa(c.ranks), markdown.Duration(median(ours)), c.against}
	if c.theirs == nil {
		markdown.Row(append(row, "not installed: run `make prterun`", "", "")...)
		return nil
	}
	ratio := fmt.Sprintf("%.2f (%.2f to %.2f)", median(ratios), slices.Min(ratios), slices.Max(ratios))
	markdown.Row(append(row, markdown.Duration(median(theirs)), ratio, markdown.Target(markdown.Number(c.target), median(ratios) <= c.target))...)
	return nil
}

func median[T time.Duration | float64](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}
