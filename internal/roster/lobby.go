package roster

import (
	"slices"

	"github.com/muster/muster/messages"
)

// lobby holds the ranks that wait without a seat: those that take any, and those whose
// own is held by one of these.
type lobby struct {
	spares []*claim // in order of arrival
	// used is set once the job has had a claim to any seat.
	used bool

	isSpare map[*claim]bool
	// These have the spares, and the members that take any seat: until such a member
	// has read the table, its frames cannot say which it has.
	byAddr        map[Addr]*claim
	byIncarnation map[uint64]*claim
}

func (l *lobby) waits(c *claim) bool { return l.isSpare[c] }

// enter notes a claim, and returns the one that the same rank has made before, if the
// lobby knows of any.
func (l *lobby) enter(c *claim) (before *claim) {
	if before = l.byIncarnation[c.GetIncarnation()]; before != nil {
		l.forget(before)
	}
	if c.GetAnySeat() {
		l.index(c)
	}
	return before
}

func (l *lobby) index(c *claim) {
	if !l.used {
		*l = lobby{used: true, isSpare: map[*claim]bool{}, byAddr: map[Addr]*claim{}, byIncarnation: map[uint64]*claim{}}
	}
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
	if c.Since, c.Epoch = 0, 0; c.GetAnySeat() {
		c.rank = messages.AnyRank
	}
	r.lobby.index(c)
	r.lobby.spares, r.lobby.isSpare[c], r.changed = append(r.lobby.spares, c), true, true
}

// dropSpares ends the wait of those that match.
func (r *job) dropSpares(match func(*claim) bool) {
	r.lobby.spares = slices.DeleteFunc(r.lobby.spares, func(c *claim) bool {
		if !match(c) {
			return false
		}
		delete(r.lobby.isSpare, c)
		r.lobby.forget(c)
		r.confirmation.withdraw(c)
		r.changed = true
		return true
	})
}

// reindex forgets the claims that have neither a seat nor a place in the lobby.
func (r *job) reindex() {
	clear(r.lobby.byAddr)
	clear(r.lobby.byIncarnation)
	for _, c := range r.lobby.spares {
		r.lobby.index(c)
	}
	r.each(func(s *seat) {
		if s.holder.GetAnySeat() {
			r.lobby.index(s.holder)
		}
	}, running)
}
