package messages_test

import (
	"slices"
	"testing"

	"github.com/muster/muster/messages"
)

func TestValuesOfCopiesOnlyWhatIsNotAligned(t *testing.T) {
	values := []int32{1, -2, 3}
	data := messages.NumbersOf(values).Bytes()
	if view := messages.ValuesOf[int32](data[:11]); len(view) != 2 || &view[0] != &values[0] {
		t.Errorf("got %v, or a copy", view)
	}
	shifted := messages.NumbersOf(make([]int32, 4)).Bytes()[1:13]
	copy(shifted, data)
	got := messages.ValuesOf[int32](shifted)
	if clear(shifted); !slices.Equal(got, values) {
		t.Errorf("got %v, want %v", got, values)
	}
}
