package api_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/rank"
	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/netio"
)

func TestActorsDoEverything(t *testing.T) {
	system := newSystem()
	g := newGang(t, system).form(rank.Config{Size: 3, Handlers: echoing})
	neighbours := newGang(t, system).form(rank.Config{Size: 2})
	a, b := g.ranks[0], g.ranks[1]
	g.root.request(messages.Identify{})
	equal(t, "ID", event[messages.Listening](g.root).ID, g.id)
	equal(t, "rank", g.all(func(int) any { return messages.Join{ID: 1} })[2].Group.Rank, 2)

	b.request(messages.Recv{ID: 7, From: messages.AnyRank, Tag: 4})
	b.request(messages.RecvInto{ID: 8, From: 0, Tag: messages.AnyTag, Buf: make([]byte, 9)})
	a.request(messages.Send{ID: 7, To: 1, Tag: 4, Data: []byte("one")})
	a.request(messages.Send{ID: 8, To: 1, Tag: 4, Data: []byte("two")})
	a.request(messages.Call{ID: 9, To: 2, Method: "echo", Request: []byte("three")})
	a.success(7)
	a.success(8)
	equal(t, "answers", string(b.success(7).Message.Data)+string(b.success(8).Message.Data)+string(a.success(9).Data), "onetwothree")

	equal(t, "broadcast", g.all(func(r int) any { return messages.Broadcast{ID: 1, From: 2, Data: []byte{byte(r)}} })[0].Data, []byte{2})
	equal(t, "all-gather", g.all(func(r int) any { return messages.AllGather{ID: 1, Data: []byte{byte(r)}} })[1].Parts, [][]byte{{0}, {1}, {2}})
	bufs := [][]byte{{1, 0, 0}, {0, 2, 0}, {0, 0, 3}}
	g.all(func(r int) any { return messages.AllGatherInto{ID: 1, Buf: bufs[r]} })
	g.all(func(r int) any {
		return messages.AllReduce{ID: 1, Values: messages.NumbersOf(bufs[r]), Op: messages.Sum}
	})
	clear(bufs[0])
	g.all(func(r int) any { return messages.BroadcastInto{ID: 1, From: 1, Buf: bufs[r]} })
	equal(t, "in place", bufs[0], []byte{3, 6, 9})

	for _, derive := range []any{messages.Subset{ID: 1, Ranks: []int{2, 1, 0}}, messages.Local{ID: 1}, messages.Split{ID: 1}} {
		derived := g.all(func(int) any { return derive })
		g.all(func(r int) any { return messages.Barrier{ID: 1, Group: derived[r].Group.ID} })
		g.all(func(r int) any { return messages.Close{ID: 1, Group: derived[r].Group.ID} })
	}

	a.request(messages.Done{ID: 2})
	b.request(messages.Abort{ID: 2, Cause: errors.New("by message")})
	b.success(2)
	fails(t, a.reply(2).Err).is(messages.ErrAborted).says("by message")
	for i, o := range g.ranks {
		aborted := event[messages.Aborted](o)
		equal(t, "rank and epoch", []int{aborted.Rank, int(aborted.Epoch)}, []int{i, 1})
		fails(t, aborted.Err).blames(1)
		o.noOtherReplies()
	}
	fails(t, event[messages.Aborted](g.root).Err).says("by message")
	neighbours.barrier()
	for i, r := range g.all(func(int) any { return messages.Close{ID: 1} }) {
		equal(t, "stopping", r.Stopping, true)
		event[*actor.Terminated](g.ranks[i])
	}
}

func TestActorAnswersErrorsUntilReady(t *testing.T) {
	g := newGang(t, newSystem())
	first := g.add(rank.Config{Size: 2})
	first.request(messages.Barrier{ID: 1})
	fails(t, first.reply(1).Err)
	g.form(rank.Config{Size: 2})
	first.request(messages.Barrier{ID: 1, Group: 12345})
	fails(t, first.reply(1).Err)
	g.barrier()
}

