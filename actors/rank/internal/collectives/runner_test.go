package collectives_test

import (
	"context"
	"testing"
	"time"

	"github.com/muster/muster/actors/rank/internal/collectives"
	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/parttest"
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// rank is one of three on a host, so rank 0 is the parent of the other two.
type rank struct {
	*parttest.Rank
	runner *collectives.Runner
}

func newRank(t *testing.T, job parttest.Job) rank {
	job.Hosts = "aaa"
	r := rank{Rank: parttest.New(t, job)}
	r.runner = collectives.New(r.Parts, &r.Clock, nil, nil)
	r.FollowUp, r.Drop = r.runner.FollowUp, r.runner.Drop
	for _, seat := range []int{10, 20, 30} {
		if !r.Peers.IsMe(seat) {
			r.Meet(r.World, seat)
		}
	}
	return r
}

var (
	top, leaf = parttest.Job{Me: 10}, parttest.Job{Me: 20}

	barrier    = &wire.Signature{Op: uint32(collective.Barrier)}
	broadcast  = &wire.Signature{Op: uint32(collective.Broadcast)}
	invalid    = collective.Invalid(collective.Broadcast).Wire(&wire.Signature{})
	outOfRange = messages.Broadcast{From: 20}
)

func (r rank) enter(request any) {
	call, _ := collective.Parse(request)
	r.runner.Enter(r.Request(requests.Collective, call.Op.String(), r.World.Whole), &call)
}

// data has a rank send its part of a collective.
func (r rank) data(from int, number uint64, sig *wire.Signature, payload string) {
	envelope := &wire.Envelope{Kind: wire.Envelope_COLLECTIVE, Source: uint32(from), Number: number, Signature: sig}
	r.runner.OnData(r.Envelope(parttest.Seat(from), r.World, envelope, payload), envelope)
}

// poisoned compares the world's error with want, and skips the frames that spread it.
func (r rank) poisoned(want string) {
	r.T.Helper()
	if r.Take(); parttest.Outcome(r.World.Err()) != want {
		r.T.Errorf("got  %s\nwant %s", parttest.Outcome(r.World.Err()), want)
	}
}

func TestCollectivesRunInOrderAndKeepEarlyData(t *testing.T) {
	r := newRank(t, top)
	r.data(2, 1, barrier, "")
	r.enter(messages.Barrier{})
	r.enter(messages.Broadcast{Data: []byte("hi")})
	r.Expect("")
	r.Logf("waiting for %v", ranges.Set(r.Requests.Waits()[0].GetRanks()))
	r.data(1, 1, barrier, "")
	r.Expect(`
		waiting for 20
		to 20 in world (high): envelope COLLECTIVE number=1 (barrier)
		to 20 in world (high): envelope COLLECTIVE number=2 length=2 (broadcast from 0) + "hi"
		to 30 in world (high): envelope COLLECTIVE number=1 (barrier)
		to 30 in world (high): envelope COLLECTIVE number=2 length=2 (broadcast from 0) + "hi"
		answer 1: ok
		answer 2: "hi"`)
	r.Pass(time.Minute)
}

func TestMismatchIsFoundWheneverTheDataComes(t *testing.T) {
	const differ = "ErrMismatch{10, 20}: as collective #1, rank 10 (a pid 10) called barrier, but rank 20 (a pid 20) called "
	r := newRank(t, leaf)
	r.data(0, 1, barrier, "")
	r.enter(messages.Broadcast{})
	r.poisoned(differ + "broadcast from 0")

	for sent, mine := range map[int]string{1: "broadcast from 1", 9: "something else"} {
		r = newRank(t, leaf)
		for range sent {
			r.enter(messages.Broadcast{From: 1})
			r.Take()
		}
		r.data(0, 1, barrier, "")
		r.poisoned(differ + mine)
	}
}

func TestInvalidCallKeepsItsPlaceAndTellsItsNeighbours(t *testing.T) {
	r := newRank(t, leaf)
	r.enter(messages.Broadcast{})
	r.enter(outOfRange)
	r.enter(messages.Barrier{})
	r.Expect("answer 2: error: broadcast: rank 20 is out of range for size 3")
	r.data(0, 1, broadcast, "hi")
	r.Expect(`
		to 10 in world (high): envelope COLLECTIVE source=1 number=2 (broadcast with invalid arguments)
		to 10 in world (high): envelope COLLECTIVE source=1 number=3 (barrier)
		answer 1: "hi"`)
	r.data(0, 2, broadcast, "next")
	r.poisoned("ErrMismatch{10, 20}: as collective #2, rank 10 (a pid 10) called broadcast from 0, but rank 20 (a pid 20) called broadcast with invalid arguments")
}

func TestCallsThatAreInvalidEverywhereHarmNothing(t *testing.T) {
	r := newRank(t, leaf)
	r.data(0, 1, invalid, "")
	for range 20 {
		r.enter(outOfRange)
		r.Take()
	}
	for number := uint64(2); number <= 20; number++ {
		r.data(0, number, invalid, "")
	}
	r.enter(messages.Broadcast{})
	r.data(0, 21, broadcast, "hi")
	r.Expect(`answer 21: "hi"`)
}

func TestCollectiveAboveTheEpochsLevelNamesTheOldProcess(t *testing.T) {
	r := newRank(t, parttest.Job{Me: 20, Old: 30})
	r.enter(messages.Gather{Values: messages.NumbersOf([]int32{1})})
	r.Expect(`
		to 10 in world (high): envelope COLLECTIVE source=1 number=1 (gather with invalid arguments)
		answer 1: error{30}: gather: rank 30 (a pid 30) runs an older release of muster: it has protocol level 1, and gather needs 2`)
	if level := r.runner.Needs(); level != 0 {
		t.Errorf("a call that was refused makes the rank rely on level %d", level)
	}
}

func TestTooMuchDataPoisonsTheGroup(t *testing.T) {
	const want = "ErrTooLarge: broadcast #1 is too large for rank 20 (a pid 20): 4194305 bytes are above the limit of 4194304 (MaxMessage)"
	r := newRank(t, leaf)
	r.enter(messages.Broadcast{From: 1, Data: make([]byte, parttest.MaxMessage+1)})
	r.poisoned(want)

	r = newRank(t, leaf)
	r.enter(messages.Broadcast{})
	r.data(0, 1, broadcast, string(make([]byte, parttest.MaxMessage+1)))
	r.poisoned(want)
}

func TestCollectiveThatNeedsAClosedRankEndsWithoutPoison(t *testing.T) {
	r := newRank(t, top)
	r.enter(messages.Barrier{})
	r.Expect("")
	r.Groups.OnBye(r.From(30), groups.WorldKey, &wire.Bye{})
	r.Expect(`
		to 20 in world: quit number=1 closed=30
		to root: quit number=1 closed=30
		answer 1: ErrPeerClosed{30}: barrier #1: rank 30 (a pid 30) has closed`)
	r.data(1, 2, barrier, "")
	r.Expect("to 20 in world: quit number=1 closed=30")
}

func TestQuitEndsOnlyTheCollectivesFromItsNumberOn(t *testing.T) {
	r := newRank(t, leaf)
	r.enter(messages.Broadcast{})
	r.enter(messages.Broadcast{})
	r.runner.OnQuit(r.World, &wire.Quit{Number: 1, Closed: 2}) // which is no seat
	r.runner.OnQuit(r.World, &wire.Quit{Number: 2, Closed: 30})
	r.Expect("")
	r.data(0, 1, broadcast, "hi")
	r.Expect(`
		to 10 in world: quit number=2 closed=30
		to root: quit number=2 closed=30
		answer 1: "hi"
		answer 2: ErrPeerClosed{30}: broadcast #2: rank 30 (a pid 30) has closed`)
}

func TestFinishEndsOnceAnyRankHasPassedIt(t *testing.T) {
	r := newRank(t, top)
	r.enter(messages.Finish{})
	r.Expect("")
	r.runner.OnFinished(r.World)
	r.Expect("answer 1: ok")
}

func TestRollCallNamesTheAbsentSeat(t *testing.T) {
	r := newRank(t, top)
	r.enter(messages.Barrier{})
	r.Pass(time.Second)
	r.runner.OnRollCall(r.World, 20, &wire.RollCall{Number: 1, Entered: ranges.Of(1), Claimant: 1, Signature: barrier})
	r.Pass(time.Minute)
	r.Expect(`
		to 20 in world (high): roll_call number=1 (barrier) claimant=1
		to 20 in world (high): roll_call number=1 entered={0-1} (barrier) claimant=1
		to 30 in world (high): roll_call number=1 entered={0-1} (barrier) claimant=1`)
	r.Cancel(1)
	r.poisoned("ErrAborted{30}: rank 30 (a pid 30) has not entered barrier #1; rank 10 (a pid 10) gave up after 1m1s: context canceled")
}

func TestRollCallPassesRoundASilentParent(t *testing.T) {
	r := newRank(t, leaf)
	r.enter(messages.Broadcast{})
	r.Pass(1100 * time.Millisecond)
	r.Expect("to 10 in world (high): roll_call number=1 entered={1} (broadcast from 0) claimant=1")
	r.Pass(time.Minute)
	r.Expect(`
		to 10 in world (high): roll_call number=1 entered={1} (broadcast from 0) claimant=1
		to 30 in world (high): roll_call number=1 entered={1} (broadcast from 0) claimant=1`)
	r.runner.OnRollCall(r.World, 30, &wire.RollCall{Number: 1, Entered: ranges.Of(2), Claimant: 2, Signature: barrier})
	r.poisoned("ErrMismatch{20, 30}: as collective #1, rank 30 (a pid 30) called barrier, but rank 20 (a pid 20) called broadcast from 0")
}

func TestCancelBeforeARollCallBlamesNobodyUnlessTheRankIsLeaving(t *testing.T) {
	for want, reason := range map[string]error{
		"ErrAborted: in barrier #1, rank 10 (a pid 10) gave up after 0s: context canceled": context.Canceled,
		"ErrLost{10}: rank 10 (a pid 10) is lost: it is leaving: context canceled":         fault.LeavingFor(context.Canceled),
	} {
		r := newRank(t, top)
		r.enter(messages.Barrier{})
		r.enter(messages.Broadcast{})
		r.Expect("")
		r.Requests.Cancel(r.Requests.Find(r.Caller(2), 2), reason, r.World)
		if r.poisoned(want); len(r.Replies) != 2 || !r.Clock.Next().IsZero() {
			t.Errorf("%d calls are answered, and a timer is due at %v", len(r.Replies), r.Clock.Next())
		}
	}
}
