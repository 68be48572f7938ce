package api_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

func TestStatusFollowsAJobsLife(t *testing.T) {
	j := newJob(t, 2, onHosts("ab"))
	empty, err := muster.Status(j.ctx, j.id)
	must(t, err)
	equal(t, "size before any rank", empty.Size, 0)
	equal(t, "state", empty.State, messages.JobForming)

	first := j.join(0)
	equal(t, "the other rank", j.awaitState(messages.RankJoining, 0).Ranks[1].State, messages.RankMissing)
	groups := values([]*pending[*muster.Group]{first, j.join(1)})
	healthy(j.ctx, t, groups...)
	running := j.awaitState(messages.RankRunning, 0, 1)
	equal(t, "state", running.State, messages.JobRunning)
	equal(t, "blamed", len(running.Blamed), 0)
	equal(t, "rank 1", running.Ranks[1], messages.RankStatus{Rank: 1, Host: "node-b", PID: os.Getpid(), State: messages.RankRunning, Collectives: 1})

	groups[1].Abort(errors.New("bad input file"))
	aborted := j.awaitState(messages.RankPoisoned, 0, 1)
	equal(t, "state", aborted.State, messages.JobPoisoned)
	contains(t, aborted.Cause, "bad input file")
	each(t, groups, (*muster.Group).Close)
	equal(t, "state", j.awaitState(messages.RankClosed, 0, 1).State, messages.JobEnded)
}

func TestStatusNamesTheRankThatHasNotEntered(t *testing.T) {
	t.Parallel()
	j := newJob(t, 9)
	groups := j.form()
	healthy(j.ctx, t, groups...)
	began := time.Now()
	calls := startEach(t, without(groups, 5), func(g *muster.Group) error { return g.Barrier(j.ctx) })
	j.awaitState(messages.RankWaiting, without(upTo(9), 5)...)
	report := j.await("a verdict on all", func(r *muster.Report) bool { return strings.Contains(r.Verdict, "8 ranks") })
	contains(t, report.Verdict, "rank 5", "has not entered barrier #2")
	equal(t, "blamed", report.Blamed, []int{5})
	if w := report.Ranks[0].Waits[0]; w.Op != "barrier" || w.Seq != 2 || w.Since.Before(began.Add(-time.Second)) || w.Since.After(time.Now()) {
		t.Errorf("rank 0 waits in %+v", w)
	}
	must(t, groups[5].Barrier(j.ctx))
	values(calls)
}

func TestStatusFindsADeadlock(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3)
	groups := j.form()
	do(t, func() error { return recvError(j.ctx, groups[0], 1, 7) })
	do(t, func() error { return recvError(j.ctx, groups[1], 0, 9) })
	report := j.await("a deadlock", func(r *muster.Report) bool { return strings.Contains(r.Verdict, "deadlock") })
	contains(t, report.Verdict, "0 waits for 1 (tag 7)", "1 waits for 0 (tag 9)")
	equal(t, "blamed", report.Blamed, []int{0, 1})
}

func TestStatusWithoutARoot(t *testing.T) {
	j := rootless(t, 1)
	fails(t, errorOf(muster.Status(j.ctx, j.id))).is(muster.ErrNoRoot).isNot(context.DeadlineExceeded).says(j.id.Addr())
	fails(t, errorOf(muster.Status(j.ctx, muster.ID{}))).says("ID")
}

func TestStacksComeFromTheRanksProcess(t *testing.T) {
	j := newJob(t, 2)
	p := j.spawn("obey", 1)
	g := j.join(0).value()
	j.report("join", "ok", p)
	stacks, err := muster.Stacks(j.ctx, j.id, 1)
	must(t, err)
	contains(t, string(stacks), "goroutine ", "api_test.obey")
	for _, rank := range []int{-1, 2} {
		fails(t, errorOf(muster.Stacks(j.ctx, j.id, rank))).says("rank")
	}
	p.Kill()
	poisoned(t, g)
	fails(t, errorOf(muster.Stacks(j.ctx, j.id, 1))).isNot(context.DeadlineExceeded).says("rank 1")
}
