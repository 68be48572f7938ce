package roster

import (
	"fmt"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
)

const (
	// conflictLasts is how long a conflict waits for the rest of its job.
	conflictLasts = 10 * time.Second
	// maxRivals bounds the claims on one rank that wait for news of its holder.
	maxRivals = 1024
	// ownDescriptors is a guess at what the root's process needs for itself.
	ownDescriptors = 32
)

// conflict is a mistake in how the job was launched. Ranks that arrive a moment
// after it was found get the same answer; a job launched afresh does not.
type conflict struct {
	refusal *wire.Refusal
	untold  int // how many ranks have yet to be refused
	until   time.Time
}

// A veteran has been in an epoch of the job, and a newcomer has not.
func veteran(c *claim) bool  { return c.GetEpoch() > 0 }
func newcomer(c *claim) bool { return !veteran(c) }

func (r *Roster) checkIn(c *claim, now time.Time) {
	size := int(c.GetSize())
	switch {
	case size < 1 || size > limits.Size || c.rank >= size:
		r.refuse(c, fault.Refusal(wire.Refusal_REJECTED, nil, "rank %d of %d is out of range", c.rank, size))
	case r.isRetired(c):
		r.refuse(c, retired(c))
	case size == len(r.seats) && r.settledByFinish(c):
	case r.ended != nil:
		r.refuse(c, r.ended)
	case newcomer(c) && r.conflict.untold > 0 && now.Before(r.conflict.until):
		r.conflict.untold--
		r.refuse(c, r.conflict.refusal)
	case size == len(r.seats):
		r.claimSeat(c, now)
	case r.resize(c, now):
		r.checkIn(c, now)
	}
}

// resize reports whether a claim to another size prevails.
func (r *Roster) resize(c *claim, now time.Time) bool {
	size := int(c.GetSize())
	if r.epoch > 0 && r.seats != nil || r.counts[waiting] > 0 {
		var other *claim
		for i := range r.seats {
			if s := &r.seats[i]; s.holder != nil && (other == nil || s.live()) {
				if other = s.holder; s.live() {
					break
				}
			}
		}
		refusal := fault.Refusal(wire.Refusal_REJECTED, []int{other.rank, c.rank}, "two sizes: %s says %d, but %s says %d",
			fault.Who(other.member()), len(r.seats), fault.Who(c.member()), size)
		if r.epoch > 0 || newcomer(c) {
			r.reject(c, refusal, now)
			return false
		}
		r.refuseWaiting(refusal, newcomer) // they beat the incumbents to a restarted root
	}
	r.seats, r.counts, r.silent = make([]seat, size), [closed + 1]int{vacant: size}, nil
	clear(r.byEndpoint)
	return true
}

// reject turns a claim away and, before the first epoch, everybody else too.
func (r *Roster) reject(c *claim, refusal *wire.Refusal, now time.Time) {
	r.refuse(c, refusal)
	if r.epoch == 0 {
		told := 1 + r.refuseWaiting(refusal, newcomer)
		r.conflict = conflict{refusal, max(len(r.seats), int(c.GetSize())) - told, now.Add(conflictLasts)}
	}
}

// Exhausted fails the ranks that wait for others whom the root cannot accept.
func (r *Roster) Exhausted(err error, now time.Time) {
	if r.counts[waiting] == 0 {
		return
	}
	refusal := fault.Refusal(wire.Refusal_REJECTED, nil, "the root cannot take more ranks: %v; %d ranks need %d",
		err, len(r.seats), len(r.seats)+ownDescriptors)
	told := r.refuseWaiting(refusal, func(*claim) bool { return true })
	r.conflict = conflict{refusal, len(r.seats) - told, now.Add(conflictLasts)}
}

