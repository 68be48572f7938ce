package collective

import (
	"fmt"

	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Op is a kind of collective. The numbers are part of the wire protocol.
type Op uint32

// The collectives.
const (
	Barrier Op = iota + 1
	Broadcast
	BroadcastInto
	AllGather
	AllGatherInto
	AllReduce
	Split
	Finish
	Reduce
	ReduceScatter
	AllGatherValues
	Gather
	Scatter
	AllToAll
	AllowResize
)

// operation is all that sets one kind of collective apart.
type operation struct {
	name  string
	level wire.Level // the first that has it
	// waitsForAll: no rank completes it before all have entered.
	waitsForAll bool
	// detail follows the name in a mismatch. See Signature.String for its fields.
	detail string
	// request is the message that asks for it.
	request request
	// plan checks the arguments and fills in the plan.
	plan func(*Plan, arguments) *messages.Error
}

var operations = [...]operation{
	Barrier: {
		name: "barrier", level: 1, waitsForAll: true, plan: planBarrier,
		request: from(func(m messages.Barrier) Call { return call(m.ID, m.Group, arguments{}) }),
	},
	Broadcast: {
		name: "broadcast", level: 1, detail: " from {root}", plan: planBroadcast,
		request: from(func(m messages.Broadcast) Call { return call(m.ID, m.Group, arguments{root: m.From, data: m.Data}) }),
	},
	BroadcastInto: {
		name: "broadcast", level: 1, detail: " from {root} into {length} bytes", plan: planBroadcastInto,
		request: from(func(m messages.BroadcastInto) Call { return call(m.ID, m.Group, arguments{root: m.From, data: m.Buf}) }),
	},
	AllGather: {
		name: "all-gather", level: 1, waitsForAll: true, plan: planAllGather,
		request: from(func(m messages.AllGather) Call { return call(m.ID, m.Group, arguments{data: m.Data}) }),
	},
	AllGatherInto: {
		name: "all-gather", level: 1, waitsForAll: true, detail: " into {length} bytes", plan: planAllGatherInto,
		request: from(func(m messages.AllGatherInto) Call { return call(m.ID, m.Group, arguments{data: m.Buf}) }),
	},
	AllReduce: {
		name: "all-reduce", level: 1, waitsForAll: true, detail: " ({reduce}) of {length} {element}", plan: planAllReduce,
		request: from(func(m messages.AllReduce) Call { return call(m.ID, m.Group, ofValues(m.Values, 0, m.Op)) }),
	},
	Split: {
		name: "split", level: 1, waitsForAll: true, plan: planSplit,
		request: from(func(m messages.Split) Call {
			return Call{ID: m.ID, Group: m.Group, Color: m.Color, arguments: arguments{color: m.Color, key: m.Key}}
		}),
	},
	Finish: {
		name: "finish", level: 1, waitsForAll: true, detail: " (its work has returned)", plan: planBarrier,
		request: from(func(m messages.Finish) Call { return call(m.ID, messages.World, arguments{}) }),
	},
	Reduce: {
		name: "reduce", level: 2, detail: " ({reduce}) of {length} {element} to {root}", plan: planReduce,
		request: from(func(m messages.Reduce) Call { return call(m.ID, m.Group, ofValues(m.Values, m.To, m.Op)) }),
	},
	ReduceScatter: {
		name: "reduce-scatter", level: 2, waitsForAll: true, detail: " ({reduce}) of {length} {element}", plan: planReduceScatter,
		request: from(func(m messages.ReduceScatter) Call { return call(m.ID, m.Group, ofValues(m.Values, 0, m.Op)) }),
	},
	AllGatherValues: {
		name: "all-gather", level: 2, waitsForAll: true, detail: " of {element}", plan: planAllGatherValues,
		request: from(func(m messages.AllGatherValues) Call { return call(m.ID, m.Group, ofValues(m.Values, 0, 0)) }),
	},
	Gather: {
		name: "gather", level: 2, detail: " of {element} to {root}", plan: planGather,
		request: from(func(m messages.Gather) Call { return call(m.ID, m.Group, ofValues(m.Values, m.To, 0)) }),
	},
	Scatter: {
		name: "scatter", level: 2, detail: " of {element} from {root}", plan: planScatter,
		request: from(func(m messages.Scatter) Call { return call(m.ID, m.Group, ofParts(m.Parts, m.From)) }),
	},
	AllToAll: {
		name: "all-to-all", level: 2, waitsForAll: true, detail: " of {element}", plan: planAllToAll,
		request: from(func(m messages.AllToAll) Call { return call(m.ID, m.Group, ofParts(m.Parts, 0)) }),
	},
	AllowResize: {
		name: "allow-resize", level: 2, waitsForAll: true, plan: planAllReduce, // of its Ballot
		request: from(func(m messages.AllowResize) Call {
			return call(m.ID, m.Group, ofValues(messages.NumbersOf([]byte{0}), 0, messages.Max))
		}),
	},
}

// unknown stands for a collective of a later release.
var unknown = operation{level: wire.OwnLevel + 1}

func (op Op) operation() *operation {
	if op == 0 || op >= Op(len(operations)) {
		return &unknown
	}
	return &operations[op]
}

// String returns the name that errors and the status use.
func (op Op) String() string {
	if o := op.operation(); o != &unknown {
		return o.name
	}
	return fmt.Sprintf("collective %d", uint32(op))
}

// Level returns the protocol level that an epoch needs for the collective.
func (op Op) Level() wire.Level { return op.operation().level }

// WaitsForAll reports whether no rank completes the collective before all have entered.
func (op Op) WaitsForAll() bool { return op.operation().waitsForAll }
