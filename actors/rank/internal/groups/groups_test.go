package groups_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/parttest"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// newRank returns seat 30 of six. Its neighbours are 10 in the tree, and 20 and 40 in
// the ring. The news that matters to other parts is in its transcript.
func newRank(t *testing.T) *parttest.Rank {
	r := parttest.New(t, parttest.Job{Hosts: "aaaaaa", Me: 30})
	r.OnNews = func(news groups.News) {
		switch g := news.Group; news.What {
		case groups.Poisoned:
			r.Logf("%s is poisoned", r.GroupName(g.Key))
		case groups.Closed:
			r.Logf("%s is closed: %s", r.GroupName(g.Key), parttest.Outcome(g.CloseErr()))
		case groups.AllClosed:
			r.Logf("all are closed: %s", parttest.Outcome(g.CloseErr()))
		case groups.PeerLost:
			r.Logf("%d is lost", news.Peer.Seat)
		case groups.PeersLeft:
			r.Logf("%v has left", news.Seats)
		case groups.Flushed:
			r.Logf("%d has seen every envelope", news.Peer.Seat)
		case groups.Unblocked:
			r.Logf("from %d: %s", news.Peer.Seat, parttest.Body(&news.Frame.Header))
		}
	}
	return r
}

func aborted(text string) *wire.Cause { return fault.Cause(wire.Cause_ABORTED, nil, "%s", text) }

func lost(seats ...int) *wire.Cause { return fault.Cause(wire.Cause_LOST, seats, "gone") }

func TestWatchingPassesRoundClosedNeighbours(t *testing.T) {
	r := newRank(t)
	r.World.WatchNow()
	r.Expect(`
		to 10 in world: watch
		to 20 in world: watch
		to 40 in world: watch`)
	r.Groups.OnBye(r.From(40), groups.WorldKey, &wire.Bye{})
	r.Expect("")
	r.Pass(50 * time.Millisecond)
	r.Expect("to 50 in world: watch")
	_, err := r.World.Reach(40)
	r.Logf("%s", parttest.Outcome(err))
	r.Expect("ErrPeerClosed{40}: rank 40 (a pid 40) has closed")
}

func TestPoisonFloodsOnceAndNeverBack(t *testing.T) {
	r := newRank(t)
	r.From(60) // no neighbour, but it may hear this rank's goodbye
	r.Groups.OnPoison(r.From(20), groups.WorldKey, aborted("first\x1b"))
	r.Expect(`
		to 10 in world: poison "first\\x1b"
		to 40 in world: poison "first\\x1b"
		to 60 in world: poison "first\\x1b"
		world is poisoned`)
	r.Groups.OnPoison(r.From(40), groups.WorldKey, aborted("second"))
	r.Meet(r.World, 10, 50, 50)
	r.Expect(`to 50 in world: poison "first\\x1b"`)
}

func TestAbortIsFinalWhateverItsReason(t *testing.T) {
	r := newRank(t)
	reason := errors.New("disk full")
	r.World.Abort(errors.Join(reason, messages.ErrLost))
	if r.Take(); !errors.Is(r.World.Err(), reason) || errors.Is(r.World.Err(), messages.ErrLost) {
		t.Errorf("%v should match its reason, and not ErrLost", r.World.Err())
	}
}

func TestSplitsPoisonStaysInTheSplit(t *testing.T) {
	r := newRank(t)
	r.Split(5, 2).Poison(aborted("no"))
	r.Expect(`
		to 60 in split1: poison "no"
		split1 is poisoned`)
}

func TestLossPoisonsOnlyTheGroupsThatWatchThePeer(t *testing.T) {
	r := newRank(t)
	watching, closedByIt, unaware := r.Split(2, 5), r.Split(2, 5), r.Split(2, 5)
	r.Meet(watching, 60)
	r.Meet(closedByIt, 60)
	r.Meet(r.World, 10, 20, 40)
	r.Groups.OnBye(r.From(60), closedByIt.Key, &wire.Bye{})
	r.Peers.Get(60).Link = nil
	r.Groups.Lose(lost(60))
	if r.World.Err() != nil || closedByIt.Err() != nil || unaware.Err() != nil {
		t.Error("a group that does not rely on the peer is poisoned")
	}
	r.Expect(`
		60 is lost
		split1 is poisoned
		split3 is poisoned`) // as soon as it watches its neighbour
}

