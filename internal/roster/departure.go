package roster

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Down notes that an endpoint or, if at.Port is not 0, one of its ports is out of
// reach. Silence describes one that may still exist, and is otherwise empty.
func (r *Roster) Down(at Addr, silence string, now time.Time) {
	affected := func(c *claim) bool {
		return c.addr.Endpoint == at.Endpoint && (at.Port == 0 || c.addr.Port == at.Port)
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
		s.connected = false
		if s.state == waiting {
			r.setState(s, vacant)
		}
		r.answerProbers(s, wire.ProbeResult_UNREACHABLE)
		r.admitRivals(s, now) // first, lest a successor be taken for the silent one
		r.reportSilent()
	}
	r.releaseStranded()
}

func (r *Roster) admitRivals(s *seat, now time.Time) {
	rivals := s.rivals
	s.rivals = nil
	for _, rival := range rivals {
		r.checkIn(rival, now)
	}
}

// reportSilent names the silent ranks once the job can no longer do without them, or
// no rank is left to judge them. Until then, the root's own link may be all that failed.
func (r *Roster) reportSilent() {
	if len(r.silent) == 0 {
		return
	}
	unwatched := !slices.ContainsFunc(r.seats, func(s seat) bool { return s.active() })
	r.silent = slices.DeleteFunc(r.silent, func(rank int) bool {
		s := &r.seats[rank]
		needed := s.state == vacant || r.poison != nil || r.counts[waiting] > 0 || unwatched
		if s.silence != "" && needed {
			r.effects.Unresponsive(messages.Unresponsive{Member: s.holder.member()})
		}
		return s.silence == "" || needed
	})
}

func (r *Roster) bye(s *seat, bye *wire.Bye, now time.Time) {
	if s.state == running {
		r.setState(s, closed)
		r.effects.Closed(messages.Closed{Rank: s.holder.rank, Epoch: s.holder.GetEpoch()})
		if r.counts[waiting] > 0 {
			r.refuseWaiting(fault.NoNextEpoch(s.holder.member()), veteran)
		}
	}
	if bye.GetFinal() {
		s.left = true
		if rank := s.holder.rank; ranges.FromWire(bye.GetGone(), len(r.seats)).Has(rank) {
			r.gone = r.gone.Union(ranges.Of(rank))
		}
		r.answerProbers(s, r.finding(s))
	}
	r.admitRivals(s, now)
	r.reportSilent()
}
