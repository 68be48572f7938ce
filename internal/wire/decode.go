package wire

import (
	"encoding/binary"

	"google.golang.org/protobuf/proto"
)

// Parts is the memory that a frame needs to hold an envelope.
type Parts struct {
	Body      Frame_Envelope
	Envelope  Envelope
	Signature Signature
}

// Decode reads a frame into f, which may then point into parts. Both must be zero.
func Decode(encoded []byte, f *Frame, parts *Parts) error {
	if parts.decodeFrame(cursor{rest: encoded}, f) {
		return nil
	}
	*f = Frame{}
	return proto.UnmarshalOptions{Merge: true}.Unmarshal(encoded, f)
}

// decodeFrame gives up at any field that Append does not write by hand.
func (p *Parts) decodeFrame(c cursor, f *Frame) bool {
	for len(c.rest) > 0 {
		switch c.tag() {
		case 1*field | varint:
			f.To = uint32(c.varint())
		case 2*field | varint:
			f.From = uint32(c.varint())
		case 3*field | varint:
			f.Stream = c.varint()
		case 4*field | varint:
			f.Length = c.varint()
		case 5*field | varint:
			f.Signal = Frame_Signal(c.varint())
		case 6*field | fixed64:
			f.EpochId = c.fixed64()
		case 7*field | fixed64:
			f.Group = c.fixed64()
		case 8*field | varint:
			f.Rank = uint32(c.varint())
		case 9*field | nested:
			f.Body, p.Body.Envelope = &p.Body, &p.Envelope
			if !p.decodeEnvelope(c.nested(), &p.Envelope) {
				return false
			}
		default:
			return false
		}
	}
	return !c.malformed
}

func (p *Parts) decodeEnvelope(c cursor, e *Envelope) bool {
	for len(c.rest) > 0 {
		switch c.tag() {
		case 1*field | varint:
			e.Kind = Envelope_Kind(c.varint())
		case 2*field | fixed64:
			e.View = c.fixed64()
		case 3*field | varint:
			e.Source = uint32(c.varint())
		case 4*field | varint:
			e.Number = c.varint()
		case 5*field | varint:
			e.Length = c.varint()
		case 6*field | varint:
			e.Stream = c.varint()
		case 7*field | varint:
			e.Pushed = c.varint() != 0
		case 8*field | nested:
			if e.Signature = &p.Signature; !decodeSignature(c.nested(), e.Signature) {
				return false
			}
		default:
			return false
		}
	}
	return !c.malformed
}

func decodeSignature(c cursor, s *Signature) bool {
	for len(c.rest) > 0 {
		switch c.tag() {
		case 1*field | varint:
			s.Op = uint32(c.varint())
		case 2*field | varint:
			s.Root = uint32(c.varint())
		case 3*field | varint:
			s.Length = c.varint()
		case 4*field | varint:
			s.Element = uint32(c.varint())
		case 5*field | varint:
			s.Reduce = uint32(c.varint())
		default:
			return false
		}
	}
	return !c.malformed
}

// cursor reads fields. After a malformed one it has nothing left.
type cursor struct {
	rest      []byte
	malformed bool
}

func (c *cursor) tag() byte {
	tag := c.rest[0]
	c.rest = c.rest[1:]
	return tag
}

func (c *cursor) varint() uint64 {
	value, n := binary.Uvarint(c.rest)
	if n <= 0 {
		*c = cursor{malformed: true}
		return 0
	}
	c.rest = c.rest[n:]
	return value
}

func (c *cursor) take(n uint64) (taken []byte) {
	if n > uint64(len(c.rest)) {
		*c = cursor{malformed: true}
		return nil
	}
	taken, c.rest = c.rest[:n], c.rest[n:]
	return taken
}

func (c *cursor) fixed64() uint64 {
	if b := c.take(8); b != nil {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

func (c *cursor) nested() cursor { return cursor{rest: c.take(c.varint())} }