func TestBrokenLinkIsALossOnlyToItsEnds(t *testing.T) {
	r := newRank(t)
	split := r.Split(2, 3)
	r.Meet(split, 40)
	r.Groups.OnPoison(nil, groups.WorldKey, lost(20, 40))
	r.Expect(`
		to 10 in world: poison LOST ranks={20, 40} "gone"
		to 20 in world: poison LOST ranks={20, 40} "gone"
		to 40 in world: poison LOST ranks={20, 40} "gone"
		world is poisoned`)
	r.Groups.OnPoison(nil, groups.WorldKey, lost(30, 40))
	r.Expect(`
		to 40 in split1: poison LOST ranks={30, 40} "gone"
		40 is lost
		split1 is poisoned
		to 50 in world: poison LOST ranks={20, 40} "gone"`)
}

func TestLossOfAVacantSeatIsNobodys(t *testing.T) {
	r := newRank(t)
	split := r.Split(2, 3)
	r.Groups.OnPoison(r.From(40), split.Key, lost(3))
	r.Expect("split1 is poisoned")
}

func TestNewestPoisonsOfClosedSplitsAreRemembered(t *testing.T) {
	r := newRank(t)
	var splits []*groups.Group
	for i := range 300 {
		g := r.Split(2, 3)
		r.Meet(g, 40)
		g.Poison(aborted(fmt.Sprint("cause ", i+1)))
		g.Close()
		r.Take()
		splits = append(splits, g)
	}
	for _, number := range []int{1, 44, 45, 300} {
		r.Meet(splits[number-1], 40)
	}
	r.Expect(`
		to 40 in split1: bye
		to 40 in split44: bye
		to 40 in split45: poison "cause 45"
		to 40 in split300: poison "cause 300"`)
}

func TestGoodbyeWaitsUntilDataIsAcknowledged(t *testing.T) {
	r := newRank(t)
	split := r.Split(1, 2, 3)
	r.Meet(split, 20, 40)
	contact, _ := split.Reach(40)
	contact.NoteSent(true)
	contact.BeginTransfer()
	split.Close()
	r.Expect("to 40 in split1 (low): flush")
	r.Groups.OnFlushed(r.From(40), split.Key, &wire.Flushed{})
	r.Expect("40 has seen every envelope")
	r.Pass(time.Hour) // heartbeats bound a transfer
	contact.EndTransfer()
	r.Expect("to 40 in split1 (low): flush")
	r.Groups.OnFlushed(r.From(40), split.Key, &wire.Flushed{})
	r.Expect(`
		40 has seen every envelope
		to 20 in split1: bye
		to 40 in split1: bye
		split1 is closed: ok`)
}

// closing returns a split that has sent seat 40 a message, and waits for its answer.
func closing(r *parttest.Rank) *groups.Group {
	split := r.Split(2, 3)
	r.Meet(split, 40)
	contact, _ := split.Reach(40)
	contact.NoteSent(true)
	split.Close()
	r.Expect("to 40 in split1 (low): flush")
	return split
}

func TestCloseGivesUpOnAPeerThatAcknowledgesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*parttest.Rank, *groups.Group)
		patience  time.Duration
	}{
		"silent": {func(*parttest.Rank, *groups.Group) {}, parttest.FailureTimeout},
		"still in the split": {func(r *parttest.Rank, g *groups.Group) {
			r.Groups.OnFlushed(r.From(40), g.Key, &wire.Flushed{Later: true})
		}, 2*parttest.FailureTimeout + 2*time.Second},
		"after a pause of this process": {func(r *parttest.Rank, _ *groups.Group) {
			r.Paused = time.Minute
			r.Pass(parttest.FailureTimeout)
			r.Paused = 0
		}, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRank(t)
			c.meanwhile(r, closing(r))
			r.Pass(c.patience - 1)
			r.Expect("")
			r.Pass(1)
			r.Expect(`
				to 40 in split1: poison LOST ranks={40} "rank 40 (a pid 40) is lost: it acknowledged nothing for 10s"
				split1 is poisoned
				split1 is closed: ErrLost{40}: rank 40 (a pid 40) is lost: it acknowledged nothing for 10s`)
		})
	}
}

func TestPoisonDuringCloseReportsUnacknowledgedMessages(t *testing.T) {
	r := newRank(t)
	r.Groups.OnPoison(r.From(40), closing(r).Key, aborted("no"))
	r.Expect(`
		split1 is poisoned
		split1 is closed: ErrAborted: no`)
}

func TestPoisonedGroupWaitsASecondForNeighboursThatMayNeedItsTable(t *testing.T) {
	r := newRank(t)
	r.Meet(r.World, 10, 20)
	r.World.Poison(aborted("no"))
	r.Take()
	r.World.Close()
	r.Expect("to 40 in world (low): flush")
	r.Pass(time.Second)
	r.Expect("all are closed: ok")
	r.Groups.SayGoodbye(false, nil) // which does not list a rank that saw a poison as gone
	r.Expect(`
		to root: poison "no"
		to root: bye final
		to 10: bye final
		to 20: bye final
		to 40: bye final`)
}

