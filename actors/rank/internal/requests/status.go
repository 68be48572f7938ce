package requests

import (
	"slices"

	"github.com/muster/muster/internal/wire"
)

// maxListed keeps the status of a large job small.
const maxListed = 8

// Waits describes the oldest requests that wait for other ranks.
func (t *Table) Waits() (waits []*wire.Activity_Wait) {
	blocked := t.blockedByAge()
	for _, q := range blocked[:min(len(blocked), maxListed)] {
		waits = append(waits, &wire.Activity_Wait{
			Op: q.Op, Group: q.View.Name(), Number: q.Seq, Tag: int64(q.Tag),
			Ranks: q.waitsFor(), AgeNs: int64(t.clock.Since(q.Since)),
		})
	}
	return waits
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
