package requests_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/parttest"
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

// task writes what the table asks of it into the transcript.
type task struct {
	*parttest.Rank
	request *requests.Request
	late    bool
}

func wait(r *parttest.Rank, kind requests.Kind, op string, g *groups.Group) *task {
	k := &task{Rank: r, request: r.Request(kind, op, g.Whole)}
	r.Requests.Wait(k.request, k)
	return k
}

func (k *task) Withdraw() bool {
	k.Logf("withdraw %d", k.request.ID)
	return k.late
}

func (k *task) Cancel(c requests.Cancellation) {
	if c.Poison != nil {
		k.Logf("cancelled by the world's poison")
	}
	k.Requests.Fail(k.request, c.Err)
}

func (k *task) Review() {}

func TestPoisonGoesOutBeforeAnyAnswerAndDoneComesFirst(t *testing.T) {
	r := parttest.New(t, parttest.Job{Hosts: "ab"})
	wait(r, requests.Recv, "recv", r.World)
	r.Requests.Wait(r.Request(requests.Done, "done", r.World.Whole), nil)
	r.Requests.Answer(r.Request(requests.Abort, "abort", r.World.Whole), messages.Reply{})
	r.World.Abort(errors.New("no"))
	r.Expect(`
		to root: poison ranks={10} "aborted by rank 10 (a pid 10): no"
		to 20 in world: poison ranks={10} "aborted by rank 10 (a pid 10): no"
		withdraw 1
		answer 2: ErrAborted{10}: aborted by rank 10 (a pid 10): no
		answer 3: ok
		answer 1: ErrAborted{10}: recv: aborted by rank 10 (a pid 10): no`)
}

func TestRequestIsAnsweredOnceAndSucceedsIfWithdrawnTooLate(t *testing.T) {
	r := parttest.New(t, parttest.Job{Hosts: "ab"})
	first, second := wait(r, requests.Send, "send", r.World), wait(r, requests.Send, "send", r.World)
	second.late = true
	r.Pass(1500 * time.Millisecond)
	r.Cancel(1)
	r.Cancel(2)
	r.Requests.Answer(first.request, messages.Reply{})
	r.Requests.Fail(second.request, groups.ErrClosed())
	r.Expect(`
		withdraw 1
		withdraw 2
		answer 1: error: send: context canceled after 1.5s
		answer 2: ok`)
	if r.Requests.Blocked() != 0 || r.Requests.Find(r.Caller(1), 1) != nil || !errors.Is(r.Replies[1].Err, context.Canceled) {
		t.Errorf("%d requests are blocked after %v", r.Requests.Blocked(), r.Replies[1].Err)
	}
}

func TestRepeatedIDIsRefusedAndLeavesTheFirstRequest(t *testing.T) {
	r := parttest.New(t, parttest.Job{Hosts: "ab"})
	first := wait(r, requests.Recv, "recv", r.World)
	if r.Requests.Open(r.Caller(1), first.request.Header) != nil {
		t.Error("the second request is open")
	}
	r.Expect("answer 1: error: recv: request 1 of this sender is still unanswered")
	if r.Requests.Find(r.Caller(1), 1) != first.request {
		t.Error("the first request is gone")
	}
}

func TestFailingAGroupLeavesOtherGroupsAndItsClose(t *testing.T) {
	r := parttest.New(t, parttest.Job{Hosts: "ab"})
	split := r.Split(0, 1)
	wait(r, requests.Recv, "recv", r.World)
	wait(r, requests.Recv, "recv", split)
	wait(r, requests.Send, "send", split)
	r.Requests.Wait(r.Request(requests.Close, "close", split.Whole), nil)
	r.Requests.FailGroup(split, groups.ErrClosed(), requests.Send)
	r.Expect(`
		withdraw 2
		answer 2: ErrClosed: recv: the group is closed`)

	r.Requests.FailGroup(split, groups.ErrClosed())
	r.Requests.Forget(split)
	r.Requests.AnswerAll(nil, requests.Close, messages.Reply{})
	r.Expect(`
		withdraw 3
		answer 3: ErrClosed: send: the group is closed
		answer 4: ok`)
}

func TestCrashAnswersEvenTheRequestInHand(t *testing.T) {
	r := parttest.New(t, parttest.Job{Hosts: "ab"})
	wait(r, requests.Recv, "recv", r.World)
	r.Requests.Wait(r.Request(requests.Close, "close", nil), nil)
	r.Request(requests.Send, "send", r.World.Whole)
	r.Requests.FailAll(fault.Invalid("it panicked"))
	r.Requests.FailCloses(fault.Invalid("it panicked"), true)
	r.Expect(`
		withdraw 1
		answer 3: error: send: it panicked
		answer 1: error: recv: it panicked
		answer 2: error: close: it panicked`)
}

func TestCallThatTheWorldsPoisonCancelsGetsThatPoison(t *testing.T) {
	r := parttest.New(t, parttest.Job{Hosts: "abc"})
	k := wait(r, requests.Recv, "recv", r.Split(0, 1))
	r.World.Poison(fault.Lost(r.Peers.Member(30), "gone"))
	r.Take()
	r.Requests.Cancel(k.request, r.World.Err(), r.World)
	r.Expect(`
		cancelled by the world's poison
		withdraw 1
		answer 1: ErrLost{30}: recv: rank 30 (c pid 30) is lost: gone`)
}

func TestSweepEndsOnlyAbandonedReceives(t *testing.T) {
	r := parttest.New(t, parttest.Job{Hosts: "ab"})
	wait(r, requests.Send, "send", r.World)
	for !r.Requests.SweepDue() {
		wait(r, requests.Recv, "recv", r.World)
	}
	r.Abandon(1)
	r.Abandon(64)
	r.Requests.Sweep()
	r.Expect(`
		withdraw 64
		answer 64: error: recv: the requester has stopped or timed out`)
	if wait(r, requests.Recv, "recv", r.World); r.Requests.SweepDue() {
		t.Error("a sweep is due before the requests have doubled")
	}
}

func TestStatusListsTheOldestWaitsForPeers(t *testing.T) {
	r := parttest.New(t, parttest.Job{Hosts: "ab"})
	r.Requests.Wait(r.Request(requests.Done, "done", r.World.Whole), nil)
	for tag := range 10 {
		q := wait(r, requests.Recv, "recv", r.World).request
		q.Seat, q.Tag = 20, tag
		r.Pass(time.Second)
	}
	waits := r.Requests.Waits()
	r.Logf("%d of %d:%s", len(waits), r.Requests.Blocked(), parttest.Fields(waits[1].ProtoReflect()))
	r.Expect(`8 of 10: "recv" tag=1 ranks={20} age_ns=9000000000`)
}
