package tally

import (
	"fmt"
	"time"

	"github.com/muster/muster/internal/collective"
)

// Time is a reading of this process's monotonic clock, in nanoseconds. Only differences
// mean anything, and inside a synctest bubble it is negative.
type Time int64

var origin = time.Now()

// Now reads the clock, at half the cost of time.Now.
func Now() Time { return Time(time.Since(origin)) }

// At converts a time that is already at hand.
func At(t time.Time) Time { return Time(t.Sub(origin)) }

// Op is a kind of call. The numbers are part of the wire protocol.
type Op uint8

// The calls between two ranks. The collectives follow them.
const (
	Send Op = iota + 1
	Recv
	ProxyCall

	// MaxOps is above every Op, and leaves room for those of later releases.
	MaxOps = 32
)

// OpOf returns the Op of a collective.
func OpOf(op collective.Op) Op { return ProxyCall + Op(op) }

// Collective returns which collective the Op is, if it is one.
func (op Op) Collective() (c collective.Op, ok bool) {
	return collective.Op(op - ProxyCall), op > ProxyCall
}

// String returns the name that errors use. Several collectives may share one.
func (op Op) String() string {
	if c, ok := op.Collective(); ok {
		return c.String()
	}
	return [...]string{"unknown", Send: "send", Recv: "recv", ProxyCall: "call"}[op]
}

// Group labels a group in a way on which its members agree. Zero is the world.
type Group uint64

// A split's or a subset's label is one of these, plus 32 bits of its key.
const (
	Split Group = (iota + 1) << 32
	Subset
)

// String returns the name that the status uses, which is empty for the world.
func (g Group) String() string {
	switch {
	case g >= Subset:
		return fmt.Sprintf("subset %08x", uint32(g))
	case g >= Split:
		return fmt.Sprintf("split %08x", uint32(g))
	}
	return ""
}

// Call is one call of a rank.
type Call struct {
	Start, End Time
	// Bytes is the size of the data that the caller gave or got, whichever is larger.
	Bytes uint64
	Group Group
	// Number is a collective's place in its group's order, or a message's tag.
	Number int64
	// Peer is the other seat in a send, receive or proxy call. It is negative in a
	// receive from any rank that has got nothing. Collectives have none.
	Peer   int32
	Op     Op
	Failed bool
}
