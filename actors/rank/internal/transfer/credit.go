package transfer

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

// costOf returns what a message of that length is charged.
func costOf(length int) int { return pool.Size(length) + overhead }

// credit is what a sender may still send to one peer unasked.
type credit struct{ user, collectiveSpent int }

// Spend reports whether a message may go at once, and charges it if so.
func (c *credit) Spend(length int, collective bool) bool {
	cost := costOf(length)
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
func (c *credit) Add(user, collective int) {
	c.user = min(c.user+user, maxShare)
	c.collectiveSpent -= collective
}

// account is the receiver's record of one sender.
type account struct{ granted, collectiveFreed int }

// FreeCollective notes that a collective's eager data has been used, and returns
// the credit to send back, if it is worth a frame.
func (a *account) FreeCollective(length int) (grant int) {
	if a.collectiveFreed += costOf(length); a.collectiveFreed >= collectiveWindow/2 {
		grant, a.collectiveFreed = a.collectiveFreed, 0
	}
	return grant
}

// budget is a receiver's memory for user data. What it holds and what it has
// promised stay within the limit together. At most an eighth is ever promised.
type budget struct{ limit, share, held, granted int }

// newBudget returns the budget of a rank among that many senders.
func newBudget(limit, senders int) budget {
	share := max(limit/8/senders, min(limit/64, minShare))
	return budget{limit: limit, share: min(share, maxShare)}
}

// Spent notes that a sender has used credit on a message.
func (b *budget) Spent(a *account, length int) {
	cost := min(costOf(length), a.granted)
	a.granted -= cost
	b.granted -= cost
}

// TopUp returns the credit to grant a sender now, if any. Only those that send
// get some, so it does not matter how many ranks there are.
func (b *budget) TopUp(a *account) (grant int) {
	grant = b.share - a.granted
	if grant < b.share/2 || b.granted+grant > b.limit/8 || b.held+b.granted+grant > b.limit {
		return 0
	}
	a.granted += grant
	b.granted += grant
	return grant
}

// Close takes back the credit of a sender that has left.
func (b *budget) Close(a *account) {
	b.granted -= a.granted
	a.granted = 0
}

// Fits reports whether there is room now to hold a message.
func (b *budget) Fits(length int) bool { return b.held+b.granted+costOf(length) <= b.limit }

// MayFit reports whether there will be room once enough has been received.
func (b *budget) MayFit(length int) bool { return costOf(length) <= b.limit-b.limit/8 }

// Hold charges a message.
func (b *budget) Hold(length int) { b.held += costOf(length) }

// Release undoes Hold.
func (b *budget) Release(length int) { b.held -= costOf(length) }
