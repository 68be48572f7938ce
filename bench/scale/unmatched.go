package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/bench/internal/markdown"
	"github.com/muster/muster/internal/bench"
)

// unmatchedMessages has a rank send to itself, so that no socket hides the cost
// of matching. Each unmatched message has a tag of its own.
func (o options) unmatchedMessages(ctx context.Context) (err error) {
	g, err := muster.Join(ctx, muster.Config{Size: 1, HostRoot: true, MaxUnmatched: math.MaxInt})
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, g.Close()) }()
	before, err := timeMatching(ctx, g)
	if err != nil {
		return err
	}
	for i := range o.messages {
		if err := g.Send(ctx, 0, 1+i, nil); err != nil {
			return err
		}
	}
	after, err := timeMatching(ctx, g)
	if err != nil {
		return err
	}
	start := time.Now()
	for i := range o.messages {
		if m, err := g.Recv(ctx, muster.AnyRank, muster.AnyTag); err != nil || m.Tag != 1+i {
			return cmp.Or(err, fmt.Errorf("message %d has tag %d", i, m.Tag))
		}
	}
	draining := time.Since(start) / time.Duration(o.messages)

	markdown.Table("Matching", "", "none unmatched", count(o.messages)+" unmatched", "ratio")
	for i, name := range []string{"send to self and receive by rank and tag", "the same from any rank"} {
		markdown.Row(name, markdown.Duration(before[i]), markdown.Duration(after[i]), fmt.Sprintf("%.2f", after[i].Seconds()/before[i].Seconds()))
	}
	markdown.Row("receive the earliest, with both wildcards", "", markdown.Duration(draining), "")
	return nil
}

// timeMatching times receives from rank 0, and from any rank.
func timeMatching(ctx context.Context, g *muster.Group) (times [2]time.Duration, err error) {
	for i, from := range []int{0, muster.AnyRank} {
		timing, err := bench.Measure(bench.Alone{}, bench.WithoutData(func() error {
			if err := g.Send(ctx, 0, 0, nil); err != nil {
				return err
			}
			_, err := g.Recv(ctx, from, 0)
			return err
		}), time.Second)
		if err != nil {
			return times, err
		}
		times[i] = time.Duration(timing.Median * float64(time.Microsecond))
	}
	return times, nil
}