func TestGoodbyePassesOnWhoHasLeftHealthy(t *testing.T) {
	r := newRank(t)
	r.Groups.OnBye(r.From(20), 0, &wire.Bye{Final: true, Gone: ranges.Of(20, 60)})
	r.Groups.OnBye(r.From(10), 0, &wire.Bye{Final: true})
	r.Groups.CloseAll()
	r.Expect(`
		20, 60 has left
		10 has left
		all are closed: ok`)
	r.Groups.SayGoodbye(true, nil)
	r.Expect(`
		to root: bye final finished gone={20, 30, 60}
		to 40: bye final finished gone={20, 30, 60}`)
}

func TestSplitWatchesForItselfOnceTheWorldIsClosed(t *testing.T) {
	r := newRank(t)
	r.Split(2, 5)
	r.World.Close()
	r.Expect(`
		to root: bye
		world is closed: ok
		to 60 in split1: watch`)
	r.Groups.BriefRoot()
	r.Expect("to root: bye")
}

func TestAbandonedEpochAnswersLatecomersWithTheFirstLoss(t *testing.T) {
	r := newRank(t)
	r.Meet(r.World, 40)
	r.Groups.Lose(lost(40))
	r.Take()
	r.Groups.Abandon(r.Groups.RejoinCause())
	r.Expect("world is closed: ok")
	r.Groups.AnswerLate(r.From(60), 0)
	r.Groups.AnswerLate(r.From(60), 1234)
	r.Expect(`
		to 60 in world: poison LOST ranks={40} "gone"
		to 60 in world: poison LOST ranks={40} "gone"
		to 60 in split1: poison LOST ranks={40} "gone; rank 30 (a pid 30) then left to rejoin"`)
}

// earlyFlush begins a split, and has a peer that is through with it flush the new group.
func earlyFlush(t *testing.T) (r *parttest.Rank, split groups.Split, key uint64) {
	peer := parttest.New(t, parttest.Job{Hosts: "aaaaaa", Me: 40})
	r, key = newRank(t), peer.Split(3, 2).Key
	split = r.World.Whole.BeginSplit(1, 0)
	if !r.Groups.Defer(r.From(40), &mesh.Frame{Header: wire.Frame{Group: key, Body: &wire.Frame_Flush{Flush: &wire.Flush{}}}}) {
		t.Fatal("the ranks disagree on the split's key")
	}
	r.Expect("to 40 in split1: flushed later")
	return r, split, key
}

func TestFramesWaitForTheSplitThatMakesTheirGroup(t *testing.T) {
	r, split, _ := earlyFlush(t)
	v := split.Open([]int{3, 2})
	split.End()
	r.Logf("rank %d of seats %v", v.Rank, v.Seats([]int{0, 1}))
	r.Expect(`
		rank 1 of seats [40 30]
		from 40: flush`)
}

func TestSplitThatFailsHereAnswersWithItsParentsPoison(t *testing.T) {
	r, split, key := earlyFlush(t)
	r.World.Poison(aborted("no"))
	split.End()
	r.Take()
	r.Groups.OnFlush(r.From(40), key)
	r.Expect(`
		to 40 in split1: poison "no"
		to 40 in split1: flushed`)
}

func TestSubsetsAreNumberedWithinTheirView(t *testing.T) {
	r := parttest.New(t, parttest.Job{Hosts: "ababab", Me: 30})
	show := func(v *groups.View, err *messages.Error) *groups.View {
		if err != nil {
			r.Logf("%s", parttest.Outcome(err))
		} else {
			r.Logf("rank %d of %v, seat %d first", v.Rank, v.InGroup, v.Seat(0))
		}
		return v
	}
	outer := show(r.World.Whole.Subset([]int{5, 4, 2}, 0))
	show(outer.Subset([]int{2, 0}, 0))
	show(outer.Local(), nil)
	for _, ranks := range [][]int{{2, 30}, {2, 1, 2}, {0, 1}} {
		show(r.World.Whole.Subset(ranks, 0))
	}
	show(outer.Subset([]int{2}, -1))
	r.Expect(`
		rank 2 of [5 4 2], seat 60 first
		rank 0 of [2 5], seat 30 first
		rank 1 of [4 2], seat 50 first
		error: rank 30 is out of range for size 6
		error: rank 2 is repeated
		error: the ranks do not include the caller, rank 2
		error: tag -1 is negative`)

	id := outer.Describe().ID
	if again, _ := r.World.Whole.Subset([]int{5, 4, 2}, 0); again != outer || r.Groups.View(id) != outer {
		t.Error("the same ranks and tag give another view")
	}
	if r.World.Close(); r.Take() != nil || r.Groups.View(id) != nil {
		t.Error("a subset outlives its group")
	}
}
