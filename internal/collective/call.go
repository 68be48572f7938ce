package collective

import (
	"reflect"

	"github.com/muster/muster/messages"
)

// Call is the request for any collective, in one form.
type Call struct {
	ID    messages.RequestID
	Group messages.GroupID
	Op    Op
	// Color is NoColor unless the call is a split.
	Color int
	arguments
}

// OfBytes returns the call of an operation on bytes. It is Parse without the message.
func OfBytes(op Op, root int, data []byte) Call {
	return Call{Op: op, Color: messages.NoColor, arguments: arguments{data: data, root: root}}
}

// OfValues is OfBytes for an operation on numbers.
func OfValues(op Op, root int, values messages.Numbers, reduce messages.ReduceOp) Call {
	return Call{Op: op, Color: messages.NoColor, arguments: ofValues(values, root, reduce)}
}

// Ballot returns the one byte of an AllowResize, which is 0 until the rank votes. The
// collective replaces it with the highest of all ranks'.
func (c *Call) Ballot() []byte { return c.data }

// arguments are unchecked. Each collective uses some of them.
type arguments struct {
	data       []byte
	parts      [][]byte
	kind       reflect.Kind // of the elements
	root       int
	reduce     messages.ReduceOp
	color, key int
}

func ofValues(values messages.Numbers, root int, reduce messages.ReduceOp) arguments {
	return arguments{data: values.Bytes(), kind: values.Kind(), root: root, reduce: reduce}
}

func ofParts(parts messages.Parts, root int) arguments {
	return arguments{parts: parts.Bytes(), kind: parts.Kind(), root: root}
}

// Parse reports false for a message that is not a collective's request.
func Parse(message any) (Call, bool) {
	kind := reflect.TypeOf(message)
	for op := Barrier; op < Op(len(operations)); op++ {
		if request := &operations[op].request; request.message == kind {
			c := request.parse(message)
			c.Op = op
			return c, true
		}
	}
	return Call{}, false
}

// request is a type of message, and how to read one.
type request struct {
	message reflect.Type
	parse   func(message any) Call
}

func from[M any](parse func(M) Call) request {
	return request{reflect.TypeFor[M](), func(message any) Call { return parse(message.(M)) }}
}

func call(id messages.RequestID, group messages.GroupID, args arguments) Call {
	return Call{ID: id, Group: group, Color: messages.NoColor, arguments: args}
}
