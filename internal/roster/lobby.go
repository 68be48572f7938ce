package roster

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/messages"
)

// lobby holds the ranks that wait without a seat: those that take any, and those whose
// own is held by one of these.
type lobby struct {
	spares   map[*claim]bool
	arrivals int
	// used is set once the job has had a claim to any seat, here or at another root.
	used bool

	sparesAt map[uint64]map[*claim]bool // by endpoint
	// These have the spares, and the members that take any seat: until such a member
	// has read the table, its frames cannot say which it has.
	byAddr        map[Addr]*claim
	byIncarnation map[uint64]*claim
}

func (l *lobby) waits(c *claim) bool { return l.spares[c] }

// inOrder returns the spares as they have arrived.
func (l *lobby) inOrder() []*claim {
	return slices.SortedFunc(maps.Keys(l.spares), byArrival)
}

// first returns the spare that has waited longest. There must be one.
func (l *lobby) first() *claim { return slices.MinFunc(slices.Collect(maps.Keys(l.spares)), byArrival) }

func byArrival(a, b *claim) int { return cmp.Compare(a.arrival, b.arrival) }

// at returns the spares at a port or, if that is 0, at an endpoint.
func (l *lobby) at(addr Addr) []*claim {
	if addr.Port == 0 {
		return slices.SortedFunc(maps.Keys(l.sparesAt[addr.Endpoint]), byArrival)
	}
	if c := l.byAddr[addr]; l.waits(c) {
		return []*claim{c}
	}
	return nil
}

// enter notes a claim, and returns the one that the same rank has made before, if the
// lobby knows of any.
func (l *lobby) enter(c *claim) (before *claim) {
	if before = l.byIncarnation[c.GetIncarnation()]; before != nil {
		l.forget(before)
	}
	if c.GetAnySeat() {
		l.index(c)
	} else if c.GetMinSize() == c.GetSize() { // stated only after an epoch that had such claims
		l.use()
	}
	return before
}

func (l *lobby) use() {
	if !l.used {
		*l = lobby{
			used: true, spares: map[*claim]bool{}, sparesAt: map[uint64]map[*claim]bool{},
			byAddr: map[Addr]*claim{}, byIncarnation: map[uint64]*claim{},
		}
	}
}

func (l *lobby) index(c *claim) {
	l.use()
	l.byAddr[c.addr], l.byIncarnation[c.GetIncarnation()] = c, c
}

func (l *lobby) forget(c *claim) {
	if l.byIncarnation[c.GetIncarnation()] == c {
		delete(l.byAddr, c.addr)
		delete(l.byIncarnation, c.GetIncarnation())
	}
}

// addSpare has a claim wait as a newcomer, whatever it has been before.
func (r *job) addSpare(c *claim) {
	if c.makeNewcomer(); c.GetAnySeat() {
		c.rank = messages.AnyRank
	}
	l := &r.lobby
	if l.index(c); l.sparesAt[c.addr.Endpoint] == nil {
		l.sparesAt[c.addr.Endpoint] = map[*claim]bool{}
	}
	l.arrivals++
	c.arrival, l.spares[c], l.sparesAt[c.addr.Endpoint][c], r.changed = l.arrivals, true, true, true
}

// demote sends a waiting holder to the lobby. It goes as a copy, since the seat
// remembers its last holder as that was.
func (r *job) demote(s *seat) {
	r.vacate(s)
	spare := *s.holder
	spare.CheckIn = proto.CloneOf(spare.CheckIn)
	s.holder.addr = Addr{}
	r.addSpare(&spare)
}

func (r *job) dropSpare(c *claim) {
	l := &r.lobby
	if delete(l.sparesAt[c.addr.Endpoint], c); len(l.sparesAt[c.addr.Endpoint]) == 0 {
		delete(l.sparesAt, c.addr.Endpoint)
	}
	delete(l.spares, c)
	l.forget(c)
	r.confirmation.withdraw(c)
	r.changed = true
}

// dropSpares ends the wait of those that match.
func (r *job) dropSpares(match func(*claim) bool) {
	for _, c := range r.lobby.inOrder() {
		if match(c) {
			r.dropSpare(c)
		}
	}
}

// reindex forgets the claims that have neither a seat nor a place in the lobby.
func (r *job) reindex() {
	clear(r.lobby.byAddr)
	clear(r.lobby.byIncarnation)
	for c := range r.lobby.spares {
		r.lobby.index(c)
	}
	r.each(func(s *seat) {
		if s.holder.GetAnySeat() {
			r.lobby.index(s.holder)
		}
	}, running)
}
