package messages

import (
	"context"
	"math"
)

// AnyRank and AnyTag are the wildcards of a receive. Any other negative rank or
// tag is an error. As a Config's Rank, AnyRank takes any vacant seat.
const (
	AnyRank = math.MinInt32
	AnyTag  = math.MinInt32
)

// NoColor is the color of a rank that wants no part in the groups of a split.
const NoColor = -1

// GroupID names a group to the rank actor that issued it.
type GroupID uint64

// World names the world group of the current epoch.
const World GroupID = 0

// Group describes the world group, a split or a subset.
type Group struct {
	ID    GroupID
	Epoch uint64
	// Rank is this rank's number in the group.
	Rank int
	// Members is indexed by the group's ranks. It is shared: do not modify it.
	Members []Member
}

// Member says who holds a rank.
type Member struct {
	// Rank is its seat: the rank given to Join, or the one that AnyRank has taken.
	Rank int
	Host string
	PID  int
	// Addr is the host:port where the member listens.
	Addr string
	// Since is the member's first epoch.
	Since uint64
}

// Message is what a receive returns.
type Message struct {
	// From is the sender's rank in the group that received the message.
	From int
	Tag  int
	Data []byte
}

// Handler serves one method of a rank's proxy. From is the caller's seat.
// The context ends when the call is cancelled or its group ends.
type Handler func(ctx context.Context, from int, request []byte) ([]byte, error)
