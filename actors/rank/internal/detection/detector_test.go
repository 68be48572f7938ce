package detection_test

import (
	"errors"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/rank/internal/detection"
	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/parttest"
	"github.com/muster/muster/internal/logging"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
)

// rank is seat 10. In every test, the suspect is seat 20.
type rank struct {
	*parttest.Rank
	*detection.Detector
}

func newRank(t *testing.T, hosts string, contacts ...int) rank {
	r := rank{Rank: parttest.New(t, parttest.Job{Hosts: hosts})}
	r.Detector = detection.New(r.Groups, logging.New(zerolog.Nop()))
	r.OnNews = func(news groups.News) {
		switch news.What {
		case groups.PeerLost:
			r.OnLost(news.Peer)
		case groups.PeersLeft:
			r.OnLeft(news.Seats)
			r.Logf("%v has left", news.Seats)
		}
	}
	r.Meet(r.World, contacts...)
	return r
}

func (r rank) down(seat int, reason mesh.Reason, trouble string) {
	r.OnDown(r.Link(seat), &mesh.Down{Reason: reason, Err: errors.New(trouble)})
}

func (r rank) result(finding wire.ProbeResult_Finding, fromRoot bool) {
	r.OnResult(&wire.ProbeResult{Rank: 20, Finding: finding}, fromRoot)
}

// verdict compares the world's error with want, and skips the frames that spread it.
func (r rank) verdict(want string) {
	r.T.Helper()
	r.Take()
	if got := parttest.Outcome(r.World.Err()); got != want {
		r.T.Errorf("got  %s\nwant %s", got, want)
	}
}

// verdictAfter also checks that there is none any sooner.
func (r rank) verdictAfter(wait time.Duration, want string) {
	r.T.Helper()
	r.Pass(wait - 1)
	r.verdict("ok")
	r.Pass(1)
	r.verdict(want)
}

const wentAway = "ErrLost{20}: rank 20 (b pid 20) is lost: its process went away without closing"

func TestKilledPeerIsLostOnceTheRootAgrees(t *testing.T) {
	r := newRank(t, "abc", 20, 30)
	r.down(20, mesh.Broken, "reset")
	r.Expect(`
		to root: probe rank=20 "reset"
		to 20: ping suspected
		to 30: probe rank=20 "reset"`)
	r.down(20, mesh.Refused, "refused")
	r.result(wire.ProbeResult_UNREACHABLE, false)
	r.Expect("")
	r.result(wire.ProbeResult_UNREACHABLE, true)
	r.Expect(`
		to root: poison LOST ranks={20} "rank 20 (b pid 20) is lost: its process went away without closing"
		to 30 in world: poison LOST ranks={20} "rank 20 (b pid 20) is lost: its process went away without closing"`)
	if r.Peers.Get(20).Suspected || !r.Clock.Next().IsZero() {
		t.Error("the suspicion outlasts its verdict")
	}
}

func TestWithoutARootAWitnessWillDo(t *testing.T) {
	r := newRank(t, "abc", 20, 30)
	r.down(20, mesh.Refused, "refused")
	r.OnRootLost(false)
	r.verdict("ok")
	r.result(wire.ProbeResult_UNREACHABLE, false)
	r.verdict(wentAway)
}

func TestWitnessThatDiesIsNotWaitedFor(t *testing.T) {
	r := newRank(t, "abc", 20, 30)
	r.Root.Gone = true
	r.down(20, mesh.Refused, "refused")
	r.verdict("ok")
	r.down(30, mesh.Broken, "reset")
	r.verdict(wentAway)
}

func TestVerdictComesAfterASecondIfNobodyAnswers(t *testing.T) {
	for want, down := range map[string]*mesh.Down{
		"its link broke, and it does not answer": {Reason: mesh.Broken},
		"its process went away without closing":  {Reason: mesh.Refused},
		"it stopped without closing":             {Reason: mesh.Refused, Remote: parttest.Port(20)},
	} {
		r := newRank(t, "abc", 20, 30)
		down.Err = errors.New("trouble")
		r.OnDown(r.Link(20), down)
		r.verdictAfter(time.Second, "ErrLost{20}: rank 20 (b pid 20) is lost: "+want)
	}
}

func TestSuspectThatAnswersMakesTheLinkBroken(t *testing.T) {
	for _, answer := range []func(rank){
		func(r rank) { r.result(wire.ProbeResult_ALIVE, false) },
		func(r rank) { r.OnPong(r.From(20)) },
	} {
		r := newRank(t, "abc", 20, 30)
		r.down(20, mesh.Broken, "reset")
		answer(r)
		r.verdict("ErrLost{10, 20}: the link from rank 10 (a pid 10) to rank 20 (b pid 20) at b:20 is broken, though both are alive: reset")
	}
}

