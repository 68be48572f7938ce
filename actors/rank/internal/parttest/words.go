package parttest

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// GroupName returns "world", "split1", "split2" and so on.
func (s *Transcript) GroupName(key uint64) string {
	if key == groups.WorldKey {
		return "world"
	}
	if s.splits[key] == 0 {
		s.splits[key] = len(s.splits) + 1
	}
	return fmt.Sprint("split", s.splits[key])
}

// Body returns the name of a frame's body, and the fields that are set in it.
func Body(frame *wire.Frame) string {
	m := frame.ProtoReflect()
	body := m.WhichOneof(m.Descriptor().Oneofs().ByName("body"))
	return string(body.Name()) + Fields(m.Get(body).Message())
}

// Fields returns those that are set, each after a space.
func Fields(m protoreflect.Message) string {
	var text strings.Builder
	for i := range m.Descriptor().Fields().Len() {
		if field := m.Descriptor().Fields().Get(i); m.Has(field) {
			text.WriteString(" " + describeField(field, m.Get(field)))
		}
	}
	return text.String()
}

func describeField(field protoreflect.FieldDescriptor, value protoreflect.Value) string {
	switch name := string(field.Name()); {
	case field.IsList():
		var numbers []uint32
		for i := range value.List().Len() {
			numbers = append(numbers, uint32(value.List().Get(i).Uint()))
		}
		if name == "members" { // the one list that is not a set
			return fmt.Sprintf("%s=%v", name, numbers)
		}
		return fmt.Sprintf("%s={%v}", name, ranges.FromWire(numbers, math.MaxInt32))
	case field.Kind() == protoreflect.BoolKind, name == "view": // whose key is a hash
		return name
	case field.Kind() == protoreflect.EnumKind:
		return string(field.Enum().Values().ByNumber(value.Enum()).Name())
	case field.Kind() == protoreflect.StringKind:
		return fmt.Sprintf("%q", value.String())
	case name == "signature":
		return fmt.Sprintf("(%v)", collective.SignatureOf(value.Message().Interface().(*wire.Signature)))
	case field.Kind() == protoreflect.MessageKind:
		return fmt.Sprintf("%s(%s)", name, strings.TrimSpace(Fields(value.Message())))
	default:
		return fmt.Sprintf("%s=%v", name, value)
	}
}

// Data quotes short data, and gives the length of any other.
func Data(data []byte) string {
	if len(data) > 15 {
		return fmt.Sprintf("%d bytes", len(data))
	}
	return fmt.Sprintf("%q", data)
}

// kinds has each error ahead of any wider one that it matches.
var kinds = []struct {
	name string
	err  error
}{
	{"ErrFinished", messages.ErrFinished},
	{"ErrEvicted", messages.ErrEvicted}, {"ErrLost", messages.ErrLost}, {"ErrMismatch", messages.ErrMismatch},
	{"ErrTooLarge", messages.ErrTooLarge}, {"ErrAborted", messages.ErrAborted}, {"ErrPeerClosed", messages.ErrPeerClosed},
	{"ErrClosed", messages.ErrClosed}, {"ErrTruncated", messages.ErrTruncated}, {"ErrUnreceived", messages.ErrUnreceived},
	{"ErrNoRoot", messages.ErrNoRoot}, {"ErrRejected", messages.ErrRejected},
}

// Outcome returns "ok", or an error's kind, the seats that it blames, and its text.
func Outcome(err *messages.Error) string {
	if err == nil {
		return "ok"
	}
	kind := "error"
	for _, k := range kinds {
		if errors.Is(err, k.err) {
			kind = k.name
			break
		}
	}
	if len(err.Ranks) > 0 {
		kind += fmt.Sprintf("{%v}", ranges.Of(err.Ranks...))
	}
	return kind + strings.TrimPrefix(err.Error(), "muster")
}
