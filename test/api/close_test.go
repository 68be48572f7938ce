package api_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

func TestCloseDeliversWhatWasSent(t *testing.T) {
	overEachLink(t, 2, func(t *testing.T, j *job) {
		groups := j.form()
		for i := range 21 {
			must(t, groups[0].Send(j.ctx, 1, 0, pattern(i, mixedLength(i))))
		}
		must(t, groups[0].Close())
		for i := range 21 {
			must(t, recvExactly(j.ctx, groups[1], 0, 0, pattern(i, mixedLength(i))))
		}
		fails(t, recvError(j.ctx, groups[1], 0, 0)).is(muster.ErrPeerClosed)
		must(t, groups[1].Close())
	})
}

func TestCloseGivesUpWithoutProgress(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2, impatient).cabled()
	groups := j.form()
	for range 2 { // a first message waits for the receiver's credit
		must(t, errors.Join(groups[0].Send(j.ctx, 1, 0, nil), recvError(j.ctx, groups[1], 0, 0)))
	}
	j.cables[1].Cut()
	must(t, groups[0].Send(j.ctx, 1, 0, []byte("never acknowledged")))
	began := time.Now()
	fails(t, groups[0].Close()).blames(1)
	noLaterThan(t, began, brief)
}

func TestCloseListsUnreceivedMessages(t *testing.T) {
	ctx, groups := form(t, 3)
	must(t, groups[1].Send(ctx, 0, 71, nil))
	must(t, subset(t, groups, 0, 2, 0)[0].Send(ctx, 1, 93, nil))
	must(t, groups[1].Close())
	must(t, groups[2].Close())
	fails(t, groups[0].Close()).is(muster.ErrUnreceived).says("rank 1", "71", "rank 2", "93")
	must(t, groups[0].Close())

	ctx, groups = form(t, 1)
	must(t, groups[0].Send(ctx, 0, 0, nil))
	groups[0].Abort(nil)
	must(t, groups[0].Close()) // a poisoned group is expected to have leftovers
}

func TestCallsAfterCloseFail(t *testing.T) {
	j := newJob(t, 2)
	groups := j.form()
	kept := split(j.ctx, t, groups, oneColor)[0] // the rank's actor outlives the first Close only
	for _, g := range []*muster.Group{groups[0], kept} {
		view := g.Local()
		blocked := do(t, func() error { return recvError(j.ctx, g, 1, 0) })
		j.awaitCalls(0, 1)
		values(startEach(t, []*muster.Group{g, g}, (*muster.Group).Close))
		fails(t, blocked.err()).is(muster.ErrClosed)
		receive(t, "Done", g.Done())
		g.Abort(errors.New("ignored"))
		fails(t, g.Err()).is(muster.ErrClosed)
		for _, call := range everyCall {
			fails(t, call(j.ctx, g)).is(muster.ErrClosed)
			fails(t, call(j.ctx, view)).is(muster.ErrClosed)
		}
		fails(t, errorOf(g.Subset([]int{0}, 0))).is(muster.ErrClosed)
		must(t, g.Close())
	}
	fails(t, errorOf(groups[0].Rejoin(j.ctx))).is(muster.ErrClosed)
	must(t, groups[1].Err())
}

func TestOnlyCallsThatNeedAClosedRankFail(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	withAndWithoutRoot(t, func(t *testing.T, formed func(*job)) {
		overEachLink(t, 12, func(t *testing.T, j *job) {
			const closed = 5
			groups := j.form()
			blocked := do(t, func() error { return recvError(j.ctx, groups[0], closed, 0) })
			j.awaitCalls(0, 1)
			formed(j)
			must(t, groups[closed].Close())
			fails(t, blocked.err()).is(muster.ErrPeerClosed).blames(closed)
			open := without(groups, closed) // some never had a link to it
			for i, recv := range startEach(t, open, func(g *muster.Group) error { return recvError(j.ctx, g, closed, 0) }) {
				g := open[i]
				fails(t, recv.err()).is(muster.ErrPeerClosed).isNot(muster.ErrAborted).blames(closed)
				fails(t, g.Send(j.ctx, closed, 0, nil)).is(muster.ErrPeerClosed)
				fails(t, errorOf(g.Call(j.ctx, closed, "echo", nil))).is(muster.ErrPeerClosed)
			}
			healthy(j.ctx, t, subset(t, groups, 0, without(upTo(12), closed)...)...)
		})
	})
}

