package roster

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/forming"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/messages"
)

// redialTime is how long a rank may take to find a root, once it has given the last up.
const redialTime = 2 * time.Second

// timeToFindRoot is for a rank whose last root has fallen silent.
func timeToFindRoot(failureTimeout time.Duration) time.Duration {
	return failureTimeout + min(failureTimeout/2, redialTime)
}

// reportAbsent names the members that seem frozen and have no link here that could fall
// silent, once the others have waited to rejoin for longer than finding the root takes.
func (f *former) reportAbsent(now time.Time) {
	l := f.lineage
	if f.rejoinedAt.IsZero() || f.rejoinTimeout == 0 || f.counts[waiting] == 0 || l.number != f.epoch || f.absentReported == l.number {
		return
	}
	if f.elastic() && (l.living == nil || !l.own && l.foreignTable == nil) {
		return // a member may be here as a spare, or on a launcher that has yet to come
	}
	since := f.rejoinedAt
	if f.resumedAt.After(since) {
		since = f.resumedAt
	}
	if due := since.Add(timeToFindRoot(f.rejoinTimeout)); now.Before(due) {
		f.effects.WakeAt(due)
		return
	}
	f.absentReported = l.number
	for rank, s := range l.describe() {
		if s.Member != forming.Absent {
			continue
		}
		if m, frozen := f.seemsFrozen(rank); frozen {
			f.effects.Absent(rootctl.Absent{Member: m})
		}
	}
}

// seemsFrozen judges an absent member. One whose link has closed may have failed, and be
// writing its last words, so a peer must also have found that it does not answer.
func (f *former) seemsFrozen(rank int) (_ messages.Member, frozen bool) {
	l, s := f.lineage, &f.seats[rank]
	switch {
	case s.holder != nil && l.isMember(s.holder):
		blamed := f.poison.GetUnanswered() && slices.Contains(fault.Blamed(f.poison, len(f.seats)), rank)
		return s.holder.member(), blamed && s.state == running && s.silence == ""
	case l.incumbents[rank].incarnation != 0: // it has been here, and another has its seat
		return messages.Member{}, false
	case l.foreignTable != nil:
		if number, listed := l.foreignTable.Number(rank); listed {
			return l.foreignTable.Members[number], true
		}
	}
	return messages.Member{Rank: rank, Since: l.number}, s.holder == nil
}
