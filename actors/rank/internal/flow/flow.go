// Package flow keeps a receiver's memory within its budget without ever making a
// reader stop reading.
//
// A sender with enough credit sends data at once. One without sends only the
// envelope, and the receiver pulls the body when a receive matches it or the
// budget has room.
package flow

import "github.com/muster/muster/internal/pool"

const (
	// overhead is the memory that matching needs for each message.
	overhead = 320

	// collectiveWindow is the credit that ranks give each other for collectives,
	// apart from the budget so that user data never holds them up.
	collectiveWindow = 512 << 10
	// Beyond this a round trip costs less than a copy out of a holding buffer.
	collectiveEager = 64 << 10

	maxShare = 4 << 20
	minShare = 64 << 10
)

// Cost returns what a message of that length is charged.
func Cost(length int) int { return pool.Size(length) + overhead }

// Credit is what a sender may still send to one peer unasked.
type Credit struct{ user, collectiveSpent int }

// Spend reports whether a message may go at once, and charges it if so.
func (c *Credit) Spend(length int, collective bool) bool {
	cost := Cost(length)
	switch {
	case !collective && cost <= c.user:
		c.user -= cost
	case collective && length <= collectiveEager && c.collectiveSpent+cost <= collectiveWindow:
		c.collectiveSpent += cost
	default:
		return false
	}
	return true
}

// Add takes in what the peer has granted.
func (c *Credit) Add(user, collective int) {
	c.user = min(c.user+user, maxShare)
	c.collectiveSpent -= collective
}

// Account is the receiver's record of one sender.
type Account struct{ granted, collectiveFreed int }

// FreeCollective notes that a collective's eager data has been used, and returns
// the credit to send back, if it is worth a frame.
func (a *Account) FreeCollective(length int) (grant int) {
	if a.collectiveFreed += Cost(length); a.collectiveFreed >= collectiveWindow/2 {
		grant, a.collectiveFreed = a.collectiveFreed, 0
	}
	return grant
}

// Budget is a receiver's memory for user data. What it holds and what it has
// promised stay within the limit together. At most an eighth is ever promised.
type Budget struct{ limit, share, held, granted int }

// NewBudget returns the budget of a rank among that many senders.
func NewBudget(limit, senders int) Budget {
	share := max(limit/8/senders, min(limit/64, minShare))
	return Budget{limit: limit, share: min(share, maxShare)}
}

// Spent notes that a sender has used credit on a message.
func (b *Budget) Spent(a *Account, length int) {
	cost := min(Cost(length), a.granted)
	a.granted -= cost
	b.granted -= cost
}

// TopUp returns the credit to grant a sender now, if any. Only those that send
// get some, so it does not matter how many ranks there are.
func (b *Budget) TopUp(a *Account) (grant int) {
	grant = b.share - a.granted
	if grant < b.share/2 || b.granted+grant > b.limit/8 || b.held+b.granted+grant > b.limit {
		return 0
	}
	a.granted += grant
	b.granted += grant
	return grant
}

// Close takes back the credit of a sender that has left.
func (b *Budget) Close(a *Account) {
	b.granted -= a.granted
	a.granted = 0
}

// Fits reports whether there is room now to hold a message.
func (b *Budget) Fits(length int) bool { return b.held+b.granted+Cost(length) <= b.limit }

// MayFit reports whether there will be room once enough has been received.
func (b *Budget) MayFit(length int) bool { return Cost(length) <= b.limit-b.limit/8 }

// Hold charges a message.
func (b *Budget) Hold(length int) { b.held += Cost(length) }

// Release undoes Hold.
func (b *Budget) Release(length int) { b.held -= Cost(length) }
