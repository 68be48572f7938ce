package api_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

// everyCall holds each call that needs an open, healthy group.
var everyCall = map[string]collective{
	"send":      func(ctx context.Context, g *muster.Group) error { return g.Send(ctx, 0, 0, nil) },
	"recv":      func(ctx context.Context, g *muster.Group) error { return recvError(ctx, g, 0, 0) },
	"recv into": func(ctx context.Context, g *muster.Group) error { return errorOf(g.RecvInto(ctx, 0, 0, nil)) },
	"call":      func(ctx context.Context, g *muster.Group) error { return errorOf(g.Call(ctx, 0, "echo", nil)) },
	"broadcast": func(ctx context.Context, g *muster.Group) error { return errorOf(g.Broadcast(ctx, 0, nil)) },
	"gather":    func(ctx context.Context, g *muster.Group) error { return errorOf(g.AllGather(ctx, nil)) },
	"split":     func(ctx context.Context, g *muster.Group) error { return errorOf(g.Split(ctx, 0, 0)) },
	"local":     func(ctx context.Context, g *muster.Group) error { return g.Local().Barrier(ctx) },

	"barrier": barrier, "broadcast into": broadcast(0, 1), "gather into": allGather(1), "reduce": allReduce[int](1, muster.Sum),
}

func TestAbortEndsEveryBlockedAndLaterCall(t *testing.T) {
	withAndWithoutRoot(t, func(t *testing.T, formed func(*job)) {
		overEachLink(t, 9, func(t *testing.T, j *job) {
			groups := j.form()
			blocked := []*task{
				do(t, func() error { return groups[0].Barrier(j.ctx) }),
				do(t, func() error { return recvError(j.ctx, groups[1], muster.AnyRank, muster.AnyTag) }),
				do(t, func() error { return groups[2].Send(j.ctx, 8, 0, make([]byte, mib)) }),
				do(t, func() error { return errorOf(groups[3].Call(j.ctx, 8, "wait", nil)) }),
				do(t, func() error { return recvError(j.ctx, groups[4], 0, 0) }),
			}
			j.awaitState(messages.RankWaiting, 0, 1, 2, 3, 4)
			formed(j)
			groups[4].Abort(errors.New("bad checkpoint"))
			fails(t, groups[4].Err()).is(muster.ErrAborted)
			for _, call := range blocked {
				fails(t, call.err()).is(muster.ErrAborted).isNot(muster.ErrLost).blames(4).says("bad checkpoint", "rank 4")
			}
			for _, g := range groups {
				poisoned(t, g).blames(4)
				g.Abort(errors.New("too late"))
				for _, call := range everyCall {
					fails(t, call(j.ctx, g)).is(muster.ErrAborted).blames(4).says("bad checkpoint")
				}
			}
			each(t, groups, (*muster.Group).Close)
		}, budget(64*kib), newGate().serve)
	})
}

func TestCauseSurvivesRanksThatLeaveAtOnce(t *testing.T) {
	withAndWithoutRoot(t, func(t *testing.T, formed func(*job)) {
		for aborter := range 10 {
			j := newJob(t, 10, tcpOnly)
			groups := j.form()
			formed(j)
			for _, call := range startEach(t, groups, func(g *muster.Group) error {
				if g.Rank() == aborter {
					g.Abort(errors.New("first hand"))
				}
				return errors.Join(g.Barrier(j.ctx), g.Close())
			}) {
				fails(t, call.err()).isNot(muster.ErrLost).blames(aborter).says("first hand")
			}
		}
	})
}

func TestAbortWaitsForNoPeer(t *testing.T) {
	j := newJob(t, 4).cabled()
	groups := j.form()
	j.stopRoot()
	j.cables[1].Cut()
	defer j.cables[1].Mend()
	stuck := do(t, func() error { return groups[0].Send(j.ctx, 1, 0, make([]byte, 128*mib)) })
	began := time.Now()
	groups[0].Abort(errors.New("now"))
	fails(t, stuck.err()).is(muster.ErrAborted)
	poisoned(t, groups[2]).says("now")
	poisoned(t, groups[3]).says("now")
	noLaterThan(t, began, 0)
}

func TestAbortCauseStaysOneBoundedLine(t *testing.T) {
	_, groups := form(t, 2)
	groups[0].Abort(errors.New("red\x1b[31m\xff\r\n" + strings.Repeat("x", mib)))
	for _, g := range groups {
		if text := poisoned(t, g).says("red").err.Error(); len(text) > 4*kib || strings.ContainsAny(text, "\x1b\r") {
			t.Errorf("got %d bytes: %.80q", len(text), text)
		}
	}
}

func TestRootAbortEndsTheJob(t *testing.T) {
	j := newJob(t, 3)
	groups := j.form()
	halves := split(j.ctx, t, groups, parity)
	j.root.Abort(errors.New("preempted"))
	for _, g := range append(halves, groups...) {
		poisoned(t, g).isNot(muster.ErrLost).says("preempted")
	}
	fails(t, errorOf(groups[0].Rejoin(j.ctx))).is(muster.ErrAborted).says("preempted")

	j = newJob(t, 3)
	joining := j.join(0)
	j.awaitState(messages.RankJoining, 0)
	j.root.Abort(errors.New("preempted"))
	fails(t, joining.err()).is(muster.ErrAborted).says("preempted")
	fails(t, j.join(1).err()).is(muster.ErrAborted).says("preempted")
}