func TestActorReportsAFailedJoin(t *testing.T) {
	t.Parallel()
	o := newGang(t, newSystem()).add(rank.Config{Size: 2, JoinTimeout: time.Second})
	aborted := event[messages.Aborted](o)
	equal(t, "epoch", aborted.Epoch, 0)
	fails(t, aborted.Err).blames(1)
	o.request(messages.Join{ID: 1})
	fails(t, o.reply(1).Err).blames(1)
	o.request(messages.Leave{ID: 2})
	event[*actor.Terminated](o)
}

func TestCancelledRequestIsAnsweredExactlyOnce(t *testing.T) {
	const count = 200
	g := newGang(t, newSystem()).form(rank.Config{Size: 2})
	a, b := g.ranks[0], g.ranks[1]
	cause := errors.New("changed my mind")
	b.request(messages.Recv{ID: 1})
	b.request(messages.Cancel{ID: 2})                                              // no such request
	b.system.Root.RequestWithCustomSender(b.child, messages.Cancel{ID: 1}, a.self) // not the sender's
	b.request(messages.Cancel{ID: 1, Cause: cause})
	b.request(messages.Cancel{ID: 1})
	fails(t, b.reply(1).Err).is(cause)

	for id := range messages.RequestID(count) { // cancels race with arrivals
		a.request(messages.Send{ID: id, To: 1, Data: []byte{byte(id)}})
		b.request(messages.Recv{ID: id})
		b.request(messages.Cancel{ID: id})
	}
	var got []int
	for id := range messages.RequestID(count) {
		a.success(id)
		if r := b.reply(id); r.Err == nil {
			got = append(got, int(r.Message.Data[0]))
		} else {
			fails(t, r.Err).is(context.Canceled)
		}
	}
	for len(got) < count {
		b.request(messages.Recv{ID: 1})
		got = append(got, int(b.success(1).Message.Data[0]))
	}
	equal(t, "messages", got, upTo(count))
	a.noOtherReplies()
	b.noOtherReplies()
}

// overActorLinks forms a gang of three with endpoints of their own, and one on a shared endpoint.
func overActorLinks(t *testing.T, test func(*testing.T, *gang)) {
	t.Run("own endpoints", func(t *testing.T) { test(t, newGang(t, newSystem()).form(rank.Config{Size: 3})) })
	t.Run("shared endpoint", func(t *testing.T) {
		g := newGang(t, newSystem())
		shared, err := rank.NewEndpoint(rank.Config{ID: g.id, FailureTimeout: never})
		must(t, err)
		t.Cleanup(func() { must(t, shared.Close()) })
		test(t, g.form(rank.Config{Size: 3, Endpoint: shared}))
	})
}

func TestPoisonIsClose(t *testing.T) {
	overActorLinks(t, func(t *testing.T, g *gang) {
		leaver, peer := g.ranks[1], g.ranks[2]
		leaver.request(messages.Send{ID: 1, To: 2, Data: pattern(1, mib)})
		leaver.request(messages.Recv{ID: 2})
		leaver.system.Root.Poison(leaver.child)
		leaver.success(1)
		fails(t, leaver.reply(2).Err).is(messages.ErrClosed)
		event[*actor.Terminated](leaver)
		peer.request(messages.Recv{ID: 1, From: 1})
		peer.request(messages.Recv{ID: 2, From: 1})
		must(t, sameBytes("last message", peer.success(1).Message.Data, pattern(1, mib)))
		fails(t, peer.reply(2).Err).is(messages.ErrPeerClosed).isNot(messages.ErrAborted)
	})
}

// loses checks that ending rank 1 answers its requests and poisons the others.
func (g *gang) loses(end func(*owner)) {
	t, o := g.root.t, g.ranks[1]
	o.request(messages.Recv{ID: 5})
	o.noOtherReplies()
	end(o)
	fails(t, o.reply(5).Err)
	for _, peer := range without(g.ranks, 1) {
		fails(t, event[messages.Aborted](peer).Err).is(messages.ErrLost).blames(1)
	}
}

