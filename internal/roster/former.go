package roster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/forming"
	"github.com/muster/muster/internal/random"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/table"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

const (
	// smallTable is the longest table that the root sends to every rank. A longer one
	// goes to a few, and ranks pass it on.
	smallTable = 8 << 10
	// A decision looks at every seat and spare, so a job with very many of either
	// takes one only every decisionGap, and not at each check-in. It takes a few more at
	// once if they may well form an epoch.
	manySeats   = 1024
	manySpares  = 256
	maxHastened = 4
	decisionGap = 50 * time.Millisecond
)

// former asks the package forming what to do next, and does it.
type former struct {
	*job
	lineage   *lineage
	finish    *finish
	evictions *evictions
	progress  func(now time.Time) *wire.Progress

	awaitsClosed bool   // see rootctl.Plan
	closeSeen    uint64 // by the supervisor
	target       int
	leaving      map[uint64]bool // by start
	// listeningSince is zero if no rank can be left from an earlier root.
	listeningSince time.Time
	resumedAt      time.Time // after the root's last pause
	absentReported uint64    // the last epoch for which that was done
	nextDecision   time.Time
	hastened       int    // since the last that was due
	resize         string // why the next epoch would differ from a healthy one
}

func (f *former) setPlan(plan rootctl.Plan) {
	f.awaitsClosed, f.closeSeen = plan.AwaitClosed, plan.Closed
	f.target, f.leaving = plan.Target, map[uint64]bool{}
	for _, start := range plan.Leaving {
		f.leaving[start] = true
	}
}

// describe returns the job, and the claims of its spares.
func (f *former) describe() (*forming.Job, []*claim) {
	job := &forming.Job{
		Seats: f.lineage.describe(), MinSize: f.minSize, Target: max(min(cmp.Or(f.target, len(f.seats)), len(f.seats)), f.minSize),
		Resizing: f.poison.GetKind() == wire.Cause_RESIZING,
	}
	var quiet time.Duration
	var waitedBeside bool // an epoch at work, so that it is no sign of a member's death
	note := func(c *claim) {
		job.VacancyTimeout = max(job.VacancyTimeout, time.Duration(c.GetVacancyTimeoutNs()))
		if c.GetAnySeat() || c.minSize() < len(f.seats) || c.GetHeardOf() != nil { // a plain claim by number waits for nobody
			quiet = max(quiet, time.Duration(c.GetFailureTimeoutNs()))
		}
		waitedBeside = waitedBeside || c.GetHeardOf() != nil
	}
	for i := range f.seats {
		if s := &f.seats[i]; s.holder != nil {
			if job.Seats[i].Leaving = f.leaving[s.holder.GetStart()]; s.state == waiting {
				note(s.holder)
			}
		}
	}
	spares := f.lobby.inOrder()
	for _, c := range spares {
		note(c)
		job.Spares = append(job.Spares, forming.Spare{Seat: max(c.rank, forming.Any), Host: c.GetPlace().GetHost(), Since: c.at})
	}
	quiet = timeToFindRoot(quiet)
	knowsLast := f.lineage.members != nil && f.lineage.number == f.epoch
	job.RedialUntil = f.resumedAt.Add(quiet)
	searchEnds := job.RedialUntil // nobody could find the root during a pause
	if f.listeningSince.After(f.resumedAt) {
		searchEnds = f.listeningSince.Add(quiet)
	}
	if !f.listeningSince.IsZero() && f.finish.last == 0 && !knowsLast && !f.lineage.allLivingAreHere() {
		job.QuietUntil = searchEnds
	}
	if waitedBeside && !f.lineage.own {
		job.RedialUntil = searchEnds
	}
	return job, spares
}

// waitsFor completes "waiting for …".
func (f *former) waitsFor(now time.Time) string {
	job, _ := f.describe()
	return forming.Decide(job, now).Why
}

// reconsider follows any change to the claims.
func (f *former) reconsider(now time.Time) {
	defer func() { f.changed = false }() // what it changes itself is no news
	if !f.elastic() && f.counts[waiting] < len(f.seats) {
		f.reportAbsent(now)
		return
	}
	if len(f.seats) == 0 || !f.decisionIsDue(now) {
		return
	}
	f.dropLeavingSpares()
	if f.awaitsClosed && f.closeSeen < f.closedIn {
		return // the next plan says who may still come
	}
	job, spares := f.describe()
	if d := forming.Decide(job, now); !d.Form {
		f.gatherMembers(job, now)
		f.wait(job, d.RetryAt, now)
	} else if members := f.claimsOf(d.Members, spares); f.confirmed(members, now) {
		if f.form(job, d.Seating, members, now); f.elastic() {
			f.reconsider(now) // some may be left waiting
		}
	}
}

