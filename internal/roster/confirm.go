package roster

import (
	"slices"
	"time"

	"github.com/muster/muster/internal/wire"
)

// overdueAfter is the wait from which an endpoint that has not confirmed is named.
const overdueAfter = 250 * time.Millisecond

// confirmation is the last step before an epoch forms. A rank may have died or
// frozen since its check-in without the root having seen it yet, and must then fail
// nobody. So each endpoint has to answer once more.
type confirmation struct {
	round   uint64
	began   time.Time
	awaited map[uint64]bool // by endpoint
	// void is set once a rank has left. The round then forms no epoch, and only
	// tells who does not answer.
	void bool
}

// confirmed reports whether the endpoints of all the claims have answered since the last
// of them checked in. If that has yet to be asked, it pings each one. That includes the
// last, whose check-in may have been under way for long.
func (r *job) confirmed(claims []*claim, now time.Time) bool {
	c := &r.confirmation
	if !c.void && c.round != 0 && !slices.ContainsFunc(claims, func(cl *claim) bool { return cl.round != c.round }) {
		c.void = len(c.awaited) == 0 // an answer counts once
		return c.void
	}
	*c = confirmation{round: c.round + 1, began: now, awaited: map[uint64]bool{}}
	ping := &wire.Frame_Ping{Ping: &wire.Ping{Round: c.round}}
	for _, claim := range claims {
		if claim.round = c.round; !c.awaited[claim.addr.Endpoint] {
			c.awaited[claim.addr.Endpoint] = true
			r.send(claim, &wire.Frame{Body: ping})
		}
	}
	return false
}

// confirmAgain is for news of a death, which may overtake the answer of the dead. An
// epoch formed on that answer would have a member that nobody reports dead again.
func (r *job) confirmAgain() { r.confirmation.void, r.changed = true, true }

// onAnswer reports whether the round is complete.
func (c *confirmation) onAnswer(endpoint, round uint64) bool {
	if round != c.round || !c.awaited[endpoint] {
		return false
	}
	delete(c.awaited, endpoint)
	return len(c.awaited) == 0 && !c.void
}

// withdraw is for a rank that waits no longer.
func (c *confirmation) withdraw(holder *claim) {
	if holder.round == c.round {
		c.void = true
		delete(c.awaited, holder.addr.Endpoint)
	}
}

// overdue reports whether a seat's holder seems to wait, but does not answer.
func (r *job) overdue(s *seat, now time.Time) bool {
	c := &r.confirmation
	return s.state == waiting && c.awaited[s.holder.addr.Endpoint] && now.Sub(c.began) >= overdueAfter
}
