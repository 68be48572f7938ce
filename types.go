package muster

import (
	"github.com/muster/muster/actors/rank"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/netio"
)

type (
	// ID names a job: the address of its root and a secret. Its Token method
	// shows the secret; String and all formatting hide it.
	ID = messages.ID
	// Member says who holds a rank: Rank, which is its seat, Host, PID and Addr,
	// and Since, its first epoch.
	Member = messages.Member
	// Message is what a receive returns: From, Tag and Data.
	Message = messages.Message
	// Handler serves one method of a rank's proxy.
	Handler = messages.Handler
	// Error is what a failed call returns, as an *Error. Its Ranks are the seats
	// at fault, ascending.
	Error = messages.Error
	// Report is a snapshot of a job, with a verdict on what holds it up.
	Report = messages.Report
	// Number is the element type of the typed collectives, such as [AllReduce].
	Number = messages.Number
	// ReduceOp is [Sum], [Min] or [Max].
	ReduceOp = messages.ReduceOp
	// NetSettings say where a rank or root listens and how it reaches others.
	NetSettings = netio.Settings
	// Endpoint is one listening port and its links. See [NewEndpoint].
	Endpoint = rank.Endpoint
)

// The wildcards of a receive. Any other negative rank or tag is an error. AnyRank may
// also be a [Config]'s Rank.
const (
	AnyRank = messages.AnyRank
	AnyTag  = messages.AnyTag
)

// NoColor is the color of a rank that wants no part in the groups of a split.
const NoColor = messages.NoColor

// The operations of [AllReduce], [Reduce] and [ReduceScatter].
const (
	Sum = messages.Sum
	Min = messages.Min
	Max = messages.Max
)

// The kinds of error. Test for them with errors.Is. An error that a context
// caused also matches that context's error.
var (
	ErrAborted    = messages.ErrAborted    // the group is poisoned, or the job was ended
	ErrLost       = messages.ErrLost       // a rank or a link failed; also matches ErrAborted
	ErrResizing   = messages.ErrResizing   // AllowResize has ended the epoch; also matches ErrLost
	ErrMismatch   = messages.ErrMismatch   // ranks called different collectives; also matches ErrAborted
	ErrNoRoot     = messages.ErrNoRoot     // the root could not be reached
	ErrRejected   = messages.ErrRejected   // a wrong secret, encryption, version or size, or a rank claimed twice
	ErrEvicted    = messages.ErrEvicted    // this process has lost its seat
	ErrTruncated  = messages.ErrTruncated  // the message is longer than the buffer
	ErrTooLarge   = messages.ErrTooLarge   // above Config.MaxMessage
	ErrUnreceived = messages.ErrUnreceived // messages were left unmatched at Close
	ErrPeerClosed = messages.ErrPeerClosed // the call needs a rank that has closed
	ErrFinished   = messages.ErrFinished   // every rank's work is done; also matches ErrPeerClosed
	ErrClosed     = messages.ErrClosed     // this rank has closed the group
)

// ParseID reads a token, as ID.Token writes it, or a bare host:port.
func ParseID(s string) (ID, error) { return messages.ParseID(s) }

// NewID returns the ID of the root at addr, a host:port. The secret may be empty.
func NewID(addr, secret string) (ID, error) { return messages.NewID(addr, secret) }