func (r *Roster) claimSeat(c *claim, now time.Time) {
	s := &r.seats[c.rank]
	holder := s.holder
	switch {
	case holder == nil:
	case holder.GetIncarnation() == c.GetIncarnation():
		if r.reconnect(s, c, now) {
			return
		}
	case veteran(c) && (holder.GetEpoch() > c.GetEpoch() || s.live() && s.displaced == c.GetIncarnation()):
		r.refuse(c, evicted(c, holder))
		return
	case veteran(c) && s.live() && veteran(holder):
		r.refuse(holder, evicted(holder, c))
	case veteran(c) && s.live():
		r.refuse(holder, twoClaims(c, holder)) // it beat the incumbent to a restarted root
	case s.live() && len(s.rivals) < maxRivals:
		s.rivals = append(s.rivals, c)
		r.noteEndpoint(c)
		r.send(holder, &wire.Frame{Body: &wire.Frame_Ping{Ping: &wire.Ping{}}})
		return
	case s.live():
		r.reject(c, twoClaims(holder, c), now)
		return
	default:
		s.displaced = holder.GetIncarnation()
		if s.state == running && holder.epochID == r.epochID {
			r.poisonEpoch(c.rank, fault.Lost(holder.member(), "%s pid %d has come to replace it", c.member().Host, c.member().PID))
		}
	}
	r.seatClaim(s, c, now)
}

// reconnect takes in a claim from the holder itself, and reports whether that is
// all there is to do.
func (r *Roster) reconnect(s *seat, c *claim, now time.Time) bool {
	if r.refuseRivals(s, now) && r.epoch == 0 {
		return true
	}
	if s.state != running || c.epochID != 0 || c.addr != s.holder.addr || s.holder.epochID != r.epochID || r.table == nil {
		return false
	}
	s.connected, s.silence = true, "" // it has missed the news of its own epoch
	r.noteEndpoint(c)
	r.sendTable(s)
	if r.poison != nil {
		r.sendPoison(c.addr, r.epochID, r.poison)
	}
	return true
}

func (r *Roster) seatClaim(s *seat, c *claim, now time.Time) {
	s.holder, s.connected, s.silence, s.left = c, true, "", false
	r.noteEndpoint(c)
	r.answerProbers(s, wire.ProbeResult_UNKNOWN)
	r.catchUp(c.GetEpoch())
	if c.GetEpoch() > s.last.epoch {
		s.last = tenure{c.GetStart(), c.GetEpoch()}
	}
	r.levels.add(c)
	if c.epochID != 0 {
		r.resume(s, c)
		return
	}
	r.setState(s, waiting)
	if r.settleLevels(c, now); s.state != waiting {
		return
	}
	if r.counts[waiting] == len(r.seats) {
		r.confirm(now)
		return
	}
	if veteran(c) {
		if refusal := r.closedRefusal(); refusal != nil {
			r.refuse(c, refusal)
			r.setState(s, vacant)
		}
	}
	r.reportSilent()
}

// resume takes in a rank that is running already.
func (r *Roster) resume(s *seat, c *claim) {
	r.setState(s, running)
	if r.epochID == 0 && c.GetEpoch() == r.epoch {
		r.epochID = c.epochID
	}
	switch {
	case c.epochID != r.epochID:
		r.sendPoison(c.addr, c.epochID, fault.Lost(c.member(), "the others have moved on to epoch %d", r.epoch))
	case r.poison != nil:
		r.sendPoison(c.addr, c.epochID, r.poison)
	}
}

func (r *Roster) noteEndpoint(c *claim) {
	if claimed := r.byEndpoint[c.addr.Endpoint]; !claimed.Has(c.rank) {
		r.byEndpoint[c.addr.Endpoint] = claimed.Union(ranges.Of(c.rank))
	}
}

// refuseRivals is for a holder that has shown itself alive. It reports whether
// there were any.
func (r *Roster) refuseRivals(s *seat, now time.Time) bool {
	contested := len(s.rivals) > 0
	for len(s.rivals) > 0 {
		rival := s.rivals[0]
		s.rivals = s.rivals[1:]
		r.reject(rival, twoClaims(s.holder, rival), now)
	}
	return contested
}

func twoClaims(first, second *claim) *wire.Refusal {
	where := func(c *claim) string { return fmt.Sprintf("%s pid %d", c.member().Host, c.member().PID) }
	return fault.Refusal(wire.Refusal_REJECTED, []int{first.rank}, "two claims on rank %d of %d: from %s and from %s",
		first.rank, first.GetSize(), where(first), where(second))
}

func evicted(old, holder *claim) *wire.Refusal {
	return fault.Refusal(wire.Refusal_EVICTED, []int{old.rank}, "%s was given up for lost, and %s pid %d has taken its place",
		fault.Who(old.member()), holder.member().Host, holder.member().PID)
}
