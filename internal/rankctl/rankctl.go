// Package rankctl holds the messages from the blocking API to a rank actor that are
// no part of the public API.
package rankctl

import "github.com/muster/muster/messages"

// Attend says whether anybody waits for the sender's request of that ID. Until told
// otherwise, the rank takes it that somebody does.
type Attend struct {
	ID      messages.RequestID
	Waiting bool
}
