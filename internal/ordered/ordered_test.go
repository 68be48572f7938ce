package ordered

import (
	"slices"
	"testing"
)

func TestOrderIsFixedAndDeletedEntriesAreLeftOut(t *testing.T) {
	m := map[int]string{3: "c", 1: "a", 4: "d", 2: "b"}
	if got := Values(m); !slices.Equal(got, []string{"a", "b", "c", "d"}) {
		t.Errorf("Values gives %q", got)
	}
	var got string
	for key, value := range By(m, func(key int) int { return -key }) {
		got += value
		delete(m, key-1)
	}
	if got != "db" {
		t.Errorf("By gives %q, want db", got)
	}
}
