package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster"
)

// promptly is the time allowed for what the rules say happens at once.
const promptly = time.Second

// referee judges a job that is over.
type referee struct{ *job }

// history is what can be judged only in hindsight.
type history struct {
	formings    []*forming
	lives       []*life
	sessions    []*session
	fates       []*fate
	outages     []*outage
	accusations []accusation
	doubts      []doubt

	rivalry bool // some rank has had two live processes
	gaveUp  bool // some Run has closed after too many relapses
	closing bool // some rank has closed at the job's end
}

// forming is one making of an epoch. A root that restarts with no survivor to
// tell it better uses a number again.
type forming struct {
	serial int // within the run
	epoch  uint64
	at     time.Duration
	// The last check-in was no earlier: a member began to join or rejoin then.
	lastAskedAt time.Duration
	// stage is the call of Run that its members are in, once any has entered.
	entered bool
	stage   int
}

// fate is how the world or a split ended for one member.
type fate struct {
	*session
	spec              *groupSpec
	openedAt, endedAt time.Duration
	poisoned          bool
}

// accusation is an ErrLost that a rank got.
type accusation struct {
	*session
	spec      *groupSpec
	alsoWorld bool // it may be the world's, passed on by a context
	at        time.Duration
	err       *muster.Error
}

// doubt is a violation, unless hindsight excuses it.
type doubt struct {
	at              time.Duration
	excused         func() bool
	invariant, text string
}

// doubt is violate, unless the network has been disturbed since some time.
func (l *life) doubt(since time.Duration, invariant, format string, args ...any) {
	until := now()
	l.doubtUnless(func() bool { return l.job.disturbed(since, until, nil) }, invariant, format, args...)
}

// doubtUnlessTroubled is violate, unless anything has gone wrong in the epoch.
func (s *session) doubtUnlessTroubled(invariant, format string, args ...any) {
	until := now()
	s.doubtUnless(func() bool { return s.job.troubled(s.forming, until) }, invariant, format, args...)
}

func (l *life) doubtUnless(excused func() bool, invariant, format string, args ...any) {
	if l.counts() {
		d := doubt{now(), excused, invariant, l.name + ": " + fmt.Sprintf(format, args...)}
		l.job.locked(func() { l.job.doubts = append(l.job.doubts, d) })
	}
}

// judge needs j.mu.
func (j referee) judge() {
	for _, a := range j.accusations {
		j.total.count("accusations checked")
		if len(a.err.Ranks) == 0 || !slices.IsSorted(a.err.Ranks) {
			j.violateAt(a.at, "blame", "%s: %s: Ranks is %v in %q", a.name, a.spec.name, a.err.Ranks, a.err)
		}
		for _, rank := range a.err.Ranks {
			atFault := j.failedIn(a, rank) || j.cutOffIn(a, rank) || j.wokeWithoutRoot(a, rank) || j.starvedThroughClose(a, rank)
			if !atFault || !j.concerns(a, rank) {
				j.violateAt(a.at, "blame", "%s: %s %v in %s: rank %d is not at fault in %q", a.name, a.spec.name, a.spec.ranks, a.stamp, rank, a.err)
			}
		}
	}
	for _, d := range j.doubts {
		if !d.excused() {
			j.violateAt(d.at, d.invariant, "%s", d.text)
		}
	}
	j.judgeMembers()
	j.judgeDetection()
	j.judgeAbort()
}

// judgeMembers checks that no epoch has a member that had died or frozen before
// its last check-in.
func (j referee) judgeMembers() {
	for _, f := range j.formings {
		for rank := range j.size {
			if !slices.ContainsFunc(j.lives, func(l *life) bool { return l.rank == rank && j.eligible(l, f) }) {
				j.violateAt(f.at, "epochs", "epoch %d forms with rank %d, which had died or frozen before a check-in at %v", f.epoch, rank, f.lastAskedAt)
			}
		}
	}
}

// eligible reports whether a life ran between an epoch's last check-in and its forming.
func (h *history) eligible(l *life, f *forming) bool {
	return l.bornAt <= f.at && l.killedAt >= f.lastAskedAt && !slices.ContainsFunc(h.outages, func(o *outage) bool {
		return o.paused == l.process && o.from < f.lastAskedAt && o.until > f.at
	})
}

// concerns reports whether the loss of a rank is the business of the accuser's
// group. A member that rejoins because of an outsider passes on the blame.
func (h *history) concerns(a accusation, rank int) bool {
	return a.alsoWorld || slices.Contains(a.spec.ranks, rank) || slices.ContainsFunc(h.sessions, func(s *session) bool {
		return s.forming == a.forming && s.stoppedAt <= a.at && slices.Contains(a.spec.ranks, s.rank)
	})
}