func TestSuspectThatHasClosedIsNoLoss(t *testing.T) {
	r := newRank(t, "abc", 20, 30)
	r.down(20, mesh.Refused, "refused")
	r.Take()
	r.OnResult(&wire.ProbeResult{Rank: 20, Finding: wire.ProbeResult_CLOSED, Gone: ranges.Of(20)}, true)
	r.Pass(time.Minute)
	r.Expect("20 has left")
}

func TestLinkThatNoGroupNeedsRaisesNoSuspicion(t *testing.T) {
	r := newRank(t, "abc", 20, 30)
	r.Groups.OnBye(r.From(20), groups.WorldKey, &wire.Bye{})
	r.down(20, mesh.Broken, "reset")
	r.Pass(time.Minute)
	r.Expect("")
}

func TestUnlinkedRankThatRefusesHasClosedUnlessPoisonComes(t *testing.T) {
	for wait, root := range map[time.Duration]func(*parttest.Root){
		2 * time.Second:                       func(root *parttest.Root) { root.Gone = true },
		parttest.FailureTimeout + time.Second: func(root *parttest.Root) { root.Silent = true },
	} {
		r := newRank(t, "abc", 30)
		root(&r.Root)
		r.World.Watch(20)
		r.Peers.Get(20).Aware = false
		r.down(20, mesh.Refused, "refused")
		r.Take()
		r.Pass(wait - 1)
		r.Expect("")
		r.Pass(1)
		r.Expect("20 has left")
	}
}

func TestWitnessesOnTheSuspectsHostComeLast(t *testing.T) {
	r := newRank(t, "abbbbcd", 20, 30, 40, 50, 60, 70)
	r.Peers.Get(70).OutOfTouch = true
	r.down(20, mesh.Silent, "silent")
	r.Expect(`
		to root: probe rank=20 "silent"
		to 30: probe rank=20 "silent"
		to 40: probe rank=20 "silent"
		to 60: probe rank=20 "silent"`)
}

func TestVerdictsInSilence(t *testing.T) {
	const (
		plain  = "ErrLost{20}: rank 20 (b pid 20) is lost: silent for 10s"
		unsure = plain + "; rank 10 (a pid 10) hears nothing from ranks 30, 40 either, so it may itself be cut off"
		cutOff = "ErrLost{10}: rank 10 (a pid 10) is lost: it is cut off: it hears neither the root nor ranks 20, 30, 40, on 2 other hosts"
	)
	rootGone := func(r rank) { r.OnRootLost(false) }
	for name, c := range map[string]struct {
		hosts     string
		meanwhile func(rank)
		want      string
	}{
		"several hosts and the root":      {"abcc", func(rank) {}, cutOff},
		"the root falls silent meanwhile": {"abcc", func(r rank) { r.OnRootLost(true) }, cutOff},
		"a witness falls silent too":      {"abcc", func(r rank) { r.down(30, mesh.Silent, "silent for 10s") }, cutOff},
		"several hosts and no root":       {"abcc", rootGone, unsure},
		"its own host among them":         {"abca", func(rank) {}, unsure},
		"one host and the root":           {"abbb", func(rank) {}, unsure},
		"one host and no root":            {"abbb", rootGone, plain + ", as is all else on that host (ranks 30, 40)"},
		"a witness answers":               {"abcc", func(r rank) { r.result(wire.ProbeResult_UNKNOWN, false) }, plain},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRank(t, c.hosts, 20, 30, 40)
			r.down(20, mesh.Silent, "silent for 10s")
			c.meanwhile(r)
			r.verdictAfter(500*time.Millisecond, c.want)
		})
	}
}

func TestLastLinkToFallSilentIsNotBlamedForWantOfWitnesses(t *testing.T) {
	r := newRank(t, "abcc", 20, 30, 40)
	r.Root.Silent = true
	for _, seat := range []int{20, 30, 40} {
		r.down(seat, mesh.Silent, "silent for 10s")
	}
	r.verdictAfter(500*time.Millisecond,
		"ErrLost{10}: rank 10 (a pid 10) is lost: it is cut off: it hears neither the root nor ranks 20, 30, 40, on 2 other hosts")
}

