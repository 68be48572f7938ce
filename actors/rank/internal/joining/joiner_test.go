package joining_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/rank/internal/joining"
	"github.com/muster/muster/actors/rank/internal/parttest"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/logging"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// The epoch has seats 10, 20 and 30 of 40, and the rank under test gets seat 20.
const hosts, seats = "abc", 40

// rank is a joiner and its network.
type rank struct {
	*parttest.Transcript
	*joining.Joiner

	link      *rootLink
	up        bool
	port      uint32
	listenErr error
	epochID   uint64 // while it is in one
}

// rootLink shortens check-ins.
type rootLink struct {
	*parttest.Link
	transcript *parttest.Transcript
	level      wire.Level
	remote     uint64
}

func (l *rootLink) Level() wire.Level { return l.level }
func (l *rootLink) Remote() uint64    { return l.remote }

func (l *rootLink) Send(lane mesh.Lane, frame *wire.Frame, payload []byte) {
	if in := frame.GetCheckIn(); in != nil {
		seat := fmt.Sprint(frame.GetRank())
		if in.GetAnySeat() {
			seat = "any"
		}
		l.transcript.Logf("check in for seat %s from port %d, after epoch %d, in epoch id %d", seat, frame.GetFrom(), in.GetEpoch(), frame.GetEpochId())
	} else {
		l.Link.Send(lane, frame, payload)
	}
}

func (r *rank) RootLink() (joining.RootLink, bool) {
	if r.link == nil {
		r.Logf("dial")
		r.link = &rootLink{r.NewLink(0), r.Transcript, wire.OwnLevel, 1}
	}
	return r.link, r.up
}

func (r *rank) Listen() (mesh.Address, error) { return mesh.Address{Endpoint: 20}, r.listenErr }
func (r *rank) DropPort()                     { r.Logf("drop port %d", r.port) }

func (r *rank) NewPort() uint32 {
	r.port++
	return r.port
}

// newRank returns one that has begun to join, and to dial.
func newRank(t *testing.T, wants int, timeout time.Duration) *rank {
	r := &rank{Transcript: parttest.NewTranscript(t), port: parttest.Port(20) - 1}
	r.Joiner = joining.New(joining.Config{
		Identity: joining.Identity{Host: "b", PID: 20}, Claim: joining.Claim{Wants: wants, Seats: seats, MinSize: seats}, RootAddr: "root:1",
		Network: r, Tables: &joining.TableUser{System: &actor.ActorSystem{}}, Clock: &r.Clock, Log: logging.New(zerolog.Nop()),
	})
	r.Settle = r.settle
	r.Begin(timeout)
	r.Expect("dial")
	return r
}

// waiting returns one that has checked in, with a minute to wait.
func waiting(t *testing.T) *rank {
	r := newRank(t, 20, time.Minute)
	r.rootUp()
	r.Expect("check in for seat 20 from port 1020, after epoch 0, in epoch id 0")
	return r
}

// joined returns one that is in epoch 1.
func joined(t *testing.T) *rank {
	r := waiting(t)
	r.table()
	r.Expect("epoch 1 has formed, with seat 20 and 0 early events")
	return r
}

func (r *rank) settle() {
	for news, ok := r.TakeNews(); ok; news, ok = r.TakeNews() {
		switch {
		case news.Failed != nil:
			r.Logf("%s", parttest.Outcome(news.Failed))
			r.Stop()
		case news.Formed != nil:
			r.epochID = news.Formed.ID
			r.Logf("epoch %d has formed, with seat %d and %d early events", news.Formed.Table.Epoch, r.Seat, len(news.Formed.Early))
		default:
			r.CheckIn(r.epochID)
		}
	}
}

func (r *rank) rootUp() {
	r.up = true
	r.Root.OnUp(r.link)
}

func (r *rank) rootDown(reason mesh.Reason) {
	link := r.link
	r.link, r.up = nil, false
	r.OnRootDown(link, &mesh.Down{Reason: reason, Err: errors.New("trouble")})
}

func (r *rank) refused(kind wire.Refusal_Kind, blamed []int, text string) {
	if err := r.OnRefusal(fault.Refusal(kind, blamed, "%s", text)); err.Err.Error() != text {
		r.T.Errorf("the refusal reads %q, want %q", err, text)
	}
}

func (r *rank) rejoin() {
	r.epochID = 0
	r.Begin(time.Minute)
}

func (r *rank) frame(f *mesh.Frame) {
	if f.Header.EpochId = parttest.EpochID; r.OnEarlyFrame(f) {
		r.Logf("ask the sender for the table")
	}
}

