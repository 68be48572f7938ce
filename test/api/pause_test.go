//go:build unix

package api_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

func TestFrozenRankIsNamedAndAccusesNobody(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	withAndWithoutRoot(t, func(t *testing.T, formed func(*job)) {
		j := newJob(t, lossSize, impatient)
		p, world, halves := withVictimProcess(j)
		witnessLoss(j, world, halves, brief+time.Second, func() { formed(j); p.Pause() })
		p.Continue()
		j.order("barrier", fmt.Sprintf("lost [%d]", victim), p)
		healthy(j.ctx, t, halves[0], halves[2], halves[4], halves[6])
	})
}

func TestJobPausedAsAWholeCarriesOn(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	j := rootless(t, 3, hosted, impatient)
	ranks := j.spawnAll("obey")
	j.report("join", "ok", ranks...)
	for _, p := range ranks {
		p.Pause()
	}
	time.Sleep(2 * brief)
	for _, p := range ranks {
		p.Continue()
	}
	time.Sleep(brief / 2) // for an accusation to show
	j.order("barrier", "ok", ranks...)
}

func TestStatusAndAbortWorkWhileARankIsFrozen(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	j := newJob(t, lossSize)
	p, world, _ := withVictimProcess(j)
	p.Pause()
	defer p.Continue()
	calls := startEach(t, world, func(g *muster.Group) error { return g.Barrier(j.ctx) })
	report := j.await("a silent rank", func(r *muster.Report) bool { return r.Ranks[victim].State == messages.RankSilent })
	equal(t, "blamed", report.Blamed, []int{victim})
	equal(t, "pid", report.Ranks[victim].PID, p.PID())

	began := time.Now()
	world[3].Abort(errors.New("no more waiting"))
	for _, call := range calls {
		fails(t, call.err()).says("no more waiting")
	}
	noLaterThan(t, began, 0)
}

func TestPausedProcessIsEvictedAndDisturbsNobody(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3, impatient)
	ranks := j.spawnAll("work")
	j.report("working", "1", ranks...)
	paused := ranks[1]
	paused.Pause()
	ranks[1] = j.spawn("work", 1)
	j.report("working", "2", ranks...)
	paused.Continue()
	j.report("run", "evicted", paused)
	j.order("finish", "2", ranks...)
	j.report("run", "ok", ranks...)
}

func TestPausedProcessKeepsAPlaceThatNobodyTook(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	j := newJob(t, 2, impatient)
	ranks := j.spawnAll("work")
	j.report("working", "1", ranks...)
	ranks[1].Pause()
	j.report("interrupted", "lost [1]", ranks[0])
	ranks[1].Continue()
	j.report("working", "2", ranks...)
	j.finish(ranks)
}

func TestRankThatFreezesWhileJoiningFailsNobody(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	j := newJob(t, 3)
	frozen := j.spawn("obey", 1)
	j.awaitState(messages.RankJoining, 1)
	frozen.Pause()
	waiting := j.join(0)
	fails(t, j.joinUntil(within(t, 2*brief), 2).err()).isNot(muster.ErrLost).blames(1).says("does not answer")

	last := j.join(2)
	j.awaitState(messages.RankJoining, 2)
	equal(t, "blamed", j.awaitState(messages.RankSilent, 1).Blamed, []int{1})
	frozen.Kill()
	groups := values(append(j.joinAll(1), waiting, last))
	equal(t, "epoch", groups[0].Epoch(), 1)
	healthy(j.ctx, t, groups...)
}
