package roster

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Down notes that an endpoint or, if at.Port is not 0, one of its ports is out of
// reach. Silence describes one that may still exist, and is otherwise empty.
func (r *Roster) Down(at Addr, silence string, now time.Time) {
	affected := func(c *claim) bool {
		return c.addr.Endpoint == at.Endpoint && (at.Port == 0 || c.addr.Port == at.Port)
	}
	for _, c := range r.lobby.at(at) {
		if r.dropSpare(c); silence != "" {
			r.effects.Evicted(rootctl.Evicted{Holder: c.holder(), Why: "the spare at " + c.where() + " was " + silence}, Addr{})
		}
	}
	claimed := r.byEndpoint[at.Endpoint]
	if at.Port == 0 {
		delete(r.byEndpoint, at.Endpoint)
	}
	for _, rank := range claimed.Ranks() {
		s := &r.seats[rank]
		s.rivals = slices.DeleteFunc(s.rivals, affected)
		if !s.connected || !affected(s.holder) {
			continue
		}
		if (s.live() || s.active()) && silence != "" {
			s.silence = silence
			r.silent = append(r.silent, rank)
		}
		s.connected, r.changed = false, true
		if s.state == waiting {
			r.setState(s, vacant)
		}
		r.answerProbers(s, wire.ProbeResult_UNREACHABLE)
		r.admission.admitRivals(s, now) // first, lest a successor be taken for the silent one
		r.reportSilent()
	}
	r.finish.releaseStranded()
	r.settle(now)
}

func (r *Roster) bye(s *seat, bye *wire.Bye, now time.Time) {
	if s.state == running {
		r.setState(s, closed)
		r.closedIn = max(r.closedIn, s.holder.GetEpoch())
		r.effects.Closed(messages.Closed{Rank: s.holder.rank, Epoch: s.holder.GetEpoch()})
		if r.waiters() > 0 {
			// Those who have waited to join this job must not form another by themselves.
			wasWaiting := r.elastic() && r.counts[closed] == 1 && r.finish.last != r.epoch
			r.refuseWaiting(fault.NoNextEpoch(s.holder.member()), func(c *claim) bool { return veteran(c) || wasWaiting })
		}
	}
	if bye.GetFinal() {
		s.left = true
		if rank := s.holder.rank; ranges.FromWire(bye.GetGone(), len(r.seats)).Has(rank) {
			r.gone = r.gone.Union(ranges.Of(rank))
		}
		r.answerProbers(s, r.finding(s))
	}
	r.admission.admitRivals(s, now)
	r.reportSilent()
}
