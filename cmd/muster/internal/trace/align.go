package trace

import (
	"time"

	"github.com/muster/muster/internal/wire"
)

// maxRounds ends the search where clocks drift apart, so that no shift fits every call.
const maxRounds = 16

// A meeting is a collective that no rank leaves before all have entered.
type meeting struct {
	epoch, group uint64
	number       int64
}

type attendee struct {
	rank int
	call *wire.Trace_Call
}

// align returns when each rank answered, on one time line. The first guess is the middle
// of the root's round trip, as in Cristian's algorithm. Then a rank that seems to leave a
// meeting before another has entered is moved later, until none does.
func align(ranks []Rank) []time.Duration {
	answered := make([]time.Duration, len(ranks))
	for i, rank := range ranks {
		answered[i] = bounded(time.Duration(rank.Trace.GetRoundTripNs() / 2))
	}
	all := meetings(ranks)
	for round, moved := 0, true; moved && round < maxRounds; round++ {
		moved = false
		for _, attendees := range all {
			lastIn := answered[attendees[0].rank] + start(attendees[0].call)
			for _, a := range attendees {
				lastIn = max(lastIn, answered[a.rank]+start(a.call))
			}
			for _, a := range attendees {
				if early := lastIn - (answered[a.rank] + end(a.call)); early > 0 && !a.call.GetFailed() && !a.call.GetUnfinished() {
					answered[a.rank], moved = bounded(answered[a.rank]+early), true
				}
			}
		}
	}
	return answered
}

// meetings leaves out each rank's earlier epochs, in which the same numbers were used.
func meetings(ranks []Rank) (all [][]attendee) {
	index := map[meeting]int{}
	for i, rank := range ranks {
		for _, c := range rank.Trace.GetCalls() {
			op, ok := opOf(c).Collective()
			if !ok || !op.WaitsForAll() || c.GetNumber() == 0 || c.GetAgeNs() > rank.Trace.GetEpochAgeNs() {
				continue
			}
			key := meeting{rank.Trace.GetEpoch(), c.GetGroup(), c.GetNumber()}
			at, found := index[key]
			if !found {
				at, all = len(all), append(all, nil)
				index[key] = at
			}
			all[at] = append(all[at], attendee{i, c})
		}
	}
	return all
}