func TestPauseTakesTheBlameUnlessADeathIsEvident(t *testing.T) {
	const paused = "ErrLost{10}: rank 10 (a pid 10) is lost: it was paused for "
	for name, c := range map[string]struct {
		pause  time.Duration
		reason mesh.Reason
		root   wire.ProbeResult_Finding
		want   string
	}{
		"the peer is alive":         {12 * time.Second, mesh.Broken, wire.ProbeResult_ALIVE, paused + "12s"},
		"it may have given up":      {12 * time.Second, mesh.Refused, wire.ProbeResult_UNKNOWN, paused + "12s"},
		"the root finds it dead":    {12 * time.Second, mesh.Refused, wire.ProbeResult_UNREACHABLE, wentAway},
		"the peer ignores a ping":   {7 * time.Second, mesh.Broken, wire.ProbeResult_UNKNOWN, "ErrLost{20}: rank 20 (b pid 20) is lost: its link broke, and it does not answer"},
		"too short to give up over": {7 * time.Second, mesh.Refused, wire.ProbeResult_UNKNOWN, wentAway},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRank(t, "abc", 20, 30)
			r.Paused = c.pause
			r.down(20, c.reason, "trouble")
			r.Paused = 0 // the suspicion remembers it
			r.result(c.root, true)
			r.Pass(time.Second)
			r.verdict(c.want)
		})
	}
}

func TestPausedRankAsksWitnessesOnlyAboutARefusal(t *testing.T) {
	r := newRank(t, "abc", 20, 30)
	r.Paused = 9 * time.Second
	r.down(20, mesh.Broken, "closed")
	r.Expect("to 20: ping suspected")
	r.down(20, mesh.Refused, "refused")
	r.Expect(`
		to root: probe rank=20 "closed"
		to 30: probe rank=20 "closed"`)
}

func TestDeadlineThatPassesInAPauseGivesTheWitnessesTheirTimeAgain(t *testing.T) {
	r := newRank(t, "abc", 20, 30)
	r.down(20, mesh.Refused, "refused")
	r.Clock.Set(r.Clock.Now().Add(3 * time.Second))
	r.verdictAfter(500*time.Millisecond, wentAway)
}

func TestRankThatIsShortOfDescriptorsBlamesItself(t *testing.T) {
	r := newRank(t, "ab", 20)
	r.OnDown(r.Link(20), &mesh.Down{Reason: mesh.Local, Err: syscall.EMFILE})
	r.verdict("ErrLost{10}: rank 10 (a pid 10) is lost: too many open files; a rank needs one connection for each peer that it talks to, so up to 46 descriptors")
}

func TestSuspectSaysThatItWasPausedBeforeItAnswers(t *testing.T) {
	r := newRank(t, "ab", 20)
	r.OnPing(r.From(20))
	r.Expect("to 20: pong")
	r.Paused = 12 * time.Second
	r.OnPing(r.From(20))
	r.Expect(`
		to root: poison LOST ranks={10} "rank 10 (a pid 10) is lost: it was paused for 12s"
		to 20 in world: poison LOST ranks={10} "rank 10 (a pid 10) is lost: it was paused for 12s"
		to 20: pong`)
}

// witness returns a rank that seats 30 and 40 have asked about the suspect.
func witness(t *testing.T) rank {
	r := newRank(t, "abcd", 30, 40)
	r.OnProbe(r.From(30), &wire.Probe{Rank: 20, Trouble: "reset"})
	r.OnProbe(r.From(40), &wire.Probe{Rank: 20, Trouble: "silent"})
	r.Expect(`
		to 20: ping suspected
		to 30: probe_result rank=20
		to 40: probe_result rank=20`) // no finding yet, but a sign of life
	return r
}

func TestWitnessReportsASuspectThatItCannotReach(t *testing.T) {
	r := witness(t)
	r.down(20, mesh.Refused, "refused")
	r.Expect(`
		to 30: probe_result rank=20 UNREACHABLE
		to 40: probe_result rank=20 UNREACHABLE`)
}

func TestWitnessReportsAGoodbye(t *testing.T) {
	r := witness(t)
	r.Groups.OnBye(r.From(20), 0, &wire.Bye{Final: true, Gone: ranges.Of(20)})
	r.Expect(`
		to 30: probe_result rank=20 CLOSED gone={20}
		to 40: probe_result rank=20 CLOSED gone={20}
		20 has left`)
	r.OnProbe(r.From(30), &wire.Probe{Rank: 20})
	r.Expect("to 30: probe_result rank=20 CLOSED gone={20}")
}

func TestWitnessOfALiveSuspectPoisonsTheWorldItself(t *testing.T) {
	r := witness(t)
	r.OnPong(r.From(20))
	if got := strings.Join(r.Take()[:2], "; "); got != "to 30: probe_result rank=20 ALIVE; to 40: probe_result rank=20 ALIVE" {
		t.Errorf("it first sent %s", got)
	}
	r.verdict("ErrLost{20, 30}: the link from rank 30 (c pid 30) to rank 20 (b pid 20) at b:20 is broken, though both are alive: reset")
}

func TestProbeOfNoPeerIsIgnored(t *testing.T) {
	r := newRank(t, "abc", 30)
	for _, seat := range []uint32{1, 10, 15} {
		r.OnProbe(r.From(30), &wire.Probe{Rank: seat})
	}
	r.Expect("")
}
