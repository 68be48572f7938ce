// Package restart sorts a gang's failures into incidents, decides which of them
// get a restart and how soon, and finds whose fault each was. It has no clock.
package restart

import (
	"slices"
	"time"
)

const (
	// Aftermath is how close together failures count as one incident among members
	// that are in no group, and so never say that they have recovered.
	Aftermath = 5 * time.Second
	// A member that has worked for this long does not "keep failing".
	steady = time.Minute
	// The back-off stops growing at 64 times its first value.
	maxDoublings = 6
)

// Limits are the rules of a Budget.
type Limits struct {
	// Restarts is how many incidents within Window get a restart.
	Restarts int
	// Window is the gang's whole life if zero.
	Window time.Duration
	// Backoff is the delay after a member's second incident in a row.
	Backoff time.Duration
}

// Budget counts the incidents of one gang.
type Budget struct {
	limits  Limits
	attempt int
	charged []time.Time // the incidents that count against the limit, oldest first

	opened  time.Time // when the unresolved incident began; zero if there is none
	grouped bool      // an epoch has formed

	culprit int
	streak  int       // incidents in a row that were the culprit's
	resumed time.Time // when the culprit was last started
}

// New returns the budget of a gang that has had spent restarts by now.
func New(limits Limits, spent int, now time.Time) *Budget {
	return &Budget{limits: limits, attempt: spent, charged: slices.Repeat([]time.Time{now}, min(spent, limits.Restarts))}
}

// Attempt returns the number of incidents that were granted a restart.
func (b *Budget) Attempt() int { return b.attempt }

// Formed records that the group is whole, which resolves the incident.
func (b *Budget) Formed() { b.opened, b.grouped = time.Time{}, true }

// Unresolved reports whether no group has formed since the last incident.
func (b *Budget) Unresolved() bool { return !b.opened.IsZero() }

// Follows reports whether the failure of a member that was started in the given
// attempt belongs to the unresolved incident. That of a replacement never does,
// so each member restarts at most once for each incident.
func (b *Budget) Follows(attempt int, now time.Time) bool {
	return b.Unresolved() && attempt < b.attempt && (b.grouped || now.Sub(b.opened) < Aftermath)
}

// Charge opens an incident, unless the budget is spent.
func (b *Budget) Charge(now time.Time) bool {
	for b.limits.Window > 0 && len(b.charged) > 0 && now.Sub(b.charged[0]) >= b.limits.Window {
		b.charged = b.charged[1:]
	}
	if len(b.charged) >= b.limits.Restarts {
		return false
	}
	b.charged = append(b.charged, now)
	b.attempt++
	b.opened = now
	return true
}

// Delay records whose fault the incident was, and returns how long its restart
// should wait: not at all, unless the same member keeps failing.
func (b *Budget) Delay(culprit int, now time.Time) time.Duration {
	if culprit != b.culprit || now.Sub(b.resumed) >= steady {
		b.culprit, b.streak = culprit, 0
	}
	var delay time.Duration
	if b.streak > 0 {
		delay = b.limits.Backoff << min(b.streak-1, maxDoublings)
	}
	b.streak++
	b.resumed = now.Add(delay)
	return delay
}