func TestStopIsAnImmediateLoss(t *testing.T) {
	overActorLinks(t, func(_ *testing.T, g *gang) { g.loses(func(o *owner) { o.system.Root.Stop(o.child) }) })
}

func TestPanickedActorComesBackInTheNextEpoch(t *testing.T) {
	overActorLinks(t, func(_ *testing.T, g *gang) {
		for epoch := uint64(2); epoch <= 4; epoch++ {
			g.loses(func(o *owner) { o.request(crash{}) })
			g.ranks[0].request(messages.Rejoin{ID: 2})
			g.ranks[2].request(messages.Rejoin{ID: 2})
			g.ready(epoch)
			g.ranks[0].success(2)
			g.ranks[2].success(2)
			g.barrier()
		}
	})
}

func TestLeaveWithACauseIsALoss(t *testing.T) {
	g := newGang(t, newSystem()).form(rank.Config{Size: 2})
	g.ranks[1].request(messages.Leave{ID: 1, Cause: errors.New("GPU fell off the bus")})
	fails(t, event[messages.Aborted](g.ranks[0]).Err).is(messages.ErrLost).blames(1).says("GPU fell off the bus")
	g.ranks[0].request(messages.Rejoin{ID: 1})
	g.root.request(messages.EndJob{Cause: &messages.Error{Ranks: []int{1}, Err: errors.New("no spare")}})
	fails(t, g.ranks[0].reply(1).Err).is(messages.ErrAborted).blames(1).says("no spare")
}

func TestPanickedRootActorPicksTheGroupUp(t *testing.T) {
	g := newGang(t, newSystem()).form(rank.Config{Size: 2})
	g.root.request(crash{})
	equal(t, "the ID after a restart", event[messages.Listening](g.root), messages.Listening{ID: g.id})
	g.barrier()
	g.all(func(int) any { return messages.Rejoin{ID: 1} })
	g.ready(2)
}

func TestPanickedRootActorRemembersTheEpochByItself(t *testing.T) {
	g := newGang(t, newSystem()).form(rank.Config{Size: 1})
	must(t, g.root.system.Root.PoisonFuture(g.ranks[0].child).Wait())
	g.root.request(crash{})
	event[messages.Listening](g.root)
	g.ranks = nil
	equal(t, "epoch", event[messages.Ready](g.add(rank.Config{Size: 1})).Epoch, 2)
}

func TestRootActorReportsAnUnresponsiveMember(t *testing.T) {
	t.Parallel()
	g, cable := newGang(t, newSystem()), testjob.NewCable(t)
	g.add(rank.Config{Size: 2, FailureTimeout: brief})
	g.form(rank.Config{Size: 2, FailureTimeout: brief, Net: netio.Settings{Transport: cable}})
	cable.Cut()
	defer cable.Mend()
	equal(t, "rank", event[messages.Unresponsive](g.root).Member.Rank, 1)
}

func TestAttach(t *testing.T) {
	ctx, system := bounded(t), newSystem()
	g := newGang(t, system)
	attach := func(o *owner) *pending[*muster.Group] {
		return opening(ctx, t, func(ctx context.Context) (*muster.Group, error) { return muster.Attach(ctx, system, o.child) })
	}
	early := attach(g.add(rank.Config{Size: 3}))
	g.form(rank.Config{Size: 3})
	groups := []*muster.Group{early.value(), attach(g.ranks[1]).value()}
	g.ranks[2].request(messages.Barrier{ID: 1})
	healthy(ctx, t, groups...)
	g.ranks[2].success(1)

	must(t, groups[0].Close())
	event[*actor.Terminated](g.ranks[0])
	fails(t, attach(g.ranks[0]).err()).is(muster.ErrClosed)

	blocked := do(t, func() error { return recvError(ctx, groups[1], 2, 0) })
	system.Root.Stop(g.ranks[1].child)
	fails(t, blocked.err()).isNot(context.DeadlineExceeded)
	receive(t, "Done", groups[1].Done())
}