// failedIn reports whether the process that held a rank in the accuser's epoch
// had left it by then.
func (h *history) failedIn(a accusation, rank int) bool {
	entered := false
	for _, s := range h.sessions {
		if s.forming != a.forming || s.rank != rank {
			continue
		}
		entered = true
		// A rank that rejoins passes on the loss that made it, or else the world's
		// poison. Only without either is it lost itself. One that Run fails always is.
		left := s.quitAt <= a.at && (s.job.useRun || !s.sawLoss) || !a.spec.world && s.stoppedAt <= a.at && !s.sawLoss
		if left || min(s.killedAt, s.interruptedAt) <= a.at || h.supplanted(s.life, a.at) {
			return true
		}
	}
	if entered {
		return false
	}
	// It never learned of the epoch: it was gone, or the news was.
	formed := a.forming.at
	return h.rootTroubled(formed-failureTimeout, a.at) || slices.ContainsFunc(h.lives, func(l *life) bool {
		return l.rank == rank && min(l.endedAt, l.interruptedAt) <= a.at &&
			(l.endedAt >= formed-promptly || h.disturbed(l.endedAt, l.endedAt+promptly, nil))
	})
}

// supplanted reports whether a life had a rival by some time.
func (h *history) supplanted(l *life, by time.Duration) bool {
	return slices.ContainsFunc(h.lives, func(rival *life) bool {
		return rival != l && rival.rank == l.rank && max(rival.bornAt, l.bornAt) <= min(by, rival.endedAt, l.endedAt)
	})
}

// cutOffIn reports whether a rank was at one end of a broken link, in a way that
// the accuser could have heard of.
func (j referee) cutOffIn(a accusation, rank int) bool {
	holds := func(side []*machine, ranks ...int) bool {
		return slices.ContainsFunc(side, func(m *machine) bool {
			return slices.ContainsFunc(m.ranks, func(r int) bool { return slices.Contains(ranks, r) })
		})
	}
	for _, o := range j.outages {
		if o.from > a.at || o.until+promptly < a.forming.at || o.kind != reset && o.until-o.from <= blip {
			continue
		}
		near, far := o.side, o.others
		if holds(far, rank) && !o.oneSided {
			near, far = far, near
		}
		if !holds(near, rank) || !holds(far, worldSpec(j.size).ranks...) {
			continue
		}
		// While the network is split in two, no accusation crosses over.
		sealed := o.until > a.at && o.kind != cut && o.kind != cutOneWay && o.kind != reset
		// A rank that has lost the root too may say that it is itself cut off.
		ownsUp := (!slices.Contains(near, j.rootMachine) || j.rootOutOfReach(rank, a.at-promptly, a.at)) && strings.Contains(a.err.Error(), "it is cut off")
		if !sealed || ownsUp || holds(far, a.rank) || holds(far, a.err.Ranks...) {
			return true
		}
	}
	return false
}

// rootOutOfReach reports whether an outage has parted a rank from the root between two times.
func (j referee) rootOutOfReach(rank int, from, until time.Duration) bool {
	parted := func(near, far []*machine) bool {
		return slices.Contains(far, j.rootMachine) && slices.ContainsFunc(near, func(m *machine) bool { return slices.Contains(m.ranks, rank) })
	}
	return slices.ContainsFunc(j.outages, func(o *outage) bool {
		rootStoodStill := o.paused != nil && o.paused.machine == j.rootMachine || o.kind == starve && o.side[0] == j.rootMachine
		return o.from <= until && o.until >= from && o.until-o.from > blip && (rootStoodStill || parted(o.side, o.others) || parted(o.others, o.side))
	})
}

// starvedThroughClose reports whether a rank read nothing for all the time that Close allows it.
func (j referee) starvedThroughClose(a accusation, rank int) bool {
	return strings.Contains(a.err.Error(), "acknowledge") && slices.ContainsFunc(j.outages, func(o *outage) bool {
		return o.kind == starve && slices.Contains(o.side[0].ranks, rank) && o.until >= a.forming.at && min(o.until, a.at)-o.from >= failureTimeout-blip
	})
}

