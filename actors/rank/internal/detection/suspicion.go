package detection

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/actors/rank/internal/clock"
	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/internal/probe"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
)

const (
	maxWitnesses = 3
	// Witnesses get less time after a silence, which has taken long already.
	probeTime        = groups.VerdictTime
	silenceProbeTime = probeTime / 2
)

// suspicion is the evidence on one peer whose link has failed.
type suspicion struct {
	detector          *Detector
	peer              *peers.Peer
	first             *mesh.Down
	began             time.Time
	deadline          clock.Timer
	due               time.Time // of the deadline
	extended, resumed bool
	// paused is how long this process had just stood still, if it had.
	paused time.Duration
	// refused is set once nobody listens at the peer's address.
	refused bool

	witnesses                     []int // seats
	asked, awaitsRoot, rootSilent bool
	// answered is set once any witness has, and the others if it found the peer unreachable.
	answered, rootAgrees, witnessAgrees bool
}

func (d *Detector) suspect(p *peers.Peer, down *mesh.Down) {
	s := &suspicion{
		detector: d, peer: p, first: down, began: d.clock.Now(),
		refused: down.Reason == mesh.Refused, awaitsRoot: d.peers.Root.Up(), witnesses: d.chooseWitnesses(p),
	}
	if d.suspicions == nil {
		d.suspicions = map[int]*suspicion{}
	}
	d.suspicions[p.Seat], p.Suspected = s, true
	s.deadline.Fire = s.onDeadline
	if s.silent() {
		s.wait(silenceProbeTime)
	} else {
		s.wait(probeTime)
	}
	d.log.Post(d.log.Debug().Int("peer", p.Seat).Err(down.Err), "lost touch")

	// A peer that hangs up on a paused rank is alive, and a witness that found so would
	// blame both ends. After a pause, witnesses are therefore asked only about a refusal.
	if down.Reason != mesh.Broken || d.groups.Paused() == 0 {
		s.askWitnesses()
	}
	if down.Reason == mesh.Broken {
		d.peers.Tell(p, 0, probe.Ping())
	}
	if s.silent() && len(s.witnesses) == 0 {
		s.witnesses = d.silentBeside(p)
	}
	s.judge(false)
}

// silentBeside returns the other suspects that have fallen silent, with no word from
// any witness. They count as witnesses that do not answer. Otherwise a rank that is
// cut off would blame the last of its links to fall silent, for want of anyone to ask.
func (d *Detector) silentBeside(suspect *peers.Peer) (seats []int) {
	for seat, s := range ordered.All(d.suspicions) {
		if s.silent() && !s.answered && d.peers.Endpoint(seat) != d.peers.Endpoint(suspect.Seat) {
			seats = append(seats, seat)
		}
	}
	return seats
}

func (s *suspicion) askWitnesses() {
	if s.asked {
		return
	}
	s.asked = true
	d := s.detector
	request := &wire.Frame_Probe{Probe: &wire.Probe{Rank: uint32(s.peer.Seat), Trouble: s.trouble()}}
	d.peers.TellRoot(&wire.Frame{Body: request})
	for _, seat := range s.witnesses {
		d.peers.Tell(d.peers.Get(seat), 0, &wire.Frame{Body: request})
	}
}

// chooseWitnesses takes connected peers, those on the suspect's host last: they may
// have gone down with it.
func (d *Detector) chooseWitnesses(suspect *peers.Peer) []int {
	var far, near []int
	mine, theirs := d.peers.Endpoint(d.peers.Seat), d.peers.Endpoint(suspect.Seat)
	for _, w := range d.peers.All() {
		switch {
		case len(far) == maxWitnesses:
			return far
		case w.Link == nil || w.OutOfTouch || w.Loss != nil || d.peers.Left.Has(w.Seat):
		case w.Link.Peer() == mine || w.Link.Peer() == theirs: // it would only see what this rank sees
		case d.peers.Host(w.Seat) != d.peers.Host(suspect.Seat):
			far = append(far, w.Seat)
		case len(near) < maxWitnesses:
			near = append(near, w.Seat)
		}
	}
	return append(far, near[:min(len(near), maxWitnesses-len(far))]...)
}

func (s *suspicion) silent() bool {
	return s.first.Reason == mesh.Silent || s.first.Reason == mesh.Unreachable
}

func (s *suspicion) trouble() string { return fault.Text(s.first.Err.Error()) }

func (s *suspicion) wait(limit time.Duration) {
	s.due = s.detector.clock.Now().Add(limit)
	s.detector.clock.After(&s.deadline, limit)
}

// onDeadline gives the witnesses their time once more if this process stood still
// through it: their results may be waiting to be read.
func (s *suspicion) onDeadline() {
	if d := s.detector; !s.resumed && d.clock.Since(s.due) > silenceProbeTime {
		s.resumed, s.paused = true, max(s.paused, d.groups.Paused())
		s.wait(silenceProbeTime)
		return
	}
	s.judge(true)
}

