package api_test

import (
	"context"
	"errors"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

func TestRejoinClosesTheEpochAndReturnsTheNext(t *testing.T) {
	overEachLink(t, 4, func(t *testing.T, j *job) {
		old := j.form()
		halves := split(j.ctx, t, old, parity)
		fails(t, errorOf(halves[0].Rejoin(j.ctx))).says("world")
		first := rejoin(j.ctx, t, old[0])
		for _, g := range append(without(old, 0), halves[2]) {
			poisoned(t, g).is(muster.ErrLost).blames(0)
		}
		healthy(j.ctx, t, halves[1], halves[3])
		first[0].stillWaits()

		groups := values(append(first, rejoin(j.ctx, t, old[1:]...)...))
		for rank, g := range groups {
			equal(t, "epoch", g.Epoch(), 2)
			for _, stale := range []*muster.Group{old[rank], halves[rank]} {
				receive(t, "an old group to end", stale.Done())
				fails(t, stale.Send(j.ctx, 0, 0, nil))
				stale.Abort(errors.New("stale"))
				must(t, stale.Close())
			}
		}
		healthy(j.ctx, t, groups...)
	})
}

func TestNothingCrossesEpochs(t *testing.T) {
	overEachLink(t, 3, func(t *testing.T, j *job) {
		groups := j.form()
		for epoch := range 10 {
			each(t, groups, func(g *muster.Group) error {
				return errors.Join(g.Send(j.ctx, (g.Rank()+1)%3, 0, pattern(epoch, 9)),
					recvExactly(j.ctx, g, muster.AnyRank, muster.AnyTag, pattern(epoch, 9)), checkBroadcasts(j.ctx, g, 3+3*epoch), g.Barrier(j.ctx))
			})
			// A message, a transfer and half a collective are left behind.
			old := groups
			must(t, old[1].Send(j.ctx, 2, 0, []byte("stale")))
			leftovers := []*task{
				do(t, func() error { return old[2].Send(j.ctx, 0, 0, make([]byte, 2*mib)) }),
				do(t, func() error { return errorOf(old[0].Broadcast(j.ctx, 0, []byte("stale"))) }),
			}
			groups = values(rejoin(j.ctx, t, old...))
			for _, call := range leftovers {
				_ = call.err() // it need only return
			}
		}
		each(t, groups, (*muster.Group).Close)
	})
}

func TestRejoinFailsAtOnceIfARankHasClosed(t *testing.T) {
	j := newJob(t, 3)
	groups := j.form()
	waiting := rejoin(j.ctx, t, groups[0])[0]
	j.awaitState(messages.RankJoining, 0)
	must(t, groups[1].Close())
	fails(t, waiting.err()).is(muster.ErrPeerClosed).blames(1)
	fails(t, errorOf(groups[2].Rejoin(j.ctx))).is(muster.ErrPeerClosed)
}

func TestRejoinFailsAtOnceIfTheRootsHostHasClosed(t *testing.T) {
	j := rootless(t, 2, hosted)
	groups := j.form()
	must(t, groups[0].Close())
	fails(t, errorOf(groups[1].Rejoin(j.ctx))).is(muster.ErrPeerClosed).blames(0)
}

func TestRejoinThatGivesUpNamesTheMissing(t *testing.T) {
	j := newJob(t, 3)
	groups := j.form()
	ctx, giveUp := context.WithCancel(j.ctx)
	defer giveUp()
	hasty, patient := rejoin(ctx, t, groups[0])[0], rejoin(j.ctx, t, groups[1])[0]
	j.awaitState(messages.RankJoining, 0, 1)
	giveUp()
	fails(t, hasty.err()).is(context.Canceled).blames(2)
	j.root.Abort(errors.New("no replacement"))
	fails(t, patient.err()).is(muster.ErrAborted).says("no replacement")
}
