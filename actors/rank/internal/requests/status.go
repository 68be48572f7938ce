package requests

import (
	"slices"

	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/internal/wire"
)

// maxListed keeps the status of a large job small.
const maxListed = 8

// Waits describes the oldest requests that wait for other ranks.
func (t *Table) Waits() (waits []*wire.Activity_Wait) {
	blocked := t.blockedByAge()
	for _, q := range blocked[:min(len(blocked), maxListed)] {
		wait := &wire.Activity_Wait{
			Op: q.Op, Group: q.View.Name(), Number: q.Seq, Tag: int64(q.Tag),
			Ranks: q.waitsFor(), AgeNs: int64(t.clock.Since(q.Since)),
		}
		if receive, ok := q.task.(Receiver); ok {
			for _, tag := range receive.UnmatchedTags() {
				wait.UnmatchedTags = append(wait.UnmatchedTags, int64(tag))
			}
		}
		waits = append(waits, wait)
	}
	return waits
}

// Totals describes the calls that have ended.
func (t *Table) Totals() (totals []*wire.Total) {
	for _, total := range t.Tally.Totals() {
		totals = append(totals, &wire.Total{Op: uint32(total.Op), Calls: total.Calls, Bytes: total.Bytes, WaitedNs: uint64(total.Waited)})
	}
	return totals
}

// Trace describes at most that many calls: the oldest that are under way, and the last
// to have ended. Epoch is the rank's latest.
func (t *Table) Trace(most int, epoch uint64) *wire.Trace {
	now := tally.At(t.clock.Now())
	trace := &wire.Trace{Epoch: epoch, EpochAgeNs: int64(now - t.Tally.EpochBegan())}
	add := func(c tally.Call, unfinished bool) {
		trace.Calls = append(trace.Calls, &wire.Trace_Call{
			Op: uint32(c.Op), AgeNs: int64(now - c.Start), DurationNs: int64(c.End - c.Start), Bytes: c.Bytes,
			Group: uint64(c.Group), Number: c.Number, Peer: c.Peer, Failed: c.Failed, Unfinished: unfinished,
		})
	}
	recent, blocked := t.Tally.Recent(), t.blockedByAge()
	blocked = blocked[:min(len(blocked), maxListed, most)]
	for _, c := range recent[max(len(recent)+len(blocked)-most, 0):] {
		add(c, false)
	}
	for _, q := range blocked {
		add(q.call(now), true)
	}
	return trace
}

// Attended returns the requests in which a caller waits for other ranks, oldest first.
func (t *Table) Attended() []*Request {
	return slices.DeleteFunc(t.blockedByAge(), func(q *Request) bool { return q.AttendedSince.IsZero() })
}

// InCall reports whether the rank waits for others. A collective counts even while it
// runs in the background, since the rank has done its part by entering.
func (t *Table) InCall() bool {
	return slices.ContainsFunc(t.blockedByAge(), func(q *Request) bool { return q.Kind == Collective || !q.AttendedSince.IsZero() })
}

func (t *Table) blockedByAge() []*Request {
	blocked := slices.DeleteFunc(t.all(), func(q *Request) bool { return !q.Kind.waitsForPeers() })
	slices.SortStableFunc(blocked, func(a, b *Request) int { return a.Since.Compare(b.Since) })
	return blocked
}
