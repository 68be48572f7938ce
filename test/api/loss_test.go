package api_test

import (
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/messages"
)

// The tests of loss have eight ranks, split by parity, and lose the last.
const lossSize, victim = 8, 7

// witnessLoss blocks the survivors in all sorts of calls, strikes, and checks
// that exactly the victim's groups are lost, with the victim named.
func witnessLoss(j *job, world, halves []*muster.Group, promised time.Duration, strike func()) {
	t := j.t
	blocked := []*task{
		do(t, func() error { return world[0].Barrier(j.ctx) }),
		do(t, func() error { return recvError(j.ctx, halves[1], muster.AnyRank, muster.AnyTag) }),
		do(t, func() error { return recvError(j.ctx, world[2], muster.AnyRank, 0) }),
		do(t, func() error { return halves[3].Barrier(j.ctx) }),
		do(t, func() error { return recvError(j.ctx, world[4], 5, 0) }),
	}
	j.awaitState(messages.RankWaiting, 0, 1, 2, 3, 4)
	strike()
	began := time.Now()
	for _, call := range blocked {
		fails(t, call.err()).is(muster.ErrLost).blames(victim).says(fmt.Sprint("rank ", victim), fmt.Sprint("pid ", world[0].Member(victim).PID))
	}
	for _, g := range append(world[:victim:victim], halves[5]) {
		poisoned(t, g).is(muster.ErrLost).blames(victim)
	}
	noLaterThan(t, began, promised)
	healthy(j.ctx, t, halves[0], halves[2], halves[4], halves[6])
}

// withVictimProcess forms the groups for witnessLoss.
func withVictimProcess(j *job) (p *testjob.Process, world, halves []*muster.Group) {
	p = j.spawn("obey", victim)
	j.awaitState(messages.RankJoining, victim)
	world = values(j.joinAll(upTo(victim)...))
	p.Tell("split by parity")
	halves = split(j.ctx, j.t, world, parity)
	j.report("split by parity", "ok", p)
	return p, world, halves
}

func TestKilledRankIsNamedAtOnce(t *testing.T) {
	withAndWithoutRoot(t, func(t *testing.T, formed func(*job)) {
		for _, link := range []option{tcpOnly, func(*muster.Config) {}} {
			j := newJob(t, lossSize, link)
			p, world, halves := withVictimProcess(j)
			witnessLoss(j, world, halves, 0, func() { formed(j); p.Kill() })
		}
	})
}

func TestCutOffRankIsNamed(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	withAndWithoutRoot(t, func(t *testing.T, formed func(*job)) {
		j := newJob(t, lossSize, impatient).cabled()
		world := j.form()
		halves := split(j.ctx, t, world, parity)
		defer j.cables[victim].Mend()
		witnessLoss(j, world, halves, brief+time.Second, func() { formed(j); j.cables[victim].Cut() })
		poisoned(t, world[victim]).is(muster.ErrLost)
	})
}

func TestWatchingPassesRoundClosedRanks(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	j := newJob(t, 16, impatient).cabled()
	groups := j.form()
	j.stopRoot()
	const watcher, silent = 2, 13
	each(t, without(without(groups, silent), watcher), (*muster.Group).Close)
	j.cables[silent].Cut()
	defer j.cables[silent].Mend()
	poisoned(t, groups[watcher]).is(muster.ErrLost).blames(silent)
}

func (j *job) breakLink(g *muster.Group, a, b int) {
	j.cables[a].Reset(g.Member(b).Addr)
	j.cables[b].Reset(g.Member(a).Addr)
}

func TestBrokenLinkNamesBothEnds(t *testing.T) {
	withAndWithoutRoot(t, func(t *testing.T, formed func(*job)) {
		j := newJob(t, 4).cabled()
		groups := j.form()
		must(t, errors.Join(groups[1].Send(j.ctx, 2, 0, nil), recvError(j.ctx, groups[2], 1, 0)))
		formed(j)
		j.breakLink(groups[0], 1, 2)
		for _, g := range groups {
			poisoned(t, g).is(muster.ErrLost).blames(1, 2).says("rank 1", "rank 2")
		}
	})
}

func TestIdleAndBusyRanksAreNotAccused(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	const timeout = 2 * brief
	j := newJob(t, 12, func(c *muster.Config) { c.FailureTimeout = timeout })
	groups := j.form()
	each(t, groups, func(g *muster.Group) error {
		for began := time.Now(); g.Rank() < min(4*runtime.GOMAXPROCS(0), 8) && time.Since(began) < timeout*3/2; {
			pattern(0, kib)
		}
		return g.Barrier(j.ctx)
	})
}
