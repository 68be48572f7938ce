package api_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/rank"
	"github.com/muster/muster/internal/inspect"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/mustertest"
)

// counts returns the calls and bytes of each operation.
func counts(stats map[string]muster.OpStats) map[string][2]uint64 {
	all := map[string][2]uint64{}
	for op, s := range stats {
		all[op] = [2]uint64{s.Calls, s.Bytes}
	}
	return all
}

func TestStatsCountCallsAndBytes(t *testing.T) {
	double := func(_ context.Context, _ int, request []byte) ([]byte, error) {
		return append(request, request...), nil
	}
	overEachLink(t, 2, func(t *testing.T, j *job) {
		ctx, groups := j.ctx, j.form()
		equal(t, "the stats before any call", len(groups[0].Stats()), 0)
		each(t, groups, func(g *muster.Group) error {
			peer := 1 - g.Rank()
			return errors.Join(
				g.Barrier(ctx),
				muster.AllReduce(ctx, g, make([]float64, 3), muster.Sum),
				muster.AllReduce(ctx, g, make([]byte, mib), muster.Max),
				errorOf(g.Broadcast(ctx, 0, make([]byte, 10+100*g.Rank()))),
				g.BroadcastInto(ctx, 1, make([]byte, 7)),
				errorOf(muster.AllGather(ctx, g, make([]int32, 1+g.Rank()))),
				errorOf(muster.Gather(ctx, g, 1, make([]byte, 5))),
				g.Send(ctx, peer, 0, make([]byte, 20+g.Rank())),
				errorOf(g.RecvInto(ctx, peer, 0, make([]byte, 99))),
				errorOf(g.Call(ctx, peer, "double", make([]byte, 4))),
			)
		})
		fails(t, groups[0].Send(ctx, 9, 0, make([]byte, 1000)))
		splits := split(ctx, t, groups, oneColor)
		each(t, splits, func(g *muster.Group) error { return g.Barrier(ctx) })
		next := values(rejoin(ctx, t, groups...))
		each(t, next, func(g *muster.Group) error { return errors.Join(g.Barrier(ctx), g.Close()) })

		want := map[string][2]uint64{
			"barrier": {3, 0}, "all-reduce": {2, 24 + mib}, "broadcast": {2, 17}, "all-gather": {1, 12},
			"gather": {1, 5}, "send": {2, 20}, "recv": {1, 21}, "call": {1, 8}, "split": {1, 0},
		}
		for _, g := range []*muster.Group{groups[0], splits[0], next[0]} {
			equal(t, "the stats of rank 0", counts(g.Stats()), want)
		}
		want["gather"], want["send"], want["recv"] = [2]uint64{1, 10}, [2]uint64{1, 21}, [2]uint64{1, 20}
		equal(t, "the stats of rank 1", counts(next[1].Stats()), want)
	}, serving(map[string]muster.Handler{"double": double}))
}

func TestStatsTimeOnlyTheWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stats [2]map[string]muster.OpStats
		must(t, mustertest.Start(t, mustertest.Config{Size: 2, Main: func(ctx context.Context, cfg muster.Config) error {
			return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
				defer func() { stats[g.Rank()] = g.Stats() }()
				if g.Rank() == 1 {
					time.Sleep(3 * time.Second)
					err := g.Barrier(ctx)
					time.Sleep(5 * time.Second)
					return errors.Join(err, g.Send(ctx, 0, 0, nil), muster.AllReduce(ctx, g, []int{1}, muster.Sum))
				}
				err := g.Barrier(ctx)
				early, late := g.StartRecvInto(ctx, 1, 0, nil), muster.StartAllReduce(ctx, g, []int{1}, muster.Sum)
				time.Sleep(4 * time.Second)
				err = errors.Join(err, errorOf(early.Wait()))
				return errors.Join(err, errorOf(late.Wait()))
			})
		}}).Wait())
		for op, want := range map[string]time.Duration{"barrier": 3 * time.Second, "recv": time.Second, "all-reduce": 0} {
			equal(t, "rank 0's time in "+op, stats[0][op].Time.Round(100*time.Millisecond), want)
			equal(t, "rank 1's time in "+op, stats[1][op].Time.Round(100*time.Millisecond), 0)
		}
	})
}

func TestActorAnswersStats(t *testing.T) {
	g := newGang(t, newSystem()).form(rank.Config{Size: 2})
	g.barrier()
	for _, reply := range g.all(func(int) any { return messages.Stats{ID: 1} }) {
		equal(t, "the stats", counts(reply.Stats), map[string][2]uint64{"barrier": {1, 0}})
	}
}

func TestWaitingReceiveMentionsUnmatchedTags(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3)
	groups := j.form()
	must(t, groups[2].Send(j.ctx, 0, 5, nil))
	for _, tag := range []int{0, 0, 9} {
		must(t, groups[1].Send(j.ctx, 0, tag, nil))
	}
	must(t, recvError(j.ctx, groups[0], 1, 9)) // so the others have arrived
	ctx, cancel := context.WithCancel(j.ctx)
	waiting := do(t, func() error { return recvError(ctx, groups[0], 1, 7) })
	report := j.await("a verdict", func(r *muster.Report) bool { return r.Blamed != nil })
	equal(t, "the unmatched tags", report.Ranks[0].Waits[0].UnmatchedTags, []int{0})
	contains(t, report.Verdict, "rank 1 has not sent to rank 0 (tag 7, but a message with tag 0 is unmatched)")
	cancel()
	fails(t, waiting.err()).says("tag 7, but a message with tag 0 is unmatched")

	for tag := 1; tag <= 6; tag++ {
		must(t, groups[1].Send(j.ctx, 0, tag, nil))
	}
	must(t, recvError(j.ctx, groups[0], 1, 6))
	fails(t, recvError(within(t, 50*time.Millisecond), groups[0], 1, 7)).says("messages with tags 0, 1, 2, 3 are unmatched")
	if err := recvError(within(t, 50*time.Millisecond), groups[1], 0, 7); err == nil || strings.Contains(err.Error(), "unmatched") {
		t.Errorf("a receive beside no message got %v", err)
	}
}

// This is how a launcher collects its metrics.
func TestTotalsComeOnRequestAndOutlastASilentRank(t *testing.T) {
	j := newJob(t, 3).cabled()
	groups := j.form()
	healthy(j.ctx, t, groups...)
	must(t, groups[0].Send(j.ctx, 1, 0, make([]byte, 9)))
	must(t, recvError(j.ctx, groups[1], 0, 0))
	job := inspect.Job{ID: j.id}
	plain, err := job.Status(j.ctx, inspect.Details{})
	must(t, err)
	if len(plain.Stats(0)) > 0 || plain.Trace(0) != nil {
		t.Errorf("a plain status has %v and %v", plain.Stats(0), plain.Trace(0))
	}

	j.cables[2].Cut()
	defer j.cables[2].Mend()
	eventually(t, func() error {
		began := time.Now()
		snapshot, err := job.Status(j.ctx, inspect.Details{Totals: true, Within: 100 * time.Millisecond})
		must(t, err)
		equal(t, "the silent rank's stats", len(snapshot.Stats(2)), 0)
		if took := time.Since(began); took >= 750*time.Millisecond { // the root's usual patience
			return fmt.Errorf("the answer took %v", took)
		}
		for rank, g := range groups[:2] {
			if got := snapshot.Stats(rank); !maps.Equal(got, g.Stats()) {
				return fmt.Errorf("rank %d has %v, and the root says %v", rank, g.Stats(), got)
			}
		}
		return nil
	})
}
