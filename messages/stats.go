package messages

import "time"

// Stats fills Reply.Stats with what the rank's calls have cost so far, by the name
// that Error.Op gives them. It is answered at once, even before Ready.
type Stats struct{ ID RequestID }

// OpStats sums up one rank's calls of one operation. A call counts once it has ended.
type OpStats struct {
	// Calls includes those that failed, unless their group had ended before they began.
	// Bytes counts, for each that succeeded, the data that the caller gave or got,
	// whichever is larger.
	Calls, Bytes uint64
	// Time is how long callers have waited in them: from request to answer, or for a
	// Start call, inside Wait.
	Time time.Duration
}
