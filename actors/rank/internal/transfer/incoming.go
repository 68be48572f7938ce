package transfer

import (
	"container/list"
	"sync"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/internal/pool"
)

// Incoming is data from its envelope until it is kept or discarded.
type Incoming struct {
	From   *peers.Peer
	View   *groups.View
	Length int
	// Data is the body, or the buffer that it is arriving in.
	Data []byte
	// Borrowed is set if Data is the buffer that was given to Take.
	Borrowed bool

	owner   ReceiveOwner
	transit *transit // nil once all of it is here
	// streamed ones may be listed for FollowUp, so their memory is not reused.
	streamed bool
	held     bool // it is charged to the budget
	onCredit bool // it is charged to the sender's window for collectives
	ended    bool
}

// ReceiveOwner waits for the body of an Incoming.
type ReceiveOwner interface {
	Arrived(*Incoming)
	// Retracted is for data that will not come after all, and has been discarded.
	Retracted(*Incoming)
}

// Complete reports whether all of the body is here.
func (in *Incoming) Complete() bool { return in.transit == nil && !in.ended }

// Unasked reports whether the sender waits to be asked for the body.
func (in *Incoming) Unasked() bool { return in.transit != nil && !in.transit.pulled }

// transit is the state of a body that is still to come.
type transit struct {
	key     streamKey
	attempt uint16
	pulled  bool // or pushed
	// The sender keeps a tentative body until it has been received, unless it has
	// committed it.
	tentative, committed bool
	// copied is set if the body landed in a buffer that has been given back, so that
	// Data has a copy.
	copied bool
	offer  *list.Element // while it waits for room in the budget
}

func (t *transit) stream() uint64 { return t.key.attempt(t.attempt) }

var recycled = sync.Pool{New: func() any { return &Incoming{} }}

// Release reuses the memory of an Incoming that has ended, and that nothing refers to.
func (in *Incoming) Release() {
	switch {
	case in.streamed:
	case pool.Scramble:
		*in = Incoming{Length: -0xdb, Data: []byte("released"), held: true, onCredit: true}
	default:
		*in = Incoming{}
		recycled.Put(in)
	}
}

func (in *Incoming) dropData() {
	if !in.Borrowed {
		pool.Put(in.Data)
	}
	in.Data, in.Borrowed = nil, false
}
