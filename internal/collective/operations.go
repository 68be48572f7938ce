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
	// signed is what its signature holds.
	signed traits
	// detail follows the name in a mismatch. See Signature.String for its fields.
	detail string
	// request is the message that asks for it.
	request request
	// plan checks the arguments and fills in the plan.
	plan func(*Plan, arguments) *messages.Error
	// onBoard is nil if it always takes the links. So does a call for which fitsBoard, if
	// set, is false: that may depend only on what all ranks agree on.
	onBoard   opener
	fitsBoard func(length, ranks int) bool
	// routeOnBoard, if set, is the round that comes before its plan's steps.
	routeOnBoard opener
}

// traits are the arguments that all ranks must agree on.
type traits uint8

const (
	rooted traits = 1 << iota
	sized
	typed
	reduces = typed | 1<<iota // its length counts elements
)

var operations = [...]operation{
	Barrier: {
		name: "barrier", level: 1, waitsForAll: true, plan: planBarrier, onBoard: openMeeting,
		request: from(func(m messages.Barrier) Call { return call(m.ID, m.Group, arguments{}) }),
	},
	Broadcast: {
		name: "broadcast", level: 1, signed: rooted, detail: " from {root}", plan: planBroadcast, onBoard: openSpread,
		request: from(func(m messages.Broadcast) Call { return call(m.ID, m.Group, arguments{root: m.From, data: m.Data}) }),
	},
	BroadcastInto: {
		name: "broadcast", level: 1, signed: rooted | sized, detail: " from {root} into {length} bytes",
		plan: planBroadcastInto, onBoard: openSpread,
		request: from(func(m messages.BroadcastInto) Call { return call(m.ID, m.Group, arguments{root: m.From, data: m.Buf}) }),
	},
	AllGather: {
		name: "all-gather", level: 1, waitsForAll: true, plan: planAllGather, onBoard: openGatherParts,
		request: from(func(m messages.AllGather) Call { return call(m.ID, m.Group, arguments{data: m.Data}) }),
	},
	AllGatherInto: {
		name: "all-gather", level: 1, waitsForAll: true, signed: sized, detail: " into {length} bytes",
		plan: planAllGatherInto, onBoard: openGatherInto, fitsBoard: dividesEvenly,
		request: from(func(m messages.AllGatherInto) Call { return call(m.ID, m.Group, arguments{data: m.Buf}) }),
	},
	AllReduce: {
		name: "all-reduce", level: 1, waitsForAll: true, signed: reduces, detail: " ({reduce}) of {length} {element}",
		plan: planAllReduce, onBoard: openAllReduce,
		request: from(func(m messages.AllReduce) Call { return call(m.ID, m.Group, ofValues(m.Values, 0, m.Op)) }),
	},
	Split: {
		name: "split", level: 1, waitsForAll: true, plan: planSplit, onBoard: openSplit,
		request: from(func(m messages.Split) Call {
			return Call{ID: m.ID, Group: m.Group, Color: m.Color, arguments: arguments{color: m.Color, key: m.Key}}
		}),
	},
	Finish: {
		name: "finish", level: 1, waitsForAll: true, detail: " (its work has returned)", plan: planFinish,
		request: from(func(m messages.Finish) Call { return call(m.ID, messages.World, arguments{}) }),
	},
	Reduce: {
		name: "reduce", level: 2, signed: rooted | reduces, detail: " ({reduce}) of {length} {element} to {root}",
		plan: planReduce, onBoard: openReduce, fitsBoard: isShort,
		request: from(func(m messages.Reduce) Call { return call(m.ID, m.Group, ofValues(m.Values, m.To, m.Op)) }),
	},
	ReduceScatter: {
		name: "reduce-scatter", level: 2, waitsForAll: true, signed: reduces, detail: " ({reduce}) of {length} {element}",
		plan:    planReduceScatter,
		request: from(func(m messages.ReduceScatter) Call { return call(m.ID, m.Group, ofValues(m.Values, 0, m.Op)) }),
	},
	AllGatherValues: {
		name: "all-gather", level: 2, waitsForAll: true, signed: typed, detail: " of {element}",
		plan: planAllGatherValues, onBoard: openGatherParts,
		request: from(func(m messages.AllGatherValues) Call { return call(m.ID, m.Group, ofValues(m.Values, 0, 0)) }),
	},
	Gather: {
		name: "gather", level: 2, signed: rooted | typed, detail: " of {element} to {root}",
		plan: planGather, routeOnBoard: openTraysToRoot,
		request: from(func(m messages.Gather) Call { return call(m.ID, m.Group, ofValues(m.Values, m.To, 0)) }),
	},
	Scatter: {
		name: "scatter", level: 2, signed: rooted | typed, detail: " of {element} from {root}",
		plan: planScatter, routeOnBoard: openRootsTray,
		request: from(func(m messages.Scatter) Call { return call(m.ID, m.Group, ofParts(m.Parts, m.From)) }),
	},
	AllToAll: {
		name: "all-to-all", level: 2, waitsForAll: true, signed: typed, detail: " of {element}",
		plan: planAllToAll, routeOnBoard: openTraysToAll,
		request: from(func(m messages.AllToAll) Call { return call(m.ID, m.Group, ofParts(m.Parts, 0)) }),
	},
	AllowResize: {
		name: "allow-resize", level: 2, waitsForAll: true, signed: reduces, plan: planAllReduce, onBoard: openAllReduce, // of its Ballot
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
