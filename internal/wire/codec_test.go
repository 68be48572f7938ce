package wire

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// scramble sets each numeric field, so that one which is added to the .proto files
// and not to Append fails the test.
func scramble(m proto.Message, value func() uint64) {
	fields := m.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		var v any
		switch n := value(); fields.Get(i).Kind() {
		case protoreflect.Uint32Kind:
			v = uint32(n)
		case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
			v = n
		case protoreflect.BoolKind:
			v = n%2 == 1
		case protoreflect.EnumKind:
			v = protoreflect.EnumNumber(n % 4)
		default:
			continue
		}
		m.ProtoReflect().Set(fields.Get(i), protoreflect.ValueOf(v))
	}
}

func someFrames() (frames []*Frame) {
	rng := rand.New(rand.NewPCG(1, 2))
	for i := range 2000 {
		value := func() uint64 { return rng.Uint64() >> rng.IntN(80) }
		if i < 8 {
			value = func() uint64 { return math.MaxUint64 - 2 } // the longest that an envelope of data gets
		}
		f, envelope, signature := &Frame{}, &Envelope{}, &Signature{}
		scramble(f, value)
		scramble(envelope, value)
		scramble(signature, value)
		if i&4 == 0 {
			envelope.Signature = signature
		}
		if envelope.Kind > Envelope_COLLECTIVE {
			envelope.Method = "method"
		} else {
			envelope.TooLarge = false
		}
		switch i % 4 {
		case 0:
			f.Body = &Frame_Credit{Credit: &Credit{User: value()}}
		case 1, 2:
			f.Body = &Frame_Envelope{Envelope: envelope}
		}
		frames = append(frames, f)
	}
	return frames
}

func TestAppendWritesWhatProtobufDoes(t *testing.T) {
	for _, f := range someFrames() {
		want, err := proto.MarshalOptions{}.MarshalAppend([]byte("before"), f)
		if got := Append([]byte("before"), f); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%v:\n got %x\nwant %x, %v", f, got, want, err)
		}
	}
}

func decodesAsProtobufDoes(t *testing.T, encoded []byte) {
	got, want := &Frame{}, &Frame{}
	err, wantErr := Decode(encoded, got, &Parts{}), proto.Unmarshal(encoded, want)
	if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(got, want) {
		t.Fatalf("%x:\n got %v, %v\nwant %v, %v", encoded, got, err, want, wantErr)
	}
}

func TestDecodeReadsWhatProtobufDoes(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for _, f := range someFrames() {
		encoded := Append(nil, f)
		decodesAsProtobufDoes(t, encoded)
		decodesAsProtobufDoes(t, encoded[:rng.IntN(len(encoded)+1)])
		if len(encoded) > 0 {
			encoded[rng.IntN(len(encoded))] = byte(rng.Uint32())
			decodesAsProtobufDoes(t, encoded)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, frame := range someFrames()[:16] {
		f.Add(Append(nil, frame))
	}
	f.Fuzz(decodesAsProtobufDoes)
}

// A later release may give such an envelope any field.
func TestUnknownKindKeepsItsValueAndItsFields(t *testing.T) {
	for _, kind := range []Envelope_Kind{math.MinInt32, -1, 4, 256, 257, math.MaxInt32} {
		for _, envelope := range []*Envelope{{Kind: kind}, {Kind: kind, Method: "method", TooLarge: true}} {
			want, got := &Frame{Signal: Frame_Signal(kind), Body: &Frame_Envelope{Envelope: envelope}}, &Frame{}
			if err := Decode(Append(nil, want), got, &Parts{}); err != nil || !proto.Equal(got, want) {
				t.Errorf("got %v, %v; want %v", got, err, want)
			}
		}
	}
}
