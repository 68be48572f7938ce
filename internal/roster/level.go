package roster

import (
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/wire"
)

func (c *claim) level() wire.Level { return wire.LevelOf(c.GetPlace().GetLevel()) }
func (c *claim) needs() wire.Level { return wire.LevelOf(c.GetNeedsLevel()) }

// levelBounds covers the protocol levels of every claim so far. While the lowest
// meets the highest need, as in any job of one release, no seat has to be looked at.
type levelBounds struct{ lowest, highestNeed wire.Level }

func (b *levelBounds) add(c *claim) {
	if b.lowest == 0 || c.level() < b.lowest {
		b.lowest = c.level()
	}
	b.highestNeed = max(b.highestNeed, c.needs())
}

// settleLevels keeps an epoch from forming below a level that one of its members
// needs. It compares the claim that has just begun to wait with the other holders.
func (r *admission) settleLevels(c *claim, now time.Time) {
	if r.levels.lowest >= r.levels.highestNeed {
		return
	}
	for i := 0; i < len(r.seats) && r.seats[c.rank].state == waiting; i++ {
		switch other := &r.seats[i]; {
		case i == c.rank || !other.live():
		case c.level() < other.holder.needs():
			r.refuseLevel(c, other.holder, now)
		case other.holder.level() < c.needs():
			r.refuseLevel(other.holder, c, now)
		}
	}
}

// refuseLevel turns away the old process, unless that has been in an epoch: then
// it is the need that is new.
func (r *admission) refuseLevel(old, needy *claim, now time.Time) {
	loser := old
	if veteran(old) {
		loser = needy
	}
	s := &r.seats[loser.rank]
	if s.state != waiting {
		return // it is turned away when it rejoins
	}
	r.setState(s, vacant)
	r.reject(loser, tooOld(old, needy), now)
}

// settleSpareLevels does the same for spares, all of which need level 2.
func (r *admission) settleSpareLevels(now time.Time) {
	for i := 0; r.levels.lowest == wire.FirstLevel && len(r.lobby.spares) > 0 && i < len(r.seats); i++ {
		switch s := &r.seats[i]; {
		case !s.live() || s.holder.level() > wire.FirstLevel:
		case veteran(s.holder):
			r.dropSpares(func(spare *claim) bool {
				r.refuse(spare, tooOld(s.holder, spare))
				return true
			})
		default:
			r.refuseLevel(s.holder, r.lobby.first(), now)
		}
	}
}

func tooOld(old, needy *claim) *wire.Refusal {
	return fault.Refusal(wire.Refusal_REJECTED, []int{old.rank}, "%s runs an older release of muster, with protocol level %d, but %s needs level %d",
		fault.Who(old.member()), old.level(), fault.Who(needy.member()), needy.needs())
}