// judge gives a verdict if the evidence is enough, or the time is up.
func (s *suspicion) judge(overdue bool) {
	d := s.detector
	if s.peer.Loss != nil || d.peers.Left.Has(s.peer.Seat) {
		return // settled, and about to be cleared
	}
	s.paused = max(s.paused, d.groups.Paused())
	// A peer that does not know of this rank may have closed without telling it.
	// Only the root is sure to know.
	mayHaveClosed := s.refused && !s.peer.Aware
	corroborated := s.rootAgrees || !s.awaitsRoot && !mayHaveClosed && (s.witnessAgrees || len(s.witnesses) == 0)
	switch {
	case !overdue && (!corroborated || !s.refused && !s.silent()):
	case s.explainedByPause():
		s.blamePause()
	case mayHaveClosed && !corroborated && (!s.extended || s.mayBeCutOff()):
		// Its neighbours may have waited for the root just as long.
		s.extended = true
		s.wait(probeTime)
	case mayHaveClosed && !corroborated:
		// Had it failed, its neighbours' poison would be here by now.
		d.groups.NoteLeft(ranges.Of(s.peer.Seat))
	default:
		cause := s.verdict(corroborated)
		cause.Unanswered = !s.refused
		d.groups.Lose(cause)
	}
}

// explainedByPause reports whether the peer has more likely given this process up
// than failed itself. Evidence of a death comes first: a witness that knew of this
// rank's loss would have sent the poison before its result, and a pause shorter than
// the timeout rarely makes a peer give up, let alone exit or ignore a ping. Nor does a pause explain
// silence, since a peer that gives up closes the link.
func (s *suspicion) explainedByPause() bool {
	died := s.rootAgrees || s.witnessAgrees || s.paused < s.detector.groups.FailureTimeout
	return s.paused > 0 && !died && !s.silent()
}

func (s *suspicion) blamePause() {
	s.detector.blamePause(s.paused)
	s.detector.clear(s.peer, wire.ProbeResult_UNKNOWN)
}

// mayBeCutOff reports whether the root neither answers nor refuses, and silent links
// have not yet had time to show. A poison may then be held up too.
func (s *suspicion) mayBeCutOff() bool {
	d := s.detector
	return (s.awaitsRoot || d.peers.Root.Dialing()) && d.clock.Since(s.began) < d.groups.FailureTimeout+probeTime
}

func (s *suspicion) verdict(corroborated bool) *wire.Cause {
	suspect := s.detector.peers.Member(s.peer.Seat)
	switch {
	case s.refused && s.first.Remote != 0:
		return fault.Lost(suspect, "it stopped without closing")
	case s.refused:
		return fault.Lost(suspect, "its process went away without closing")
	case !s.silent():
		return fault.Lost(suspect, "its link broke, and it does not answer")
	case corroborated || s.answered || len(s.witnesses) == 0 || s.hearsWitness():
		return fault.Lost(suspect, "%s", s.trouble())
	}
	return s.verdictInSilence()
}

// hearsWitness reports whether heartbeats still come from one that is late with its answer.
func (s *suspicion) hearsWitness() bool {
	return slices.ContainsFunc(s.witnesses, func(seat int) bool {
		link := s.detector.peers.Get(seat).Link
		return link != nil && link.Lively()
	})
}

// verdictInSilence is for a rank that hears from nobody whom it has asked. If they
// are on several other hosts, and the root is silent too, its own host is the
// likelier to have failed.
func (s *suspicion) verdictInSilence() *wire.Cause {
	d := s.detector
	unheard := ranges.Of(append(slices.Clone(s.witnesses), s.peer.Seat)...)
	hosts := map[int]bool{}
	for _, seat := range unheard.Ranks() {
		hosts[d.peers.Host(seat)] = true
	}
	rootSilent := cmp.Or(s.awaitsRoot, s.rootSilent, d.peers.Root.Unanswered()) && !d.peers.Root.Lively()
	suspect, others := d.peers.Member(s.peer.Seat), ranges.Of(s.witnesses...).Named()
	switch {
	case len(hosts) > 1 && !hosts[d.peers.Host(d.peers.Seat)] && rootSilent:
		return fault.Lost(d.peers.Me(), "it is cut off: it hears neither the root nor %s, on %d other hosts", unheard.Named(), len(hosts))
	case len(hosts) == 1 && !hosts[d.peers.Host(d.peers.Seat)] && !rootSilent:
		return fault.Lost(suspect, "%s, as is all else on that host (%s)", s.trouble(), others)
	}
	return fault.Lost(suspect, "%s; %s hears nothing from %s either, so it may itself be cut off", s.trouble(), d.peers.Who(d.peers.Seat), others)
}

// isAlive is for a suspect that has answered, so that only the link has failed.
func (s *suspicion) isAlive() {
	d := s.detector
	if s.paused = max(s.paused, d.groups.Paused()); s.paused > 0 {
		s.blamePause()
	} else {
		d.groups.Lose(fault.BrokenLink(d.peers.Me(), d.peers.Member(s.peer.Seat), s.trouble()))
	}
}
