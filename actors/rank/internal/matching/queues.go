package matching

import (
	"iter"

	"github.com/muster/muster/messages"
)

// A receive has one of four shapes, by which of sender and tag are wildcards. A
// waiting message is in four queues, one for each shape of receive that would take
// it. A waiting receive is in just its own. So matching takes constant time.
const shapes = 4

// Key is a sender and a tag. Those of a receive may be wildcards.
type Key struct{ From, Tag int }

func (k Key) shape() int {
	shape := 0
	if k.From == messages.AnyRank {
		shape |= 1
	}
	if k.Tag == messages.AnyTag {
		shape |= 2
	}
	return shape
}

func (k Key) as(shape int) Key {
	if shape&1 != 0 {
		k.From = messages.AnyRank
	}
	if shape&2 != 0 {
		k.Tag = messages.AnyTag
	}
	return k
}

// Entry is a message or a receive. It keeps its place in line when it is removed
// and put back.
type Entry[T any] struct {
	Value T
	Key   Key
	turn  uint64
	rings [shapes]struct{ prev, next *Entry[T] }
}

// queues maps a key to the earliest entry of a circular list.
type queues[T any] struct {
	// One list of each shape is kept apart from the map. Most callers need no more, and
	// hashing would cost more than the rest of matching.
	apart  [shapes]*Entry[T]
	others map[Key]*Entry[T]
	turns  uint64
}

func (q *queues[T]) isApart(key Key, shape int) bool {
	return q.apart[shape] != nil && q.apart[shape].Key.as(shape) == key
}

// first returns the head of a list, or nil. The key has that shape.
func (q *queues[T]) first(key Key, shape int) *Entry[T] {
	switch {
	case q.isApart(key, shape):
		return q.apart[shape]
	case len(q.others) == 0:
		return nil
	}
	return q.others[key]
}

// setFirst gives a list that exists another head, which is nil if it has ended.
func (q *queues[T]) setFirst(key Key, shape int, e *Entry[T]) {
	switch {
	case q.isApart(key, shape):
		q.apart[shape] = e
	case e == nil:
		delete(q.others, key)
	default:
		q.others[key] = e
	}
}

// Init gives an entry a place in line behind all others, for Add.
func (q *queues[T]) Init(e *Entry[T], key Key, value T) {
	q.turns++
	*e = Entry[T]{Value: value, Key: key, turn: q.turns}
}

func (q *queues[T]) link(e *Entry[T], shape int) {
	key := e.Key.as(shape)
	first := q.first(key, shape)
	if first == nil {
		e.rings[shape].prev, e.rings[shape].next = e, e
		switch {
		case q.apart[shape] == nil:
			q.apart[shape] = e
		case q.others == nil:
			q.others = map[Key]*Entry[T]{key: e}
		default:
			q.others[key] = e
		}
		return
	}
	next := first
	if e.turn < first.rings[shape].prev.turn {
		// It is being put back, so its place is near the front.
		for next.turn < e.turn {
			next = next.rings[shape].next
		}
	}
	prev := next.rings[shape].prev
	e.rings[shape].prev, e.rings[shape].next = prev, next
	prev.rings[shape].next, next.rings[shape].prev = e, e
	if e.turn < first.turn {
		q.setFirst(key, shape, e)
	}
}

func (q *queues[T]) unlink(e *Entry[T], shape int) bool {
	ring := e.rings[shape]
	if ring.next == nil {
		return false
	}
	ring.prev.rings[shape].next, ring.next.rings[shape].prev = ring.next, ring.prev
	e.rings[shape].prev, e.rings[shape].next = nil, nil
	if key := e.Key.as(shape); ring.next == e {
		q.setFirst(key, shape, nil)
	} else if q.first(key, shape) == e {
		q.setFirst(key, shape, ring.next)
	}
	return true
}

// Messages holds messages that wait for a receive. Its zero value is empty.
type Messages[T any] struct{ queues[T] }

// Add makes a message wait.
func (m *Messages[T]) Add(e *Entry[T]) {
	for shape := range shapes {
		m.link(e, shape)
	}
}

// Remove does nothing to a message that is not waiting.
func (m *Messages[T]) Remove(e *Entry[T]) {
	for shape := range shapes {
		m.unlink(e, shape)
	}
}

// First returns the earliest message that a receive would take, or nil.
func (m *Messages[T]) First(receive Key) *Entry[T] { return m.first(receive, receive.shape()) }

// All yields the messages in order of arrival. They must not change meanwhile.
func (m *Messages[T]) All() iter.Seq[*Entry[T]] {
	const everything = shapes - 1
	return func(yield func(*Entry[T]) bool) {
		first := m.first(Key{}.as(everything), everything)
		for e := first; e != nil && yield(e); {
			if e = e.rings[everything].next; e == first {
				return
			}
		}
	}
}

// Receives holds receives that wait for a message. Its zero value is empty.
type Receives[T any] struct {
	queues[T]
	count [shapes]int
}

// Add makes a receive wait.
func (r *Receives[T]) Add(e *Entry[T]) {
	r.link(e, e.Key.shape())
	r.count[e.Key.shape()]++
}

// Remove does nothing to a receive that is not waiting.
func (r *Receives[T]) Remove(e *Entry[T]) {
	if r.unlink(e, e.Key.shape()) {
		r.count[e.Key.shape()]--
	}
}

// First returns the earliest receive that would take a message, or nil.
func (r *Receives[T]) First(message Key) *Entry[T] {
	var earliest *Entry[T]
	for shape, count := range r.count {
		if count == 0 {
			continue
		}
		if e := r.first(message.as(shape), shape); e != nil && (earliest == nil || e.turn < earliest.turn) {
			earliest = e
		}
	}
	return earliest
}
