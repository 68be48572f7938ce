package roster

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/wire"
)

// retirees are the starts that their supervisor has given up. A rank of the first release
// states no start, and is known by its incarnation. Both are random numbers.
type retirees map[uint64]bool

func (all *retirees) add(id uint64) {
	if len(*all)%maxRefusals == 0 {
		*all = retirees{}
	}
	(*all)[id] = true
}

func (all retirees) has(c *claim) bool {
	return c.GetStart() != 0 && all[c.GetStart()] || c.GetIncarnation() != 0 && all[c.GetIncarnation()]
}

// Retire frees a seat for the replacement of a start that may still be running, and
// keeps that start out from now on. The rank is AnyRank if the start took any seat.
func (r *Roster) Retire(rank int, start uint64, now time.Time) {
	defer r.settle(now)
	r.admission.retirees.add(start)
	if rank < 0 {
		r.refuseEach(func(c *claim) *wire.Refusal {
			if c.GetStart() != start {
				return nil
			}
			return retired(c)
		})
		rank = slices.IndexFunc(r.seats, func(s seat) bool { return s.live() && s.holder.GetStart() == start })
	}
	if rank < 0 || rank >= len(r.seats) || !r.seats[rank].live() {
		return
	}
	s := &r.seats[rank]
	holder := s.holder
	r.admission.retirees.add(holder.GetIncarnation())
	r.refuse(holder, retired(holder))
	inEpoch := s.state == running && holder.epochID == r.epochID
	r.setState(s, vacant) // so that its goodbye is not taken for a close
	if inEpoch {
		r.poisonEpoch(rank, fault.Lost(holder.member(), "its supervisor has given it up"))
	}
	r.Down(holder.addr, "", now)
}

func retired(c *claim) *wire.Refusal {
	return fault.Refusal(wire.Refusal_EVICTED, blame(c), "%s was given up by its supervisor, which starts another in its place", fault.Who(c.member()))
}