func (r *rank) tableOf(payload []byte) {
	r.frame(&mesh.Frame{Header: wire.Frame{Body: &wire.Frame_Table{Table: &wire.Formed{Epoch: 1}}}, Payload: payload})
}

func (r *rank) table() { r.tableOf(parttest.Encode(hosts, 0)) }

func (r *rank) formed() {
	r.frame(&mesh.Frame{Header: wire.Frame{Body: &wire.Frame_Formed{Formed: &wire.Formed{Epoch: 1}}}})
}

func (r *rank) watched() {
	r.frame(&mesh.Frame{Header: wire.Frame{Body: &wire.Frame_Watch{Watch: &wire.Watch{}}}})
}

var progress = &wire.Progress{Present: 2, Missing: ranges.Of(30), Text: "missing 30"}

const freesItsSeat = "to root: poll leaving\n"

func TestEachEpochIsJoinedFromANewPort(t *testing.T) {
	r := joined(t)
	r.Pass(time.Hour)
	r.rejoin()
	r.Expect("check in for seat 20 from port 1021, after epoch 1, in epoch id 0")
}

func TestMissingRootIsDialedEverLessOftenUntilTheDeadline(t *testing.T) {
	r := newRank(t, 20, time.Minute)
	var lines []string
	for range time.Minute / time.Millisecond {
		if r.link != nil {
			r.rootDown(mesh.Refused)
		}
		r.Pass(time.Millisecond)
		lines = append(lines, r.Take()...)
	}
	if dials := len(lines) - 1; dials < 80 || dials > 180 {
		t.Errorf("it has dialed %d times in a minute, want about 125", dials)
	}
	if got, want := lines[len(lines)-1], "ErrNoRoot: no root at root:1 after 1m0s: trouble"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestDialThatMayYetBeRefusedIsNotUnanswered(t *testing.T) {
	r := joined(t)
	r.rootDown(mesh.Broken)
	for ms := 0; ms < 2000 && !r.Root.Dialing(); ms++ { // the pause is random
		r.Pass(time.Millisecond)
	}
	if !r.Root.Dialing() || r.Root.Unanswered() {
		t.Errorf("at first, Dialing is %v and Unanswered %v", r.Root.Dialing(), r.Root.Unanswered())
	}
	if r.Pass(time.Second); !r.Root.Unanswered() {
		t.Error("a dial of a second does not count as unanswered")
	}
	r.Expect("dial")
}

func TestMemberChecksInWithANewRootAndOutlivesItsRejection(t *testing.T) {
	r := joined(t)
	r.rootDown(mesh.Broken)
	if r.Root.Dialing() {
		t.Error("a root that has hung up counts as silent")
	}
	r.Pass(time.Second)
	r.rootUp()
	r.Expect(`
		dial
		check in for seat 20 from port 1020, after epoch 1, in epoch id 77`)
	r.refused(wire.Refusal_REJECTED, nil, "another job")
	r.Expect("")
}

func TestFailuresThatEndJoiningAtOnce(t *testing.T) {
	for want, event := range map[string]func(*rank){
		"ErrRejected: rejected by the root at root:1: trouble":             func(r *rank) { r.rootDown(mesh.Rejected) },
		"ErrNoRoot{20}: rank 20 (b pid 20) cannot reach the root: trouble": func(r *rank) { r.rootDown(mesh.Local) },
		"error{20}: cannot listen: no port\n" + freesItsSeat: func(r *rank) {
			r.listenErr = errors.New("no port")
			r.CheckIn(0)
		},
		"ErrRejected{20}: two claims\n" + freesItsSeat: func(r *rank) {
			r.refused(wire.Refusal_REJECTED, []int{20}, "two claims")
		},
		"ErrRejected: cannot read the table of ranks: the table has the wrong size\n" + freesItsSeat: func(r *rank) { r.tableOf(nil) },
		"ErrRejected: the table of epoch 1 does not have this rank\n" + freesItsSeat:                 func(r *rank) { r.tableOf(parttest.Encode("a", 0)) },
	} {
		r := waiting(t)
		event(r)
		r.Pass(time.Hour)
		r.Expect(want)
	}
}

func TestRankThatGivesUpAsksWhoIsMissing(t *testing.T) {
	for want, event := range map[string]func(*rank){
		"error{30}: 2 of 40 ranks after 0s; missing 30\n" + freesItsSeat:                func(r *rank) { r.OnProgress(progress) },
		"ErrNoRoot: no root at root:1 after 300ms: it does not answer\n" + freesItsSeat: func(r *rank) { r.Pass(time.Second) },
		"ErrNoRoot: no root at root:1 after 0s: trouble":                                func(r *rank) { r.rootDown(mesh.Broken) },
		"epoch 1 has formed, with seat 20 and 0 early events":                           (*rank).table,
		"to root: want_table": func(r *rank) { r.formed(); r.Pass(0) }, // it has no time for its neighbours
	} {
		r := waiting(t)
		r.GiveUp(context.Canceled)
		r.Expect(freesItsSeat)
		event(r)
		r.Expect(want)
	}
}

func TestErrorKeepsTheLastProgressOfARootThatWentAway(t *testing.T) {
	r := waiting(t)
	r.Pass(3 * time.Second)
	r.OnProgress(progress)
	r.rootDown(mesh.Broken)
	r.GiveUp(context.Canceled)
	r.Expect(`
		to root: poll
		ErrNoRoot{30}: 2 of 40 ranks after 3s; missing 30; then the root at root:1 went away: trouble`)
}

func TestLargeTableComesFromANeighbourOrElseTheRoot(t *testing.T) {
	r := waiting(t)
	r.OnEarlyDown(&mesh.Down{}) // of no link that this epoch has used
	r.formed()
	r.watched()
	r.watched()
	r.OnEarlyDown(&mesh.Down{})
	r.Expect("ask the sender for the table")
	r.Pass(1100 * time.Millisecond)
	r.table()
	r.Expect(`
		to root: want_table
		epoch 1 has formed, with seat 20 and 3 early events`)
}

func TestRanksOfOneActorSystemFetchOneTable(t *testing.T) {
	first, second := waiting(t), waiting(t)
	shared := make(chan uint64)
	*second.Tables = joining.TableUser{System: first.Tables.System, Shared: func(id uint64) { shared <- id }}
	first.watched()
	second.watched()
	first.table()
	first.Expect(`
		ask the sender for the table
		epoch 1 has formed, with seat 20 and 1 early events`)
	second.OnTableShared(<-shared)
	second.Expect("epoch 1 has formed, with seat 20 and 1 early events")
}

func TestRejoinFailsOnceNoEpochCanForm(t *testing.T) {
	for want, event := range map[string]func(*rank){
		"ErrFinished: the job is over: every rank has finished its work": func(r *rank) {
			r.OnPeerClosed(messages.Member{Rank: 30})
			r.OnFinished()
		},
		"ErrEvicted{20}: replaced": func(r *rank) { r.refused(wire.Refusal_EVICTED, []int{20}, "replaced") },
	} {
		r := joined(t)
		event(r)
		r.Expect("")
		r.rejoin()
		r.Expect(want)
	}
}

func TestRootGetsAMomentToSayWhyAPeerHasClosed(t *testing.T) {
	for want, event := range map[string]func(*rank){
		"ErrPeerClosed{30}: rank 30 (c pid 30) has closed, so the group cannot form again": func(r *rank) { r.Pass(300 * time.Millisecond) },
		"ErrAborted: the job was ended": func(r *rank) {
			r.refused(wire.Refusal_ABORTED, nil, "the job was ended")
		},
	} {
		r := joined(t)
		r.OnPeerClosed(messages.Member{Rank: 30, Host: "c", PID: 30})
		r.rejoin()
		r.Expect("check in for seat 20 from port 1021, after epoch 1, in epoch id 0")
		event(r)
		r.Expect(want + "\n" + freesItsSeat)
	}
}

func TestSpareWaitsInSilenceAndLearnsItsSeatFromTheTable(t *testing.T) {
	r := newRank(t, messages.AnyRank, 0)
	r.rootUp()
	r.Expect("check in for seat any from port 1020, after epoch 0, in epoch id 0")
	r.OnProgress(&wire.Progress{Spare: true})
	r.Pass(24 * time.Hour)
	r.table()
	r.Expect("epoch 1 has formed, with seat 20 and 0 early events")
}

func TestElasticRankLeavesNoClaimAtAnEarlierRoot(t *testing.T) {
	r := newRank(t, messages.AnyRank, 0)
	r.rootUp()
	r.Confirm(1)
	r.Take()
	r.moveToAnotherRoot()
	r.Expect(`
		dial
		drop port 1020
		check in for seat any from port 1021, after epoch 0, in epoch id 0`)
}

func TestElasticRankNamesARootOfTheFirstRelease(t *testing.T) {
	r := newRank(t, messages.AnyRank, 0)
	r.link.level = wire.FirstLevel
	r.rootUp()
	r.Expect("ErrRejected: the root at root:1 runs an older release of muster: it has protocol level 1, " +
		"and MinSize, AnyRank or StuckTimeout needs 2\n" + freesItsSeat)
}
