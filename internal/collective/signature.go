package collective

import (
	"fmt"
	"strings"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// invalid marks the op in the signature of a call whose arguments were refused.
// To the first release, that makes it an unknown collective.
const invalid Op = 1 << 15

// Signature is what all ranks must agree on in one collective.
type Signature struct {
	op              Op
	root            uint32
	length          uint64
	element, reduce uint32
}

// sign checks the arguments that all ranks of a group must agree on.
func sign(c *Call, size int) (Signature, *messages.Error) {
	s, signed := Signature{op: c.Op}, c.Op.operation().signed
	if signed&rooted != 0 {
		if c.root < 0 || c.root >= size {
			return s, fault.OutOfRange(c.root, size)
		}
		s.root = uint32(c.root)
	}
	if signed&sized != 0 {
		s.length = uint64(len(c.data))
	}
	if signed&typed != 0 {
		if s.element = elementCode(c.kind); s.elementType().fold == nil {
			return s, fault.Invalid("the values do not come from NumbersOf or PartsOf")
		}
	}
	if signed&reduces == reduces {
		if c.reduce < messages.Sum || c.reduce > messages.Max {
			return s, fault.Invalid("the operation %d is not Sum, Min or Max", c.reduce)
		}
		s.reduce, s.length = uint32(c.reduce), uint64(len(c.data)/s.elementType().size)
	}
	if c.color < messages.NoColor {
		return s, fault.Invalid("color %d is negative, and is not NoColor", c.color)
	}
	return s, nil
}

// Invalid returns the signature of a call whose arguments were refused. It equals
// that of no valid call.
func Invalid(op Op) Signature { return Signature{op: op | invalid} }

// SignatureOf reads a signature from a peer.
func SignatureOf(w *wire.Signature) Signature {
	return Signature{Op(w.GetOp()), w.GetRoot(), w.GetLength(), w.GetElement(), w.GetReduce()}
}

// Wire writes the signature for a frame into w, and returns that.
func (s Signature) Wire(w *wire.Signature) *wire.Signature {
	w.Op, w.Root, w.Length, w.Element, w.Reduce = uint32(s.op), s.root, s.length, s.element, s.reduce
	return w
}

// packed returns the signature for a slot of a board, where no field needs more than 16 bits.
func (s Signature) packed() [2]uint64 {
	return [2]uint64{uint64(s.op) | uint64(s.root)<<16 | uint64(s.element)<<32 | uint64(s.reduce)<<48, s.length}
}

// Unpack reads the signature in a slot of a board.
func Unpack(words [2]uint64) Signature {
	field := func(i int) uint32 { return uint32(uint16(words[0] >> (16 * i))) }
	return Signature{Op(field(0)), field(1), words[1], field(2), field(3)}
}

// IsInvalid reports whether the signature is one from Invalid.
func (s Signature) IsInvalid() bool { return s.op&invalid != 0 }

// Op returns the kind of collective.
func (s Signature) Op() Op { return s.op &^ invalid }

// WaitsForAll reports whether no rank completes before all have entered. That is
// not so for an invalid call, nor known of an unknown one.
func (s Signature) WaitsForAll() bool { return s.op.WaitsForAll() }

// String completes "rank 2 called …".
func (s Signature) String() string {
	if s.op&invalid != 0 {
		return s.Op().String() + " with invalid arguments"
	}
	return s.op.String() + strings.NewReplacer(
		"{root}", fmt.Sprint(s.root),
		"{length}", fmt.Sprint(s.length),
		"{element}", elementName(s.element),
		"{reduce}", reduceName(messages.ReduceOp(s.reduce)),
	).Replace(s.op.operation().detail)
}
