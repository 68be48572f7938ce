package roster

import (
	"cmp"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/rootctl"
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

// admission gives each check-in a seat, a place among the spares, or a refusal.
type admission struct {
	*job
	lineage   *lineage
	finish    *finish
	evictions *evictions

	plannedMinSize int // by a supervisor, or 0
	retirees       retirees
	overruled      []*claim // rivals that have a refuseAt, in that order
	conflict       conflict
	levels         levelBounds
	shape          rootctl.Shape // zero unless a supervisor has stated it
}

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

func (c *claim) makeNewcomer() { c.Since, c.Epoch = 0, 0 }

func (c *claim) minSize() int { return int(cmp.Or(c.GetMinSize(), c.GetSize())) }

// blame returns the seats of those claims that have one.
func blame(claims ...*claim) (seats []int) {
	for _, c := range claims {
		if c.rank >= 0 {
			seats = append(seats, c.rank)
		}
	}
	return seats
}

func (r *admission) checkIn(c *claim, now time.Time) {
	size := int(c.GetSize())
	fits := size == len(r.seats) && c.minSize() == r.minSize
	switch {
	case size < 1 || size > limits.Size || c.rank >= size || c.rank < 0 && !c.GetAnySeat() || c.minSize() > size:
		r.refuse(c, fault.Refusal(wire.Refusal_REJECTED, nil, "rank %d of %d to %d is out of range", c.rank, c.minSize(), size))
	case r.misfit(c) != nil:
		r.refuse(c, r.misfit(c))
	case r.plannedMinSize != 0 && c.minSize() != r.plannedMinSize:
		r.refuse(c, fault.Refusal(wire.Refusal_REJECTED, blame(c), "two values of MinSize: the supervisor says %d, but %s says %d",
			r.plannedMinSize, fault.Who(c.member()), c.minSize()))
	case r.evictions.refusals[c.GetIncarnation()] != nil:
		r.refuse(c, r.evictions.refusals[c.GetIncarnation()])
	case r.retirees.has(c):
		r.refuse(c, retired(c))
	case fits && r.finish.settles(c):
	case r.ended != nil:
		r.refuse(c, r.ended)
	case newcomer(c) && r.conflict.untold > 0 && now.Before(r.conflict.until):
		r.conflict.untold--
		r.refuse(c, r.conflict.refusal)
	case fits:
		r.place(c, now)
	case r.reshape(c, now):
		r.checkIn(c, now)
	}
}

// reshape reports whether a claim to another Size or MinSize prevails.
func (r *admission) reshape(c *claim, now time.Time) bool {
	if other := r.anyClaim(); other != nil && (r.epoch > 0 || r.waiters() > 0) {
		refusal := disagreement(other, c)
		if r.epoch > 0 || newcomer(c) {
			r.reject(c, refusal, now)
			return false
		}
		r.refuseWaiting(refusal, newcomer) // they beat the incumbents to a restarted root
	}
	size := int(c.GetSize())
	r.seats, r.minSize, r.counts, r.silent, r.lobby = make([]seat, size), c.minSize(), [closed + 1]int{vacant: size}, nil, lobby{}
	clear(r.byEndpoint)
	r.lineage.forget()
	return true
}

// anyClaim returns one that has been accepted, by preference a live one, or nil.
func (r *admission) anyClaim() (found *claim) {
	for i := range r.seats {
		if s := &r.seats[i]; s.live() {
			return s.holder
		} else if found == nil {
			found = s.holder
		}
	}
	if len(r.lobby.spares) > 0 {
		return r.lobby.first()
	}
	return found
}

func disagreement(first, second *claim) *wire.Refusal {
	a, b, seats := fault.Who(first.member()), fault.Who(second.member()), blame(first, second)
	switch {
	case first.GetSize() != second.GetSize():
		return fault.Refusal(wire.Refusal_REJECTED, seats, "two sizes: %s says %d, but %s says %d", a, first.GetSize(), b, second.GetSize())
	case first.level() < second.needs():
		return tooOld(first, second)
	case second.level() < first.needs():
		return tooOld(second, first)
	}
	return fault.Refusal(wire.Refusal_REJECTED, seats, "two values of MinSize: %s says %d, but %s says %d", a, first.minSize(), b, second.minSize())
}

// place sends a claim to a seat or to the lobby.
func (r *admission) place(c *claim, now time.Time) {
	wasElastic := r.elastic()
	if before := r.lobby.enter(c); before != nil && r.lobby.waits(before) {
		r.dropSpare(before)
	} else if before != nil && before.rank >= 0 && r.seats[before.rank].holder == before && !r.lineage.knowsItsSeat(c) {
		c.rank = before.rank // it may have missed the news of its seat
	}
	if c.GetHeardOf().GetEpoch() <= max(r.finish.last, r.finish.void) {
		c.HeardOf = nil // nobody carries that on
	}
	if r.lineage.learn(c) {
		r.forgetRivalEpoch()
		r.unseatLeftOut()
	} else if r.elastic() && !wasElastic && !r.lineage.own {
		r.unseatLeftOut()
	}
	if r.lineage.recognize(c); !r.elastic() || r.lineage.isMember(c) {
		r.claimSeat(c, now)
		return
	}
	if r.counts[closed] > 0 && r.finish.last != r.epoch && (veteran(c) || c.GetHeardOf() != nil) && c.epochID == 0 {
		r.refuse(c, r.finish.closedRefusal()) // it must not carry on a job that has ended without it
		return
	}
	if c.epochID != 0 {
		r.tellLeftBehind(c)
		return
	}
	if c.GetAnySeat() || r.seats[c.rank].heldByAnyRank() {
		r.levels.add(c)
		r.addSpare(c)
		return
	}
	if s := &r.seats[c.rank]; !s.live() || s.holder.GetIncarnation() == c.GetIncarnation() {
		c.makeNewcomer() // one that was left out comes back as a newcomer
	}
	r.claimSeat(c, now)
}

// recallMembers finds the members of the last epoch among those who wait as newcomers.
func (r *admission) recallMembers(now time.Time) {
	var waiters []*claim
	r.eachWaiting(func(c *claim) { waiters = append(waiters, c) })
	for _, c := range waiters {
		if _, missed := r.lineage.missedSeat(c); missed {
			r.place(c, now)
		}
	}
}

// forgetRivalEpoch is for a root that has just heard of a later epoch.
func (r *admission) forgetRivalEpoch() {
	for i := range r.seats {
		if s := &r.seats[i]; s.last.epoch == r.lineage.number { // in an epoch that only had the same number
			s.last = tenure{}
		}
	}
}

// unseatLeftOut is for a root that has just heard of a later epoch, or that another
// root's epochs may have left somebody out.
func (r *admission) unseatLeftOut() {
	r.each(func(s *seat) {
		switch c := s.holder; {
		case r.lineage.isMember(c) || !r.elastic():
		case s.state == running:
			r.tellLeftBehind(c)
			r.vacate(s)
		case c.GetAnySeat():
			r.demote(s)
		default:
			c.makeNewcomer()
		}
	}, waiting, running)
}

// reject turns a claim away and, before the first epoch, everybody else too.
func (r *admission) reject(c *claim, refusal *wire.Refusal, now time.Time) {
	r.refuse(c, refusal)
	if r.epoch == 0 {
		told := 1 + r.refuseWaiting(refusal, newcomer)
		r.conflict = conflict{refusal, max(len(r.seats), int(c.GetSize())) - told, now.Add(conflictLasts)}
	}
}

func (r *admission) exhausted(err error, now time.Time) {
	if r.waiters() == 0 || r.elastic() && r.healthy() {
		return
	}
	refusal := fault.Refusal(wire.Refusal_REJECTED, nil, "the root cannot take more ranks: %v; %d ranks need %d",
		err, len(r.seats), len(r.seats)+ownDescriptors)
	told := r.refuseWaiting(refusal, func(*claim) bool { return true })
	r.conflict = conflict{refusal, len(r.seats) - told, now.Add(conflictLasts)}
}

func (r *admission) claimSeat(c *claim, now time.Time) {
	s := &r.seats[c.rank]
	holder := s.holder
	switch {
	case holder == nil:
	case holder.GetIncarnation() == c.GetIncarnation():
		if r.reconnect(s, c, now) {
			return
		}
	case veteran(c) && (holder.GetEpoch() > c.GetEpoch() || s.live() && s.displaced == c.GetIncarnation() && !c.GetAnySeat()):
		r.refuse(c, evicted(c, holder))
		return
	case veteran(c) && s.live() && veteran(holder):
		r.refuse(holder, evicted(holder, c))
	case r.elastic() && s.state == waiting && r.lineage.isMember(c) && (c.GetAnySeat() || holder.GetAnySeat()):
		r.demote(s)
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
			r.poisonEpoch(c.rank, fault.Lost(holder.member(), "%s has come to replace it", c.where()))
		}
	}
	r.seatClaim(s, c, now)
}