func (f *former) decisionIsDue(now time.Time) bool {
	switch full := f.waiters() >= len(f.seats) && len(f.confirmation.awaited) == 0; {
	case len(f.seats) <= manySeats && len(f.lobby.spares) <= manySpares || !f.elastic() || !now.Before(f.nextDecision):
		f.nextDecision, f.hastened = now.Add(decisionGap), 0
	case full && f.hastened < maxHastened:
		f.hastened++
	default:
		f.effects.WakeAt(f.nextDecision)
		return false
	}
	return true
}

func (f *former) claimsOf(members []forming.Member, spares []*claim) []*claim {
	claims := make([]*claim, len(members))
	for i, m := range members {
		if claims[i] = f.seats[m.Seat].holder; m.Spare != forming.NoSpare {
			claims[i] = spares[m.Spare]
		}
	}
	return claims
}

// gatherMembers looks for the last epoch's members, and makes it this root's once all have confirmed.
func (f *former) gatherMembers(job *forming.Job, now time.Time) {
	if members := f.allMembers(job); members == nil || f.lineage.keeps(members) {
		f.confirmation.void = true
		f.lineage.askForTable()
		f.reportAbsent(now)
	} else if f.confirmed(members, now) {
		f.lineage.takeOver(members)
		f.reportSeated(members)
	}
}

// wait tells members and spares what they need to know while no epoch forms, and sets the alarm.
func (f *former) wait(job *forming.Job, retryAt, now time.Time) {
	var why string
	if f.healthy() {
		var next forming.Seating
		next, retryAt = forming.Resize(job, now)
		why = f.describeResize(next)
		f.tellSpares()
	} else if retryAt.IsZero() && !slices.ContainsFunc(job.Seats, func(s forming.Seat) bool { return s.Member == forming.Running }) {
		f.alertSpares(now)
	}
	if f.announceResize(why); !retryAt.IsZero() {
		f.effects.WakeAt(retryAt)
	}
}

// allMembers returns the claims of the last epoch's members, or nil if any is absent.
func (f *former) allMembers(job *forming.Job) (claims []*claim) {
	for i, s := range job.Seats {
		switch s.Member {
		case forming.Absent:
			return nil
		case forming.Rejoined, forming.Running:
			claims = append(claims, f.seats[i].holder)
		}
	}
	return claims
}

func (f *former) describeResize(next forming.Seating) string {
	var parts []string
	if n := len(next.Arrivals); n > 0 {
		parts = append(parts, fmt.Sprintf("%d to join as %s", n, ranges.Of(next.Arrivals...).Named()))
	}
	if next.Departures != nil {
		parts = append(parts, fmt.Sprintf("%s on %s to leave", ranges.Of(next.Departures...).Named(), f.seats[next.Departures[0]].holder.member().Host))
	}
	return fault.Text(strings.Join(parts, ", and "))
}

// announceResize tells the members whether AllowResize should end the epoch.
func (f *former) announceResize(why string) {
	news := why != f.resize
	if f.resize = why; news && why != "" {
		f.effects.ResizeWanted(why)
	}
	frame := &wire.Frame{EpochId: f.epochID, Body: &wire.Frame_ResizeWanted{ResizeWanted: &wire.ResizeWanted{Why: why}}}
	f.each(func(s *seat) {
		if f.poison == nil && (news && (why != "" || s.knowsResize) || why != "" && !s.knowsResize) {
			s.knowsResize = why != ""
			f.send(s.holder, frame)
		}
	}, running)
}

// tellSpares lets those who wait beside a healthy epoch do so in silence. They learn which
// epoch it is, or else another root would take them for the whole job.
func (f *former) tellSpares() {
	beside := f.lineage.toWire()
	f.eachWaiting(func(c *claim) {
		if !c.isSpare || beside != nil && c.toldOf != beside.GetId() {
			f.tellSpare(c)
		}
	})
}

