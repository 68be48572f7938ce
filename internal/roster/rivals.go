package roster

import (
	"slices"
	"time"
)

// evictionLag is how long the rival of a live member waits for the news that the member
// is evicted. Whoever has seen the eviction may start a replacement before the root hears of it.
const evictionLag = time.Second

// refuseRivals is for a holder that has shown itself alive. It reports whether
// there were any.
func (r *admission) refuseRivals(s *seat, now time.Time) bool {
	contested := len(s.rivals) > 0
	if r.epoch == 0 { // there is no member to evict
		for len(s.rivals) > 0 {
			rival := s.rivals[0]
			s.rivals = s.rivals[1:]
			r.reject(rival, twoClaims(s.holder, rival), now)
		}
		return contested
	}
	for _, rival := range s.rivals {
		if rival.refuseAt.IsZero() {
			rival.refuseAt, r.overruled = now.Add(evictionLag), append(r.overruled, rival)
			r.effects.WakeAt(rival.refuseAt)
		}
	}
	return contested
}

// tendRivals refuses those for which no eviction has made room.
func (r *admission) tendRivals(now time.Time) {
	for ; len(r.overruled) > 0; r.overruled = r.overruled[1:] {
		rival := r.overruled[0]
		if now.Before(rival.refuseAt) {
			r.effects.WakeAt(rival.refuseAt)
			return
		}
		if rank := rival.rank; rank >= 0 && rank < len(r.seats) && !rival.refuseAt.IsZero() {
			s := &r.seats[rank]
			if at := slices.Index(s.rivals, rival); at >= 0 {
				s.rivals = slices.Delete(s.rivals, at, at+1)
				r.reject(rival, twoClaims(s.holder, rival), now)
			}
		}
	}
}

// admitRivals is for a holder that has gone. One that has closed was never evicted, so
// the rivals that it had answered were second claims.
func (r *admission) admitRivals(s *seat, now time.Time) {
	rivals := s.rivals
	s.rivals = nil
	for _, rival := range rivals {
		overruled := !rival.refuseAt.IsZero()
		if rival.refuseAt = (time.Time{}); overruled && s.state == closed {
			r.reject(rival, twoClaims(s.holder, rival), now)
		} else {
			r.checkIn(rival, now)
		}
	}
}
