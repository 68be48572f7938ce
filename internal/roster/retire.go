package roster

import (
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/wire"
)

// retiree is the last start of a rank that its supervisor has given up. A rank of
// the first release states no start, and is known by its incarnation.
type retiree struct{ start, incarnation uint64 }

// Retire frees a seat for the replacement of a start that may still be running, and
// keeps that start out from now on.
func (r *Roster) Retire(rank int, start uint64, now time.Time) {
	if r.retirees == nil {
		r.retirees = map[int]retiree{}
	}
	r.retirees[rank] = retiree{start: start}
	if rank >= len(r.seats) || !r.seats[rank].live() {
		return
	}
	s := &r.seats[rank]
	holder := s.holder
	r.retirees[rank] = retiree{start, holder.GetIncarnation()}
	r.refuse(holder, retired(holder))
	inEpoch := s.state == running && holder.epochID == r.epochID
	r.setState(s, vacant) // so that its goodbye is not taken for a close
	if inEpoch {
		r.poisonEpoch(rank, fault.Lost(holder.member(), "its supervisor has given it up"))
	}
	r.Down(holder.addr, "", now)
}

func (r *Roster) isRetired(c *claim) bool {
	old, found := r.retirees[c.rank]
	return found && (c.GetStart() == old.start || old.incarnation != 0 && c.GetIncarnation() == old.incarnation)
}

func retired(c *claim) *wire.Refusal {
	return fault.Refusal(wire.Refusal_EVICTED, []int{c.rank}, "%s was given up by its supervisor, which starts another in its place", fault.Who(c.member()))
}
