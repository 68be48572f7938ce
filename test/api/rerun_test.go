package api_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/messages"
)

func init() { programs["run as told"] = asRank(runAsTold) }

// runAsTold calls Run for each order. All ranks' work checks that they have the same
// one, and the order "stay" also keeps it from returning.
func runAsTold(ctx context.Context, c *testjob.Child, cfg muster.Config) error {
	for order := range c.Orders() {
		var epoch uint64
		err := muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
			orders, err := g.AllGather(ctx, []byte(order))
			if slices.ContainsFunc(orders, func(theirs []byte) bool { return string(theirs) != order }) {
				return fmt.Errorf("the Runs %q share an epoch", orders)
			}
			if epoch = g.Epoch(); err == nil && order == "stay" {
				c.Say("staying")
				return untilPoisoned(ctx, g)
			}
			return err
		})
		c.Say(order, outcome(err), "in epoch", epoch)
	}
	return nil
}

// withEachRoot runs a test with a root of its own, and with one that rank 0 hosts.
func withEachRoot(t *testing.T, size int, test func(*testing.T, *job)) {
	t.Run("root apart", func(t *testing.T) { test(t, newJob(t, size)) })
	t.Run("root hosted", func(t *testing.T) { test(t, rootless(t, size, hosted)) })
}

func startedAs(id string) option { return func(c *muster.Config) { c.StartID = id } }

func TestFurtherRunsWorkInEpochsOfTheirOwn(t *testing.T) {
	const runs = 30
	withEachRoot(t, 3, func(_ *testing.T, j *job) {
		ranks := j.spawnAll("run as told")
		for run := range runs { // all at once, so that no rank waits for another's Run to return
			tell(fmt.Sprint("run-", run), ranks...)
		}
		for run := range runs {
			j.report(fmt.Sprint("run-", run), fmt.Sprint("ok in epoch ", run+1), ranks...)
		}
	})
}

// Each Run here has a start of its own, as the programs of a script have without a supervisor.
func TestProgramsInARowWorkWithAHostedRoot(t *testing.T) {
	j := rootless(t, 4, hosted)
	var scripts []*task
	for rank := range j.size {
		scripts = append(scripts, do(t, func() error {
			for program := range 30 {
				err := muster.Run(j.ctx, j.config(rank, startedAs(fmt.Sprint(rank, "/", program))), func(ctx context.Context, g *muster.Group) error {
					return checkBroadcasts(ctx, g, 1+program)
				})
				if err != nil {
					return fmt.Errorf("program %d of rank %d: %w", program, rank, err)
				}
			}
			return nil
		}))
	}
	values(scripts)
}

func TestReplacementNeverJoinsAFurtherRun(t *testing.T) {
	for _, victim := range []int{0, 2} {
		withEachRoot(t, 3, func(_ *testing.T, j *job) {
			ranks := j.spawnAll("run as told")
			j.order("first", "ok", ranks...)
			tell("stay", ranks...)
			for _, p := range ranks {
				p.Expect("staying")
			}
			ranks[victim].Kill()
			j.order("first", "finished", j.spawn("run as told", victim))
			for _, p := range without(ranks, victim) {
				contains(t, p.Expect("stay "), fmt.Sprint("rank ", victim), "cannot form again")
			}
		})
	}
}

func TestStrayBetweenTwoRunsDisturbsNobody(t *testing.T) {
	j := newJob(t, 2)
	values(j.run(barrier, 0, 1))
	first := j.run(barrier, 0)
	j.awaitState(messages.RankJoining, 0)
	for rank := range j.size {
		fails(t, j.join(rank, startedAs("stray")).err()).is(muster.ErrFinished)
	}
	values(append(first, j.run(barrier, 1)...))
}

func TestRootAbortReachesAFurtherRun(t *testing.T) {
	j := newJob(t, 2)
	values(j.run(barrier, 0, 1))
	further := j.run(barrier, 0)[0]
	j.root.Abort(errors.New("no more"))
	fails(t, further.err()).is(muster.ErrAborted).says("no more")
}
