package inspect

import (
	"time"

	"github.com/muster/muster/internal/diagnose"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Snapshot is a root's answer.
type Snapshot struct {
	Report *messages.Report
	seats  []*wire.Status_Seat
}

func snapshotOf(status *wire.Status, now time.Time) *Snapshot {
	s := &Snapshot{Report: reportOf(status, now), seats: status.GetSeats()}
	s.Report.Verdict, s.Report.Blamed = diagnose.Verdict(s.Report, s.loads(), now)
	return s
}

// Stats returns the totals of the rank in a seat, as Group.Stats does. They are empty
// if it is gone or silent, or if it or the root is of the first release.
func (s *Snapshot) Stats(seat int) map[string]messages.OpStats {
	var totals []tally.Total
	for _, t := range s.seats[seat].GetActivity().GetTotals() {
		if t.GetOp() < tally.MaxOps { // which bounds the names that a peer can bring in
			totals = append(totals, tally.Total{Op: tally.Op(t.GetOp()), Calls: t.GetCalls(), Bytes: t.GetBytes(), Waited: time.Duration(t.GetWaitedNs())})
		}
	}
	stats := tally.ByName(totals)
	for op, sum := range stats {
		sum.Time = max(sum.Time, 0) // it may have overflowed
		stats[op] = sum
	}
	return stats
}

// Trace returns the recent calls of the rank in a seat, or nil for the same reasons.
func (s *Snapshot) Trace(seat int) *wire.Trace { return s.seats[seat].GetActivity().GetTrace() }

func (s *Snapshot) loads() []diagnose.Load {
	loads := make([]diagnose.Load, len(s.seats))
	everybody := ranges.Set{0, uint32(len(s.seats))}
	for i, seat := range s.seats {
		load := seat.GetActivity().GetLoad()
		loads[i] = diagnose.Load{
			Span: time.Duration(load.GetSpanMs()) * time.Millisecond, Waited: time.Duration(load.GetWaitedMs()) * time.Millisecond,
			For: ranges.FromWire(load.GetSeats(), len(s.seats)), Backlog: load.GetBacklog(),
		}
		if load.GetEverybody() {
			loads[i].For = everybody
		}
	}
	return loads
}

func reportOf(status *wire.Status, now time.Time) *messages.Report {
	size := len(status.GetSeats())
	report := &messages.Report{
		Size: size, Epoch: status.GetEpoch(), Ranks: make([]messages.RankStatus, size),
		State: messages.JobState(fault.Text(status.GetState())), Cause: fault.Text(status.GetCause()),
		MinSize: int(status.GetMinSize()), WaitsFor: fault.Text(status.GetWaitsFor()), Resize: fault.Text(status.GetResize()),
	}
	for _, spare := range status.GetSpares() {
		report.Spares = append(report.Spares, messages.Spare{Host: fault.Text(spare.GetHost()), PID: int(spare.GetPid())})
	}
	for rank, seat := range status.GetSeats() {
		r := &report.Ranks[rank]
		*r = messages.RankStatus{
			Rank: rank, Host: fault.Text(seat.GetHost()), PID: int(seat.GetPid()),
			State: messages.RankState(fault.Text(seat.GetState())), Note: fault.Text(seat.GetNote()),
			Collectives: seat.GetActivity().GetCollectives(), Leaving: seat.GetLeaving(),
		}
		for _, w := range seat.GetActivity().GetWaits() {
			wait := messages.Wait{
				Op: fault.Text(w.GetOp()), Group: fault.Text(w.GetGroup()), Seq: w.GetNumber(), Tag: int(w.GetTag()),
				For: ranges.FromWire(w.GetRanks(), size).Ranks(), Since: now.Add(-time.Duration(w.GetAgeNs())),
			}
			for _, tag := range w.GetUnmatchedTags() {
				wait.UnmatchedTags = append(wait.UnmatchedTags, int(tag))
			}
			r.Waits = append(r.Waits, wait)
		}
	}
	return report
}
