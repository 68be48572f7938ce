package wire

import (
	"encoding/binary"

	"google.golang.org/protobuf/proto"
)

// Nearly all frames are envelopes of data or have no body, and protobuf's
// table-driven code would cost more than all the rest of a small message. So
// those frames are written and read by hand, to the same bytes.

// A tag is a field's number and its wire type, which fit one byte here.
const (
	field = 1 << 3

	varint  = 0
	fixed64 = 1
	nested  = 2
)

// Append appends a frame's encoding to buf.
func Append(buf []byte, f *Frame) []byte {
	envelope := f.GetEnvelope()
	isData := envelope != nil && (envelope.Kind == Envelope_MESSAGE || envelope.Kind == Envelope_COLLECTIVE)
	if f.Body != nil && !isData {
		buf, err := proto.MarshalOptions{}.MarshalAppend(buf, f)
		if err != nil {
			panic(err) // only for text that is not UTF-8, which fault.Text rules out
		}
		return buf
	}
	buf = appendVarint(buf, 1, uint64(f.To))
	buf = appendVarint(buf, 2, uint64(f.From))
	buf = appendVarint(buf, 3, f.Stream)
	buf = appendVarint(buf, 4, f.Length)
	buf = appendVarint(buf, 5, uint64(f.Signal))
	buf = appendFixed(buf, 6, f.EpochId)
	buf = appendFixed(buf, 7, f.Group)
	buf = appendVarint(buf, 8, uint64(f.Rank))
	if envelope != nil {
		buf = appendNested(buf, 9, envelope.appendData)
	}
	return buf
}

// appendData leaves out the fields that only calls have.
func (e *Envelope) appendData(buf []byte) []byte {
	buf = appendVarint(buf, 1, uint64(e.Kind))
	buf = appendFixed(buf, 2, e.View)
	buf = appendVarint(buf, 3, uint64(e.Source))
	buf = appendVarint(buf, 4, e.Number)
	buf = appendVarint(buf, 5, e.Length)
	buf = appendVarint(buf, 6, e.Stream)
	if e.Pushed {
		buf = appendVarint(buf, 7, 1)
	}
	if e.Signature != nil {
		buf = appendNested(buf, 8, e.Signature.append)
	}
	return buf
}

func (s *Signature) append(buf []byte) []byte {
	buf = appendVarint(buf, 1, uint64(s.Op))
	buf = appendVarint(buf, 2, uint64(s.Root))
	buf = appendVarint(buf, 3, s.Length)
	buf = appendVarint(buf, 4, uint64(s.Element))
	return appendVarint(buf, 5, uint64(s.Reduce))
}

func appendVarint(buf []byte, number byte, value uint64) []byte {
	if value == 0 {
		return buf
	}
	return binary.AppendUvarint(append(buf, number*field|varint), value)
}

func appendFixed(buf []byte, number byte, value uint64) []byte {
	if value == 0 {
		return buf
	}
	return binary.LittleEndian.AppendUint64(append(buf, number*field|fixed64), value)
}

// appendNested is for messages that stay below 128 bytes, whose length takes one.
func appendNested(buf []byte, number byte, content func([]byte) []byte) []byte {
	start := len(buf) + 2
	buf = content(append(buf, number*field|nested, 0))
	buf[start-1] = byte(len(buf) - start)
	return buf
}
