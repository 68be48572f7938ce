package messages

import "time"

// RequestID is chosen by the sender of a request, and must differ from those of
// its other unanswered requests to the same actor.
type RequestID uint64

// Reply answers a request. Each request says which fields it fills.
type Reply struct {
	ID RequestID
	// Err is nil or an *Error.
	Err     error
	Message Message
	Data    []byte
	Parts   [][]byte
	Group   *Group
	Stats   map[string]OpStats
	// Stopping is set when the actor has nothing left open and stops.
	Stopping bool
}

// Cancel withdraws the sender's request of that ID. It has no answer of its
// own: the request is answered, with an error that matches Cause unless it
// completed first. Cancelling a collective poisons its group.
type Cancel struct {
	ID RequestID
	// Cause is context.Canceled if nil.
	Cause error
}

// Join waits for the world group and fills Reply.Group. A rank actor starts
// joining when it is spawned; cancelling this request makes it give up.
type Join struct{ ID RequestID }

// Rejoin closes the world group and its splits, and fills Reply.Group with the
// next epoch. If the actor has left Group's epoch already, it acts as Join.
type Rejoin struct {
	ID    RequestID
	Group GroupID
	// Timeout is 10 minutes if zero.
	Timeout time.Duration
}

// Send sends Data to rank To of the group.
type Send struct {
	ID      RequestID
	Group   GroupID
	To, Tag int
	Data    []byte
}

// Recv fills Reply.Message with the earliest message that matches.
type Recv struct {
	ID        RequestID
	Group     GroupID
	From, Tag int
}

// RecvInto is Recv with Reply.Message.Data at the start of Buf.
type RecvInto struct {
	ID        RequestID
	Group     GroupID
	From, Tag int
	Buf       []byte
}

// Call runs a handler on the proxy of rank To, and fills Reply.Data.
type Call struct {
	ID      RequestID
	Group   GroupID
	To      int
	Method  string
	Request []byte
}

// Barrier is answered once every rank of the group has entered it.
type Barrier struct {
	ID    RequestID
	Group GroupID
}

// Broadcast fills Reply.Data with the Data of rank From.
type Broadcast struct {
	ID    RequestID
	Group GroupID
	From  int
	Data  []byte
}

// BroadcastInto copies the Buf of rank From into every other rank's.
type BroadcastInto struct {
	ID    RequestID
	Group GroupID
	From  int
	Buf   []byte
}

// AllGather fills Reply.Parts with every rank's Data, in rank order.
type AllGather struct {
	ID    RequestID
	Group GroupID
	Data  []byte
}

// AllGatherInto fills Buf, which has an equal part for each rank, with the
// sender's own in place.
type AllGatherInto struct {
	ID    RequestID
	Group GroupID
	Buf   []byte
}

// AllReduce combines every rank's Values, element by element and in place.
type AllReduce struct {
	ID     RequestID
	Group  GroupID
	Values Numbers
	Op     ReduceOp
}

// Split is a collective that fills Reply.Group with a new group of the ranks
// that gave the same Color, or with nil for NoColor.
type Split struct {
	ID         RequestID
	Group      GroupID
	Color, Key int
}

// Subset fills Reply.Group with a view of some of the group's ranks.
type Subset struct {
	ID    RequestID
	Group GroupID
	Ranks []int
	Tag   int
}

// Local fills Reply.Group with the subset on this host.
type Local struct {
	ID    RequestID
	Group GroupID
}

// Abort poisons the group.
type Abort struct {
	ID    RequestID
	Group GroupID
	Cause error
}

// Evict declares a Member of the group lost.
type Evict struct {
	ID     RequestID
	Group  GroupID
	Member Member
	Cause  error
}

// AllowResize is a collective of the world group. It fails with ErrResizing if ranks
// wait to join or leave.
type AllowResize struct {
	ID    RequestID
	Group GroupID
}

// Done is answered when the group is poisoned or closed, with the reason in
// Reply.Err, and before any other request fails for that reason.
type Done struct {
	ID    RequestID
	Group GroupID
}

// Finish is the last collective of the world group. When it succeeds on any
// rank, every rank has entered it and the work is over. Whoever rejoins later gets
// ErrFinished, and so does a newcomer, unless its start took part.
type Finish struct{ ID RequestID }

// Close closes one group. The actor stops with its last group. It cannot be
// cancelled.
type Close struct {
	ID    RequestID
	Group GroupID
}

// Leave closes every group and stops the actor, as poisoning its PID does. With
// a Cause the rank fails instead: its peers get ErrLost with that text, and its
// place is kept for a replacement. It cannot be cancelled.
type Leave struct {
	ID    RequestID
	Cause error
}

// Identify asks a root actor for its ID. The answer is a Listening.
type Identify struct{}

// EndJob tells a root actor to end the job: every rank, even one that joins
// later, gets ErrAborted with the text of Cause. It has no answer.
type EndJob struct{ Cause error }
