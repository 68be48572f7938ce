package eviction_test

import (
	"errors"
	"testing"
	"time"

	"github.com/muster/muster/actors/rank/internal/eviction"
	"github.com/muster/muster/actors/rank/internal/parttest"
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

const timeout = 8 * time.Second

// rank is seat 10.
type rank struct {
	*parttest.Rank
	*eviction.Evictor
	*eviction.Watchdog
}

func newRank(t *testing.T, job parttest.Job) rank {
	r := rank{Rank: parttest.New(t, job)}
	r.Evictor = eviction.New(r.Groups)
	r.Watchdog = eviction.NewWatchdog(r.Evictor, r.Requests, timeout)
	return r
}

func (r rank) waitFor(kind requests.Kind, op string, seat int) *requests.Request {
	q := r.Request(kind, op, r.World.Whole)
	q.Seat = seat
	r.Requests.Wait(q, nil)
	return q
}

func (r rank) verdict(want string) {
	r.T.Helper()
	r.Take()
	if got := parttest.Outcome(r.World.Err()); got != want {
		r.T.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestRootHearsOfAnEvictionBeforeItsPoison(t *testing.T) {
	r := newRank(t, parttest.Job{Hosts: "ab"})
	for _, seat := range []int{20, 10} { // only the first counts
		if err := r.Evict(r.World.Whole, r.Peers.Member(seat), errors.New("slow disk")); err != nil {
			t.Fatal(err)
		}
	}
	r.Expect(`
		to root: evict rank=20 epoch=1 "rank 20 (b pid 20) is lost: evicted by rank 10 (a pid 10): slow disk"
		to root: poison LOST ranks={20} "rank 20 (b pid 20) is lost: evicted by rank 10 (a pid 10): slow disk"
		to 20 in world: poison LOST ranks={20} "rank 20 (b pid 20) is lost: evicted by rank 10 (a pid 10): slow disk"`)
}

func TestEvictionNeedsEveryMemberToKnowOfThem(t *testing.T) {
	r := newRank(t, parttest.Job{Hosts: "abc", Old: 30})
	want := "error{30}: rank 30 (c pid 30) runs an older release of muster: it has protocol level 1, and evict needs 2"
	if got := parttest.Outcome(r.Evict(r.World.Whole, r.Peers.Member(20), nil)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	r.verdict("ok")
}

func TestRankInNoCallIsEvictedAfterTheTimeout(t *testing.T) {
	r := newRank(t, parttest.Job{Hosts: "ab"})
	r.waitFor(requests.Recv, "recv", 20)
	r.Pass(timeout - 1)
	r.Expect("")
	r.Pass(timeout / 2)
	r.Expect("to 20: are_you_busy") // only once until it answers
	r.OnAnswer(r.From(20), &wire.Busy{})
	r.verdict("ErrLost{20}: rank 20 (b pid 20) is lost: it is stuck in its own code, and has kept rank 10 (a pid 10) waiting in recv for 12s (StuckTimeout is 8s)")
}

func TestRankInACallIsEvictedAfterTwiceTheTimeout(t *testing.T) {
	r := newRank(t, parttest.Job{Hosts: "ab"})
	r.waitFor(requests.Send, "send", 20)
	for range 7 {
		r.Pass(timeout / 4)
		r.OnAnswer(r.From(20), &wire.Busy{InCall: true})
	}
	r.Pass(timeout/4 - 1)
	r.verdict("ok")
	r.Pass(1)
	r.verdict("ErrLost{20}: rank 20 (b pid 20) is lost: it is stuck, and has kept rank 10 (a pid 10) waiting in send for 16s (StuckTimeout is 8s)")
}

func TestFrozenRankIsEvictedBeforeThoseThatWaitForIt(t *testing.T) {
	r := newRank(t, parttest.Job{Hosts: "ab"})
	r.waitFor(requests.Recv, "recv", 20)
	r.Pass(3*timeout/2 - 1)
	r.verdict("ok")
	r.Pass(1)
	r.verdict("ErrLost{20}: rank 20 (b pid 20) is lost: it is stuck, does not answer, and has kept rank 10 (a pid 10) waiting in recv for 12s (StuckTimeout is 8s)")
}

// enteredByAll is a collective that waits for seat 20, which has entered it.
type enteredByAll struct{ requests.Task }

func (enteredByAll) Withdraw() (late bool) { return false }
func (enteredByAll) WaitsFor() ranges.Set  { return ranges.Of(20) }
func (enteredByAll) HeldUpBy() requests.Holdup {
	return requests.Holdup{Entered: []int{20}, Certain: true}
}

func TestRankThatHasEnteredIsEvictedOnlyIfItFreezes(t *testing.T) {
	r := newRank(t, parttest.Job{Hosts: "ab"})
	r.Requests.Wait(r.Request(requests.Collective, "barrier", r.World.Whole), enteredByAll{})
	for i := range 12 {
		r.Pass(timeout / 4)
		r.OnAnswer(r.From(20), &wire.Busy{InCall: i%2 == 0})
	}
	r.verdict("ok")
	r.Pass(timeout)
	r.verdict("ErrLost{20}: rank 20 (b pid 20) is lost: it is stuck, does not answer, and has kept rank 10 (a pid 10) waiting in barrier for 29s (StuckTimeout is 8s)")
}

func TestAnswerAfterTheWaitHasEndedEvictsNobody(t *testing.T) {
	r := newRank(t, parttest.Job{Hosts: "ab"})
	q := r.waitFor(requests.Recv, "recv", 20)
	r.Pass(timeout)
	r.Requests.Answer(q, messages.Reply{})
	r.waitFor(requests.Recv, "recv", 20)
	r.OnAnswer(r.From(20), &wire.Busy{})
	r.verdict("ok")
}

func TestRankThatWasHeldUpGetsTimeToCatchUp(t *testing.T) {
	r := newRank(t, parttest.Job{Hosts: "abc"})
	q := r.waitFor(requests.Recv, "recv", 20)
	r.Pass(timeout * 7 / 8)
	r.Requests.Answer(q, messages.Reply{})
	r.Pass(timeout/2 - 1)
	r.Take()
	r.OnQuestion(r.From(30), false)
	r.Expect("to 30: busy in_call")
	r.Pass(1)
	r.OnQuestion(r.From(30), false)
	r.Expect("to 30 (low): busy")
}

func TestSomeWaitsDoNotCount(t *testing.T) {
	r := newRank(t, parttest.Job{Hosts: "ab"})
	r.waitFor(requests.Recv, "recv", messages.AnyRank)
	r.waitFor(requests.Recv, "recv", 10)
	r.waitFor(requests.Call, "call", 20)
	r.waitFor(requests.Collective, "finish", 20).Patient = true
	started := r.waitFor(requests.Recv, "recv", 20)
	r.Requests.Attend(started, false)
	r.Pass(3 * timeout)
	r.Expect("")

	r.Requests.Attend(started, true)
	r.Pass(timeout - 1)
	r.Expect("")
	r.Pass(1)
	r.Expect("to 20: are_you_busy")
}

func TestTimeInWhichThisProcessStoodStillIsNoWait(t *testing.T) {
	r := newRank(t, parttest.Job{Hosts: "ab"})
	r.waitFor(requests.Recv, "recv", 20)
	r.Clock.Set(r.Clock.Now().Add(3 * timeout))
	r.Clock.FireNext()
	r.Pass(timeout - 1)
	r.Expect("")
}

func TestRankIsInACallWhileItWaitsOrHasEnteredACollective(t *testing.T) {
	r := newRank(t, parttest.Job{Hosts: "ab"})
	r.Requests.Attend(r.waitFor(requests.Recv, "recv", 20), false)
	r.OnQuestion(r.From(20), r.Requests.InCall())
	r.Requests.Attend(r.waitFor(requests.Collective, "all-reduce", messages.AnyRank), false)
	r.OnQuestion(r.From(20), r.Requests.InCall())
	r.Expect(`
		to 20 (low): busy
		to 20: busy in_call`)
}
