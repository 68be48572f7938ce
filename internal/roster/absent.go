package roster

import (
	"time"

	"github.com/muster/muster/internal/forming"
	"github.com/muster/muster/messages"
)

// reportAbsent tells a supervisor of the members that have never found this root, once
// the others have waited for longer than finding it takes. One that froze while the job
// had no root has no link here that could fall silent, and would be waited for for ever.
func (f *former) reportAbsent(job *forming.Job, now time.Time) {
	l := f.lineage
	if l.living == nil || l.own || l.table == nil || l.number != f.epoch || f.rejoinedAt.IsZero() || f.absentReported == l.number {
		return
	}
	var timeout time.Duration
	f.each(func(s *seat) { timeout = max(timeout, time.Duration(s.holder.GetFailureTimeoutNs())) }, waiting)
	if timeout == 0 {
		return
	}
	since := f.rejoinedAt
	if f.resumedAt.After(since) {
		since = f.resumedAt
	}
	if due := since.Add(timeout + min(timeout/2, redialTime)); now.Before(due) {
		f.effects.WakeAt(due)
		return
	}
	f.absentReported = l.number
	for _, m := range l.table.Members {
		if job.Seats[m.Rank].Member == forming.Absent && l.incumbents[m.Rank].incarnation == 0 {
			f.effects.Unresponsive(messages.Unresponsive{Member: m})
		}
	}
}
