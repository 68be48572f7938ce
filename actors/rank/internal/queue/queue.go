// Package queue holds the follow-up work that a part has noted.
package queue

// keep is the most memory, in items, that an empty queue holds on to.
const keep = 16

// Queue is first in, first out. Its zero value is empty. It is meant to be drained
// often, since it frees nothing until then.
type Queue[T any] struct {
	items []T
	head  int
}

// Push adds an item.
func (q *Queue[T]) Push(item T) { q.items = append(q.items, item) }

// Pop removes the oldest item, if there is one.
func (q *Queue[T]) Pop() (item T, ok bool) {
	if q.head == len(q.items) {
		return item, false
	}
	item, q.items[q.head] = q.items[q.head], item
	if q.head++; q.head == len(q.items) {
		if q.items, q.head = q.items[:0], 0; cap(q.items) > keep {
			q.items = nil
		}
	}
	return item, true
}
