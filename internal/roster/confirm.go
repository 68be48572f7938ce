package roster

import (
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

// confirm pings every endpoint once the last seat is filled. That includes the
// last one to check in, whose check-in may have been under way for long.
func (r *Roster) confirm(now time.Time) {
	c := &r.confirmation
	*c = confirmation{round: c.round + 1, began: now, awaited: map[uint64]bool{}}
	ping := &wire.Frame_Ping{Ping: &wire.Ping{Round: c.round}}
	for i := range r.seats {
		holder := r.seats[i].holder
		if endpoint := holder.addr.Endpoint; !c.awaited[endpoint] {
			c.awaited[endpoint] = true
			r.send(holder, &wire.Frame{Body: ping})
		}
	}
}

func (r *Roster) onConfirmed(endpoint, round uint64) {
	c := &r.confirmation
	if round != c.round || !c.awaited[endpoint] {
		return
	}
	if delete(c.awaited, endpoint); len(c.awaited) == 0 && !c.void {
		r.form()
	}
}

// withdraw is for a rank that waits no longer.
func (c *confirmation) withdraw(holder *claim) {
	c.void = true
	delete(c.awaited, holder.addr.Endpoint)
}

// overdue reports whether a seat's holder seems to wait, but does not answer.
func (r *Roster) overdue(s *seat, now time.Time) bool {
	c := &r.confirmation
	return s.state == waiting && c.awaited[s.holder.addr.Endpoint] && now.Sub(c.began) >= overdueAfter
}
