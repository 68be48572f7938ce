package roster

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/forming"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/table"
	"github.com/muster/muster/internal/wire"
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
	// entered is set once any member is known to have.
	entered bool
	// foreignTable is that of an epoch which another root has formed, once a member has
	// sent it. asked is where the last request for it has gone.
	foreignTable *table.Table
	asked        *claim

	// No epoch before floor is carried on, since the job has finished or started over.
	floor uint64

	deadIn map[int]uint64 // by seat, the last epoch whose member there has ended
	living []uint64       // every start that may be alive, or nil if that is unknown
}

// incumbent is the member in one seat.
type incumbent struct {
	incarnation uint64 // 0 until it has checked in
	moves       uint32
	carriedOver bool
	since       uint64 // as of the epoch before, or 0 for a newcomer
	seatedAt    time.Time

	failures int // in a row, of the holders before
	retryAt  time.Time
}

// end is for a job whose next epoch owes nothing to the last.
func (l *lineage) end() {
	l.floor = l.epoch
	l.forget()
}

func (l *lineage) forget() {
	*l = lineage{job: l.job, number: l.epoch, incumbents: make([]incumbent, len(l.seats)), floor: l.floor, deadIn: l.deadIn, living: l.living}
	l.rejoinedAt, l.changed = time.Time{}, true
}

// learn takes in the epoch that a claim comes from or has heard of, and reports whether
// that was news. It may be before the last that has formed, if nobody has entered that.
func (l *lineage) learn(c *claim) bool {
	last := &wire.Lineage{Epoch: c.GetEpoch(), Id: c.GetLastEpochId(), Members: c.GetMembers()}
	established := c.GetSince() < c.GetEpoch()
	if heard := c.GetHeardOf(); heard != nil && heard.GetEpoch() >= last.GetEpoch() {
		last, established = heard, true
	}
	epoch := last.GetEpoch()
	// Of two epochs with one number, at most one takes hold.
	rival := epoch == l.number && l.members != nil && last.GetId() != l.id && last.GetId() != 0 && established && !l.established
	if epoch == 0 || epoch < l.floor || epoch <= l.number && l.members != nil && !rival {
		return false
	}
	if rival {
		l.epochID, l.table, l.poison, l.deadIn = 0, nil, nil, nil
	}
	l.catchUp(epoch)
	l.forget()
	l.number, l.id, l.established, l.entered = epoch, last.GetId(), established, true
	if l.members = ranges.FromWire(last.GetMembers(), len(l.seats)); l.members == nil {
		l.members = ranges.Of().Complement(len(l.seats))
	}
	return true
}

// toWire returns nil until the epoch has taken hold.
func (l *lineage) toWire() *wire.Lineage {
	if !l.established || !l.entered {
		return nil
	}
	return &wire.Lineage{Epoch: l.number, Id: l.id, Members: l.members}
}

// askForTable is for a root that misses members of another's epoch. They may be here
// without knowing that they are members, if that root went as it told them.
func (l *lineage) askForTable() {
	if l.own || l.foreignTable != nil || l.id == 0 || l.asked != nil && l.seats[l.asked.rank].holder == l.asked && l.seats[l.asked.rank].live() {
		return
	}
	for i := range l.seats {
		if s := &l.seats[i]; s.live() && l.isMember(s.holder) && s.holder.level() > wire.FirstLevel {
			l.asked = s.holder
			l.send(s.holder, &wire.Frame{EpochId: l.id, Body: &wire.Frame_WantTable{WantTable: &wire.WantTable{}}})
			return
		}
	}
}

// learnTable reports whether the table was wanted.
func (l *lineage) learnTable(epochID uint64, encoded []byte) bool {
	if l.asked == nil || l.foreignTable != nil || epochID != l.id {
		return false
	}
	l.foreignTable, _ = table.Decode(slices.Clone(encoded), l.number, len(l.seats), "") // its sender has read it
	return l.foreignTable != nil
}

// missedSeat returns the seat that the table has for a rank which never got the news.
func (l *lineage) missedSeat(c *claim) (seat int, found bool) {
	if l.foreignTable == nil || c.epochID != 0 {
		return 0, false
	}
	for _, port := range append([]uint32{c.addr.Port}, c.GetFormerPorts()...) {
		if seat, found = l.foreignTable.SeatAt(c.GetPlace().GetEndpoint(), port); found {
			return seat, l.incumbents[seat].incarnation == 0 && (c.GetAnySeat() || c.rank == seat)
		}
	}
	return 0, false
}

// recognize makes a member of such a rank.
func (l *lineage) recognize(c *claim) {
	if seat, missed := l.missedSeat(c); missed {
		number, _ := l.foreignTable.Number(seat)
		c.rank, l.incumbents[seat].incarnation = seat, c.GetIncarnation()
		if since := l.foreignTable.Members[number].Since; since < l.number {
			l.incumbents[seat].since = since
		}
	}
}

func (l *lineage) isMember(c *claim) bool {
	if c.rank < 0 || !l.members.Has(c.rank) {
		return false
	}
	if known := l.incumbents[c.rank].incarnation; known != 0 {
		return known == c.GetIncarnation()
	}
	return l.hasEntered(c)
}

// onSeated is for a claim that has become a seat's holder.
func (l *lineage) onSeated(c *claim) {
	if !l.isMember(c) {
		if l.elastic() { // whatever it has been, it was left out
			c.makeNewcomer()
		}
		return
	}
	in := &l.incumbents[c.rank]
	if in.incarnation = c.GetIncarnation(); l.hasEntered(c) {
		in.carriedOver = in.carriedOver || c.GetSince() < l.number
		l.onAdopted(c.rank)
	} else if l.elastic() {
		c.Since = in.since
	}
}

func (l *lineage) hasEntered(c *claim) bool {
	return c.GetEpoch() == l.number && (c.GetLastEpochId() == l.id || c.GetLastEpochId() == 0 || l.id == 0)
}

// knowsItsSeat reports whether a claim comes from the last epoch, or a later one. This root
// may remember it in another seat, from an epoch that never took hold.
func (l *lineage) knowsItsSeat(c *claim) bool { return c.GetEpoch() > l.number || l.hasEntered(c) }

func (l *lineage) onAdopted(rank int) {
	established := l.established || l.incumbents[rank].carriedOver
	l.changed = l.changed || established != l.established || !l.entered
	l.established, l.entered = established, true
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
	for c := range l.lobby.spares {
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

// keeps reports whether the epoch is this root's, and none of these members has been to another since.
func (l *lineage) keeps(members []*claim) bool {
	return l.own && !slices.ContainsFunc(members, func(c *claim) bool { return c.GetMoves() != l.incumbents[c.rank].moves })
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
		if in.carriedOver = l.members.Has(c.rank) && in.incarnation == c.GetIncarnation(); !in.carriedOver {
			in.seatedAt = now
		}
		if in.since = c.GetSince(); in.since == l.epoch {
			in.since = 0
		}
		in.incarnation, in.moves, anyCarriedOver = c.GetIncarnation(), c.GetMoves(), anyCarriedOver || in.carriedOver
	}
	l.members, l.number, l.id, l.own, l.established, l.deadIn = held, l.epoch, l.epochID, true, !anyCarriedOver, nil
	l.entered, l.foreignTable, l.asked = false, nil, nil
}
