package api_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster"
)

const stuckAfter = 400 * time.Millisecond

func evictsTheStuck(c *muster.Config) { c.StuckTimeout = stuckAfter }

// replaces checks that one rank has lost its seat, and that the others go on with another.
func (j *job) replaces(groups []*muster.Group, victim int) {
	j.t.Helper()
	// Until the root has heard of the eviction, the live victim keeps its seat from a newcomer.
	j.await("the eviction", func(r *muster.Report) bool {
		return len(r.Ranks) > victim && strings.Contains(r.Ranks[victim].Note, "evicted")
	})
	rejoining := rejoin(j.ctx, j.t, without(groups, victim)...)
	replacement := j.join(victim)
	holdSeats(j.ctx, j.t, append(values(rejoining), replacement.value()), upTo(len(groups))...)
	fails(j.t, rejoin(j.ctx, j.t, groups[victim])[0].err()).is(muster.ErrEvicted)
}

func TestOnlyTheRankAtTheEndOfTheWaitsIsEvicted(t *testing.T) {
	for name, wait := range map[string]collective{
		"a chain of receives": func(ctx context.Context, g *muster.Group) error { return recvError(ctx, g, g.Rank()+1, 0) },
		"a collective":        barrier,
		"a send":              func(ctx context.Context, g *muster.Group) error { return g.Send(ctx, g.Rank()+1, 0, make([]byte, mib)) },
		"a Wait": func(ctx context.Context, g *muster.Group) error {
			return errorOf(g.StartRecvInto(ctx, g.Rank()+1, 0, nil).Wait())
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, 4, evictsTheStuck, budget(kib))
			groups := j.form()
			began := time.Now()
			for _, call := range startEach(t, groups[:3], func(g *muster.Group) error { return wait(j.ctx, g) }) {
				fails(t, call.err()).is(muster.ErrLost).blames(3).says("stuck in its own code")
			}
			if time.Since(began) < stuckAfter {
				t.Error("it was evicted early")
			}
			noLaterThan(t, began, stuckAfter)
			j.replaces(groups, 3)
		})
	}
}

func TestDeadlockCostsOneRankAfterTwiceTheTimeout(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2, evictsTheStuck, atLeast(1), vacancy(slack))
	groups := j.form()
	began := time.Now()
	for _, call := range startEach(t, groups, func(g *muster.Group) error { return recvError(j.ctx, g, 1-g.Rank(), 0) }) {
		fails(t, call.err()).is(muster.ErrLost).says("stuck")
	}
	if time.Since(began) < 2*stuckAfter {
		t.Error("a rank in a call was evicted early")
	}
	evicted := 0
	for _, next := range rejoin(j.ctx, t, groups...) {
		if errors.Is(next.err(), muster.ErrEvicted) {
			evicted++
		} else {
			equal(t, "size", next.value().Size(), 1)
		}
	}
	equal(t, "ranks evicted", evicted, 1)
}

func TestWaitsThatNameNobodyEvictNobody(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3, evictsTheStuck)
	for _, run := range j.run(func(ctx context.Context, g *muster.Group) error {
		switch g.Rank() {
		case 0: // waits in the finish
			return nil
		case 1:
			started := g.StartRecvInto(ctx, 2, 1, nil)
			return errors.Join(recvError(ctx, g, muster.AnyRank, 0), errorOf(started.Wait()))
		}
		select { // computes
		case <-time.After(3 * stuckAfter):
		case <-ctx.Done():
			t.Error(context.Cause(ctx))
		}
		return errors.Join(g.Send(ctx, 1, 1, nil), g.Send(ctx, 1, 0, nil))
	}, 0, 1, 2) {
		must(t, run.err())
	}
}

func TestRankThatNeverRejoinsIsEvicted(t *testing.T) {
	t.Parallel()
	j := newJob(t, 3, evictsTheStuck)
	groups := j.form()
	rejoining := rejoin(j.ctx, t, groups[0], groups[2])
	j.await("an eviction", func(r *muster.Report) bool { return r.Ranks[1].State == "missing" })
	holdSeats(j.ctx, t, append([]*muster.Group{j.join(1).value()}, values(rejoining)...), 0, 1, 2)
	fails(t, rejoin(j.ctx, t, groups[1])[0].err()).is(muster.ErrEvicted).says("stuck in its own code", "waiting to rejoin")
}

func TestEvictLosesAMemberAtOnce(t *testing.T) {
	for name, restartsRoot := range map[string]bool{"one root": false, "a root that comes later": true} {
		t.Run(name, func(t *testing.T) {
			j := rootless(t, 4)
			j.startRoot()
			groups := j.form()
			odd := split(j.ctx, t, groups, parity)[1]
			if restartsRoot {
				j.stopRoot()
			}
			must(t, odd.Evict(odd.Member(1), errors.New("its loss is NaN")))
			must(t, groups[1].Evict(groups[1].Member(0), errors.New("too late to count")))
			for _, g := range append(groups, odd) {
				poisoned(t, g).is(muster.ErrLost).blames(3).says("evicted by rank 1", "its loss is NaN")
			}
			if restartsRoot {
				j.startRoot()
			}
			j.replaces(groups, 3)
		})
	}
}
