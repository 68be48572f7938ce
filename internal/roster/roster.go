// Package roster is the root's state: who holds each rank, and which epoch they
// are in. It never accuses a rank merely for losing touch with the root, because
// a formed group must outlive its root.
package roster

import (
	"errors"
	"slices"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/probe"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Addr is a port on an endpoint that is connected to the root.
type Addr struct {
	Endpoint uint64
	Port     uint32
}

// Effects carries out what the roster decides.
type Effects interface {
	// Send is through with the frame when it returns, unless that has a payload.
	Send(to Addr, frame *wire.Frame, payload []byte)
	Formed(messages.Formed)
	Aborted(messages.Aborted)
	Unresponsive(messages.Unresponsive)
	Closed(messages.Closed)
	Finished(messages.Finished)
	Needed(rootctl.Needed)
	Absent(rootctl.Absent)
	// WakeAt asks for a Tick.
	WakeAt(time.Time)

	// The rest is only for jobs that evict ranks or change size.
	Seated(rootctl.Seated)
	Released(rootctl.Released)
	// Evicted comes before the rank is told. Its stacks can be had at addr, unless that is zero.
	Evicted(m rootctl.Evicted, addr Addr)
	// ResizeWanted says who waits for AllowResize.
	ResizeWanted(why string)
}

// Roster is the state of one job.
type Roster struct {
	job
	lineage   lineage
	finish    finish
	admission admission
	evictions evictions
	former    former
	progress  progressCache
}

// New returns an empty roster. The first check-in sets its size.
func New(effects Effects, lastEpoch uint64) *Roster {
	r := &Roster{job: job{effects: effects, epoch: lastEpoch, byEndpoint: map[uint64]ranges.Set{}}}
	r.lineage = lineage{job: &r.job}
	r.finish = finish{job: &r.job, lineage: &r.lineage}
	r.evictions = evictions{job: &r.job, lineage: &r.lineage}
	r.admission = admission{job: &r.job, lineage: &r.lineage, finish: &r.finish, evictions: &r.evictions}
	r.former = former{job: &r.job, lineage: &r.lineage, finish: &r.finish, evictions: &r.evictions, progress: r.describeProgress}
	return r
}

// MayFollowAnother notes that the job may have had another root, and ranks may be left
// from an epoch of that.
func (r *Roster) MayFollowAnother(now time.Time) { r.former.listeningSince = now }

// WasPaused notes that the root has stood still for so long that ranks may have hung up.
func (r *Roster) WasPaused(now time.Time) { r.former.resumedAt = now }

// HostedBy notes that the root runs inside a rank, and so stops when that closes.
func (r *Roster) HostedBy(rank int) { r.finish.hosted, r.finish.hostRank = true, rank }

// StartOver lets anybody form the next epoch, since no rank of the job is left.
func (r *Roster) StartOver() {
	r.finish.startOver()
	r.lineage.end()
	r.confirmAgain()
	r.former.listeningSince = time.Time{}
}

// Finished reports whether the last epoch has finished, and nobody waits for another.
func (r *Roster) Finished() bool {
	return r.epoch > 0 && r.finish.last == r.epoch && r.waiters() == 0
}

// OnPlan takes in what a supervisor wants and knows.
func (r *Roster) OnPlan(plan rootctl.Plan, now time.Time) {
	r.admission.plannedMinSize = plan.MinSize
	r.former.setPlan(plan)
	r.lineage.setLiving(plan)
	r.settle(now)
}

// OnDead takes in that a supervisor has seen a start end.
func (r *Roster) OnDead(dead rootctl.Dead, now time.Time) {
	r.lineage.noteDead(dead)
	r.confirmAgain()
	r.settle(now)
}

// OnTable takes in the table of an epoch that another root has formed.
func (r *Roster) OnTable(epochID uint64, encoded []byte, now time.Time) {
	if r.lineage.learnTable(epochID, encoded) {
		r.admission.recallMembers(now)
		r.changed = true
		r.settle(now)
	}
}

// Tick is for a time that was given to WakeAt.
func (r *Roster) Tick(now time.Time) {
	r.changed = true
	r.evictions.tend(now)
	r.admission.tendRivals(now)
	r.settle(now)
}

// settle ends each event with what follows from it.
func (r *Roster) settle(now time.Time) {
	for again := true; again; again = len(r.freed) > 0 {
		r.evictions.carryOut()
		for len(r.freed) > 0 {
			s := r.freed[0]
			r.freed = r.freed[1:]
			r.admission.admitRivals(s, now)
		}
		if r.changed && r.ended == nil {
			r.admission.settleSpareLevels(now)
			r.former.reconsider(now)
		}
	}
}

// Epoch returns the last one that is known to have formed.
func (r *Roster) Epoch() uint64 { return r.epoch }

// Handle takes in a frame from a rank.
func (r *Roster) Handle(from Addr, f *wire.Frame, now time.Time) {
	if in := f.GetCheckIn(); in != nil {
		r.admission.checkIn(&claim{CheckIn: in, addr: from, rank: seatOf(f), epochID: f.GetEpochId(), at: now}, now)
	} else {
		r.handle(from, f, now)
	}
	r.settle(now)
}

func seatOf(f *wire.Frame) int {
	if f.GetRank() >= wire.NoSeat {
		return messages.AnyRank
	}
	return int(f.GetRank())
}

func (r *Roster) handle(from Addr, f *wire.Frame, now time.Time) {
	if round := f.GetPong().GetRound(); round != 0 {
		r.changed = r.confirmation.onAnswer(from.Endpoint, round) || r.changed
		return
	}
	rank := seatOf(f)
	if c := r.lobby.byAddr[from]; c != nil && r.lobby.waits(c) {
		if poll := f.GetPoll(); poll != nil {
			r.pollOfSpare(c, poll.GetLeaving(), now)
		}
		return
	} else if c != nil { // it may not know its seat yet
		rank = c.rank
	}
	if rank < 0 || rank >= len(r.seats) {
		return
	}
	s := &r.seats[rank]
	inEpoch := r.epochID != 0 && f.GetEpochId() == r.epochID
	holds := s.holder != nil && s.holder.addr == from
	switch body := f.GetBody().(type) {
	case *wire.Frame_Poll:
		r.poll(s, from, body.Poll.GetLeaving(), now)
	case *wire.Frame_Poison:
		if inEpoch {
			r.poisonEpoch(rank, body.Poison)
		}
	case *wire.Frame_Quit:
		if closed := int(body.Quit.GetClosed()); inEpoch && closed < len(r.seats) {
			r.effects.Needed(rootctl.Needed{Rank: closed, By: rank, Collective: body.Quit.GetNumber() != 0})
		}
	case *wire.Frame_WantTable:
		if inEpoch && holds && r.table != nil {
			r.sendTable(s)
		}
	case *wire.Frame_Probe:
		if inEpoch {
			r.onProbe(probe.Prober[Addr]{Addr: from, Seat: rank, Trouble: body.Probe.GetTrouble()}, int(body.Probe.GetRank()))
		}
	case *wire.Frame_Pong:
		if holds {
			r.alive(s)
			r.admission.refuseRivals(s, now)
		}
	case *wire.Frame_Adopted:
		if inEpoch && holds {
			r.lineage.onAdopted(rank)
		}
	case *wire.Frame_Evict:
		r.evictions.onRequest(body.Evict)
	case *wire.Frame_Busy:
		if holds {
			r.evictions.onAnswer(rank, body.Busy, now)
		}
	case *wire.Frame_Bye:
		if body.Bye.GetFinished() && holds {
			r.finish.note(s.holder.GetEpoch())
		} else if body.Bye.GetFinished() && inEpoch {
			r.finish.note(r.epoch)
		}
		if holds {
			r.bye(s, body.Bye, now)
		}
	}
}

// End ends the job for every rank, present and future, but those that have finished.
func (r *Roster) End(cause error) {
	if r.ended != nil {
		return
	}
	var blamed []int
	if err, ok := errors.AsType[*messages.Error](cause); ok && err != nil {
		blamed = slices.DeleteFunc(slices.Clone(err.Ranks), func(rank int) bool { return rank < 0 || rank >= limits.Size })
	}
	r.ended = fault.Refusal(wire.Refusal_ABORTED, blamed, "the job was ended at its root: %s", fault.Reason(cause))
	r.each(func(s *seat) {
		if !r.finish.includes(s.holder) {
			r.refuse(s.holder, r.ended)
		}
	}, running, closed)
	r.refuseWaiting(r.ended, func(*claim) bool { return true })
}

// Exhausted fails the ranks that wait for others whom the root cannot accept.
func (r *Roster) Exhausted(err error, now time.Time) { r.admission.exhausted(err, now) }

// Farewell tells ranks what they could no longer ask a root that has stopped.
func (r *Roster) Farewell(now time.Time) {
	r.progress = progressCache{}
	r.eachWaiting(func(c *claim) { r.sendProgress(c.addr, now) })
	if refusal := r.finish.closedRefusal(); refusal != nil {
		r.each(func(s *seat) { r.refuse(s.holder, refusal) }, running)
	}
}

// Lineup returns the seats of an epoch that has just formed.
func (r *Roster) Lineup() rootctl.Lineup {
	return rootctl.Lineup{Epoch: r.epoch, Size: len(r.seats), Held: r.lineage.members}
}