func (f *former) tellSpare(c *claim) {
	beside := f.lineage.toWire()
	c.isSpare, c.toldOf = true, beside.GetId()
	text := fmt.Sprintf("waiting as a spare: epoch %d has %d of %d ranks", f.epoch, f.lineage.members.Len(), len(f.seats))
	f.send(c, &wire.Frame{Body: &wire.Frame_Progress{Progress: &wire.Progress{Spare: true, Text: text, Beside: beside}}})
}

// alertSpares ends their silence once no epoch is at work, or about to be.
func (f *former) alertSpares(now time.Time) {
	var news *wire.Frame
	f.eachWaiting(func(c *claim) {
		if !c.isSpare {
			return
		}
		if news == nil {
			news = &wire.Frame{Body: &wire.Frame_Progress{Progress: f.progress(now)}}
		}
		c.isSpare = false
		f.send(c, news)
	})
}

// dropLeavingSpares releases those whose departure is planned, and who have no seat to leave.
// One that is only between two Runs leaves as a member does, if the others can do without it.
func (f *former) dropLeavingSpares() {
	if len(f.leaving) > 0 {
		f.dropSpares(func(c *claim) bool {
			leaves := f.leaving[c.GetStart()] && (f.finish.last == 0 || f.finish.last != f.epoch)
			if leaves {
				f.release(c)
			}
			return leaves
		})
	}
}

func (f *former) release(c *claim) {
	f.effects.Released(rootctl.Released{Holder: c.holder()})
	f.evictions.refuseForGood(c, fault.Refusal(wire.Refusal_EVICTED, nil, "%s leaves the job as planned", fault.Who(c.member())))
}

// form begins the next epoch with these members, whose claims are in the order of next.Members.
func (f *former) form(job *forming.Job, next forming.Seating, members []*claim, now time.Time) {
	for _, rank := range next.Departures {
		f.release(f.seats[rank].holder)
		f.vacate(&f.seats[rank])
	}
	f.reportSilent()
	f.epoch++
	f.epochID, f.poison, f.gone, f.silent, f.rejoinedAt, f.resize = random.Uint64()|1, nil, nil, nil, time.Time{}, ""
	f.finish.outsider = nil
	for i := range f.seats {
		if s := &f.seats[i]; s.state == running || s.state == closed { // and so it is left out
			f.vacate(s)
		}
	}
	checkIns, ports, seats := make([]*wire.CheckIn, len(members)), make([]uint32, len(members)), make([]int, len(members))
	for i, c := range members {
		s := &f.seats[next.Members[i].Seat]
		if f.lobby.waits(c) {
			f.dropSpare(c)
			c.rank = next.Members[i].Seat
			s.seat(c)
			f.noteEndpoint(c)
		}
		f.setState(s, running)
		c.epochID, c.LastEpochId, c.Epoch, c.Since, c.isSpare = f.epochID, f.epochID, f.epoch, cmp.Or(c.Since, f.epoch), false
		s.last, s.knowsResize = tenure{c.GetStart(), f.epoch}, false
		checkIns[i], ports[i], seats[i] = c.CheckIn, c.addr.Port, c.rank
	}
	held := ranges.Of(seats...)
	f.lineage.begin(job.Seats, members, held, now)
	if f.reindex(); len(members) == len(f.seats) {
		held = nil // which a table takes for all seats
	}
	f.table = table.Encode(checkIns, ports, held, f.elastic())
	f.announce(members)
}

func (f *former) reportSeated(members []*claim) {
	if f.elastic() {
		seated := rootctl.Seated{Epoch: f.epoch, Members: make([]rootctl.Holder, len(members))}
		for i, c := range members {
			seated.Members[i] = c.holder()
		}
		f.effects.Seated(seated)
	}
}

func (f *former) announce(members []*claim) {
	f.reportSeated(members)
	f.effects.Formed(messages.Formed{Epoch: f.epoch})
	news := &wire.Frame{EpochId: f.epochID, Body: &wire.Frame_Formed{Formed: &wire.Formed{Epoch: f.epoch}}}
	for i, c := range members {
		if len(f.table) <= smallTable || i == 0 || i == len(members)/2 {
			f.sendTable(&f.seats[c.rank])
		} else {
			f.send(c, news)
		}
	}
}
