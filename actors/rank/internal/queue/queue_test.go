package queue

import (
	"slices"
	"testing"
)

func TestItemsPushedWhileDrainingComeLast(t *testing.T) {
	var q Queue[int]
	q.Push(1)
	q.Push(2)
	var got []int
	for item, ok := q.Pop(); ok; item, ok = q.Pop() {
		if got = append(got, item); item < 100 {
			q.Push(10 * item)
		}
	}
	if want := []int{1, 2, 10, 20, 100, 200}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestDrainedQueueHoldsNoItemAndLittleMemory(t *testing.T) {
	for _, n := range []int{3, 1000} {
		var q Queue[*int]
		for range n {
			q.Push(new(int))
		}
		for range n {
			q.Pop()
		}
		if held := q.items[:cap(q.items)]; len(held) > keep || slices.ContainsFunc(held, func(item *int) bool { return item != nil }) {
			t.Errorf("after %d items it holds %v", n, held)
		}
	}
}