func TestCollectiveThatNeedsAClosedRankFailsEverywhere(t *testing.T) {
	for _, closed := range []int{0, 3, 6} {
		ctx, groups := form(t, 7, onHosts("aabbcde"))
		must(t, groups[closed].Close())
		for _, call := range startEach(t, without(groups, closed), func(g *muster.Group) error { return g.Barrier(ctx) }) {
			fails(t, call.err()).is(muster.ErrPeerClosed).isNot(muster.ErrLost).blames(closed)
		}
	}
}

func TestWildcardFailsOnceAllOthersHaveClosed(t *testing.T) {
	withAndWithoutRoot(t, func(t *testing.T, formed func(*job)) {
		j := newJob(t, 12)
		groups := j.form()
		formed(j)
		first := do(t, func() error { return recvExactly(j.ctx, groups[0], muster.AnyRank, 0, []byte("last")) })
		each(t, without(groups, 7)[1:], (*muster.Group).Close)
		must(t, groups[7].Send(j.ctx, 0, 0, []byte("last")))
		first.value()
		must(t, groups[7].Close())
		fails(t, recvError(j.ctx, groups[0], muster.AnyRank, 0)).is(muster.ErrPeerClosed)
	})
}

func TestWaitingSendFailsWhenItsReceiverCloses(t *testing.T) {
	j := newJob(t, 2, budget(kib))
	groups := j.form()
	send := do(t, func() error { return groups[0].Send(j.ctx, 1, 0, make([]byte, mib)) })
	j.awaitState(messages.RankWaiting, 0)
	_ = groups[1].Close() // ErrUnreceived, if the envelope has arrived
	fails(t, send.err()).is(muster.ErrPeerClosed)
}

func TestClosingStraightAfterTheLastCollective(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	for _, mode := range []string{"up", "hosted", "gone"} {
		t.Run("root "+mode, func(t *testing.T) {
			for round := 0; round < 36 && !t.Failed(); round++ {
				t.Run(fmt.Sprint(round), func(t *testing.T) {
					j := rootless(t, 2+round%6, onHosts([]string{"a", "abcdefg", "aabab"}[round/6%3]))
					if round%5 == 0 {
						j.options = append(j.options, tcpOnly)
					}
					if mode == "hosted" {
						j.options = append(j.options, hosted)
					} else {
						j.startRoot()
					}
					groups := j.form()
					if mode == "gone" {
						j.stopRoot()
					}
					each(t, groups, func(g *muster.Group) error { return finalRound(j.ctx, g, round) })
				})
			}
		})
	}
}

// The receiver has no room for the message, so it goes back to its sender, whose
// Close has long been acknowledged.
func TestCloseEndsThoughAReceiveIsCancelledMidway(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2, budget(mib)).cabled()
	groups := j.form()
	cable := j.cables[0]
	awaitCarried := func(bytes int64) {
		eventually(t, func() error {
			if cable.Carried() < bytes {
				return errors.New("the message does not move")
			}
			return nil
		})
	}
	cable.Slow()
	ctx, cancel := context.WithCancel(j.ctx)
	defer cancel()
	receive := do(t, func() error { return errorOf(groups[1].RecvInto(ctx, 0, 0, make([]byte, 64*mib))) })
	j.awaitCalls(1, 1)
	send := do(t, func() error { return groups[0].Send(j.ctx, 1, 0, make([]byte, 64*mib)) })
	awaitCarried(mib)
	closing := do(t, groups[0].Close)
	awaitCarried(12 * mib)
	cancel()
	fails(t, receive.err()).is(context.Canceled)
	must(t, closing.err())
	fails(t, send.err()).is(muster.ErrClosed)
	fails(t, recvError(j.ctx, groups[1], 0, 0)).is(muster.ErrPeerClosed)
}
