package mesh

import (
	"sync"

	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/wire"
)

// Frame is a frame that has arrived, with all of its payload.
type Frame struct {
	Port    *Port
	Link    *Link
	Header  wire.Frame
	Payload []byte

	parts wire.Parts
}

var frames = sync.Pool{New: func() any { return &Frame{} }}

// Release lets a later frame have the memory of this one and of its envelope. The
// payload and any other body stay valid. Calling it is optional.
func (f *Frame) Release() {
	if pool.Scramble {
		f.scramble() // and it is never reused, so it stays that way
		return
	}
	*f = Frame{}
	frames.Put(f)
}

// scramble fills the frame and its envelope with values that no peer sends.
func (f *Frame) scramble() {
	const n = 0x5bdbdbdb
	*f = Frame{Header: wire.Frame{To: n, From: n, Stream: n, Length: n, Signal: n, EpochId: n, Group: n, Rank: n}}
	f.parts.Envelope = wire.Envelope{Kind: n, View: n, Source: n, Number: n, Length: n, Stream: n}
	f.parts.Signature = wire.Signature{Op: n, Root: n, Length: n, Element: n, Reduce: n}
}