// reconnect takes in a claim from the holder itself, and reports whether that is
// all there is to do.
func (r *admission) reconnect(s *seat, c *claim, now time.Time) bool {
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

func (r *admission) seatClaim(s *seat, c *claim, now time.Time) {
	s.seat(c)
	r.noteEndpoint(c)
	r.answerProbers(s, wire.ProbeResult_UNKNOWN)
	r.lineage.onSeated(c)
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
	if veteran(c) && r.counts[waiting] < len(r.seats) {
		if refusal := r.finish.closedRefusal(); refusal != nil {
			r.refuse(c, refusal)
			r.setState(s, vacant)
		}
	}
	if s.state == waiting && r.lineage.isMember(c) {
		if r.elastic() && !r.lineage.hasEntered(c) && r.epochID != 0 {
			r.poisonEpoch(c.rank, fault.Lost(c.member(), "it has missed the news of epoch %d", r.epoch))
		}
		r.rejoinedAt, r.rejoinTimeout = cmp.Or(r.rejoinedAt, now), max(r.rejoinTimeout, time.Duration(c.GetFailureTimeoutNs()))
		r.evictions.onRejoin(c, now)
	}
	r.reportSilent()
}

// resume takes in a rank that is running already.
func (r *admission) resume(s *seat, c *claim) {
	r.setState(s, running)
	if r.epochID == 0 && c.GetEpoch() == r.epoch {
		r.epochID = c.epochID
	}
	switch {
	case c.epochID != r.epochID:
		r.tellLeftBehind(c)
	case r.poison != nil:
		r.sendPoison(c.addr, c.epochID, r.poison)
	}
}

func twoClaims(first, second *claim) *wire.Refusal {
	return fault.Refusal(wire.Refusal_REJECTED, []int{first.rank}, "two claims on rank %d of %d: from %s and from %s",
		first.rank, first.GetSize(), first.where(), second.where())
}

func evicted(old, holder *claim) *wire.Refusal {
	return fault.Refusal(wire.Refusal_EVICTED, []int{old.rank}, "%s was given up for lost, and %s has taken its place",
		fault.Who(old.member()), holder.where())
}
