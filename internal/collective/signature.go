package collective

import (
	"fmt"
	"strings"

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
