package roster

import (
	"time"

	"github.com/muster/muster/internal/forming"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/rootctl"
)

// A seat backs off if its holders keep failing within steady, by a delay that doubles
// from firstBackoff.
const (
	steady       = time.Minute
	firstBackoff = time.Second
	maxDoublings = 6
)

// lineage is who was in the last epoch, and whether this root may carry the job on with
// only some of them. It may once it has formed that epoch, or has heard from all of its
// members at one time. A member then stays loyal until it checks in at another root.
type lineage struct {
	*job
	// members is empty if the root knows of none. It is about that epoch, with that id.
	members    ranges.Set
	number, id uint64
	incumbents []incumbent // by seat
	own        bool
	// established is set once a member of the epoch before is known to have entered this
	// one. Until then its newcomers have nothing to carry on.
	established bool

	deadIn map[int]uint64 // by seat, the last epoch whose member there has ended
	living []uint64       // every start that may be alive, or nil if that is unknown
}

// incumbent is the member in one seat.
type incumbent struct {
	incarnation uint64 // 0 until it has checked in
	moves       uint32
	carriedOver bool
	seatedAt    time.Time

	failures int // in a row, of the holders before
	retryAt  time.Time
}

// forget is for a job whose next epoch owes nothing to the last.
func (l *lineage) forget() {
	*l = lineage{job: l.job, number: l.epoch, incumbents: make([]incumbent, len(l.seats)), deadIn: l.deadIn, living: l.living}
	l.rejoinedAt, l.changed = time.Time{}, true
}

// learn takes in the epoch that a claim comes from, and reports whether that was news.
func (l *lineage) learn(c *claim) bool {
	epoch := c.GetEpoch()
	rival := epoch == l.number && c.GetLastEpochId() != l.id && c.GetLastEpochId() != 0 && l.own && !l.established
	if epoch == 0 || epoch < l.epoch || epoch == l.number && l.members != nil && !rival {
		return false
	}
	if rival { // another root's epoch has taken hold, and this one's has not
		l.epochID, l.table, l.poison = 0, nil, nil
	}
	l.catchUp(epoch)
	l.forget()
	l.id = c.GetLastEpochId()
	if l.members = ranges.FromWire(c.GetMembers(), len(l.seats)); l.members == nil {
		l.members = ranges.Of().Complement(len(l.seats))
	}
	return true
}

func (l *lineage) isMember(c *claim) bool {
	if c.rank < 0 || !l.members.Has(c.rank) {
		return false
	}
	if known := l.incumbents[c.rank].incarnation; known != 0 {
		return known == c.GetIncarnation()
	}
	return c.GetEpoch() == l.number && (c.GetLastEpochId() == l.id || c.GetLastEpochId() == 0 || l.id == 0)
}

// onSeated is for a claim that has become a seat's holder.
func (l *lineage) onSeated(c *claim) {
	if l.isMember(c) {
		l.incumbents[c.rank].incarnation = c.GetIncarnation()
		if c.GetEpoch() == l.number {
			l.onAdopted(c.rank)
		}
	}
}

func (l *lineage) onAdopted(rank int) {
	l.established = l.established || l.incumbents[rank].carriedOver
}

func (l *lineage) noteDead(dead rootctl.Dead) {
	for i := range l.seats {
		if last := l.seats[i].last; last.start == dead.Start && last.epoch == l.number {
			l.markDead(i, l.number)
		}
	}
	if dead.Epoch != 0 {
		l.markDead(dead.Seat, dead.Epoch)
	}
}

func (l *lineage) markDead(rank int, epoch uint64) {
	if l.deadIn == nil {
		l.deadIn = map[int]uint64{}
	}
	l.deadIn[rank], l.changed = max(l.deadIn[rank], epoch), true
}

func (l *lineage) setLiving(plan rootctl.Plan) {
	if l.living, l.changed = nil, true; plan.Complete {
		l.living = append([]uint64{}, plan.Living...)
	}
}

// allLivingAreHere reports whether every start that may be alive has checked in.
func (l *lineage) allLivingAreHere() bool {
	if l.living == nil {
		return false
	}
	here := map[uint64]bool{}
	l.each(func(s *seat) { here[s.holder.GetStart()] = true }, waiting, running)
	for _, c := range l.lobby.spares {
		here[c.GetStart()] = true
	}
	for _, start := range l.living {
		if !here[start] {
			return false
		}
	}
	return true
}

func (l *lineage) standing(rank int) forming.Standing {
	s := &l.seats[rank]
	switch holds := s.holder != nil && l.isMember(s.holder); {
	case !l.members.Has(rank):
		return forming.NoMember
	case l.deadIn[rank] >= l.number, holds && s.state == closed:
		return forming.Dead
	case holds && s.state == waiting:
		return forming.Rejoined
	case holds && s.live():
		return forming.Running
	}
	return forming.Absent
}

// describe returns the seats as the forming sees them.
func (l *lineage) describe() []forming.Seat {
	othersAreDead := l.allLivingAreHere()
	seats := make([]forming.Seat, len(l.seats))
	for i := range seats {
		s, in, out := &l.seats[i], &l.incumbents[i], &seats[i]
		if out.Member, out.RetryAt = l.standing(i), in.retryAt; out.Member == forming.Absent && othersAreDead {
			out.Member = forming.Dead
		}
		if c := s.holder; c != nil {
			out.Claimed, out.ByNumber, out.Since, out.Host = s.state == waiting, !c.GetAnySeat(), c.at, c.GetPlace().GetHost()
			out.Loyal = out.Member == forming.Rejoined && l.own && c.GetMoves() == in.moves && (in.carriedOver || l.established)
		}
	}
	return seats
}

// takeOver is for a root that has heard from all of these members at one time.
func (l *lineage) takeOver(members []*claim) {
	l.own, l.established = true, true
	for _, c := range members {
		l.incumbents[c.rank].moves = c.GetMoves()
	}
}

// begin moves on to an epoch that this root has just formed, from the seats as they were.
func (l *lineage) begin(before []forming.Seat, members []*claim, held ranges.Set, now time.Time) {
	for i := range l.incumbents {
		in := &l.incumbents[i]
		if lost := before[i].Member >= forming.Absent && !before[i].Leaving; lost && now.Sub(in.seatedAt) >= steady {
			in.failures = 0
		} else if lost {
			if in.failures++; in.failures > 1 {
				in.retryAt = now.Add(firstBackoff << min(in.failures-2, maxDoublings))
			}
		}
	}
	anyCarriedOver := false
	for _, c := range members {
		in := &l.incumbents[c.rank]
		if in.carriedOver = in.incarnation == c.GetIncarnation(); !in.carriedOver {
			in.seatedAt = now
		}
		in.incarnation, in.moves, anyCarriedOver = c.GetIncarnation(), c.GetMoves(), anyCarriedOver || in.carriedOver
	}
	l.members, l.number, l.id, l.own, l.established, l.deadIn = held, l.epoch, l.epochID, true, !anyCarriedOver, nil
}