// wokeWithoutRoot reports whether the accuser's job was frozen for longer than the
// time-out, and a rank lost its root or the way to it. Nobody can then tell that rank
// whether a peer that has vanished died, or gave the rank up and left.
func (j referee) wokeWithoutRoot(a accusation, rank int) bool {
	rootLost := slices.ContainsFunc(j.outages, func(o *outage) bool { return o.kind == rootLoss && o.from <= a.at && o.until >= a.forming.at }) ||
		j.hostLeft(a.forming.at, a.at) || j.rootOutOfReach(rank, a.forming.at, a.at)
	frozen := failureTimeout / 16 // a rank measures its pause from its clock's last tick
	for _, o := range j.outages {
		if o.kind == freezeAll && o.until >= a.forming.at && o.until <= a.at {
			frozen += o.until - o.from
		}
	}
	return rootLost && frozen >= failureTimeout && strings.Contains(a.err.Error(), "it was paused")
}

// judgeDetection checks that every member hears of a crash or a poison at once,
// and of a silent rank within the time-out and a second.
func (j referee) judgeDetection() {
	for _, f := range j.fates {
		if f.poisoned {
			j.mustEnd(f, f.endedAt, promptly, nil, "was poisoned")
		}
		if crashed := f.killedAt; crashed <= f.endedAt && crashed < f.stoppedAt && crashed < forever {
			j.mustEnd(f, crashed, promptly, nil, "crashed")
		}
		if f.spec.world && f.interruptedAt <= f.stoppedAt && f.stoppedAt < forever && !f.completed {
			j.mustEnd(f, f.stoppedAt, promptly, nil, "was interrupted")
		}
		for _, o := range j.outages {
			// A pause stops one process, and the machine may have its rival too.
			silenced := (o.kind == isolate || o.kind == powerLoss) && o.side[0] == f.process.machine || (o.kind == pause || o.kind == freeze) && o.paused == f.process
			if silenced && f.spec.world && f.openedAt < o.from && o.from <= f.endedAt && o.until > o.from+failureTimeout+promptly &&
				len(j.machines) > 1 {
				j.mustEnd(f, o.from, failureTimeout+promptly, o, "fell silent")
			}
		}
	}
}

// mustEnd checks that the group of cause has ended in time for all its members.
func (j referee) mustEnd(cause *fate, at, limit time.Duration, own *outage, what string) {
	for _, f := range j.fates {
		if f.forming != cause.forming || f.spec.name != cause.spec.name {
			continue
		}
		if own != nil && own.kind == freeze && own.paused == f.process {
			continue // it learns when it runs again
		}
		due := max(at, f.openedAt) + limit
		if due < now() && !j.disturbed(at, due, own) {
			j.total.count("detections timed")
			if min(f.endedAt, f.killedAt) > due {
				j.violateAt(due, "detection", "%s: %s in %s is still healthy %v after %s %s", f.name, f.spec.name, f.stamp, limit, cause.name, what)
			}
		}
	}
}

// disturbed reports whether any outage but one delayed traffic between ranks.
func (h *history) disturbed(from, until time.Duration, but *outage) bool {
	return slices.ContainsFunc(h.outages, func(o *outage) bool {
		return o != but && o.kind != rootLoss && o.from <= until && o.until >= from
	})
}

// rootTroubled reports whether a rank may have lost touch with the root.
func (h *history) rootTroubled(from, until time.Duration) bool {
	return slices.ContainsFunc(h.outages, func(o *outage) bool { return o.kind != slow && o.from <= until && o.until >= from }) ||
		h.hostLeft(from, until)
}

// hostLeft reports whether a hosted root has gone with its rank.
func (h *history) hostLeft(from, until time.Duration) bool {
	return slices.ContainsFunc(h.lives, func(l *life) bool {
		return l.job.hostedRoot && l.rank == 0 && l.endedAt >= from && min(l.endedAt, l.interruptedAt) <= until
	})
}

// troubled reports whether an epoch had met with a fault by some time, or lacked
// a member that was still at work.
func (j *job) troubled(f *forming, by time.Duration) bool {
	sound := 0
	for _, s := range j.sessions {
		if s.forming == f && s.killedAt > by && s.interruptedAt > by && (s.stoppedAt > by || s.completed) {
			sound++
		}
	}
	return sound < j.size || j.abortedBefore(by+1) || j.disturbed(f.at, by, nil) || j.rootTroubled(f.at, by)
}

// completedByAll reports whether every rank's work returned nil in an epoch.
func (j *job) completedByAll(f *forming) bool {
	completed := 0
	for _, s := range j.sessions {
		if s.forming == f && s.completed {
			completed++
		}
	}
	return completed == j.size
}
