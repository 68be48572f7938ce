package mailbox

import (
	"slices"
	"sync"
)

// queue reuses its memory while it keeps emptying, and frees it after a burst.
type queue[T any] struct {
	items []T
	head  int
}

func (q *queue[T]) len() int    { return len(q.items) - q.head }
func (q *queue[T]) push(item T) { q.items = append(q.items, item) }

func (q *queue[T]) pop() T {
	item := q.items[q.head]
	clear(q.items[q.head:][:1])
	q.head++
	switch {
	case q.len() == 0 && cap(q.items) <= 64:
		q.items, q.head = q.items[:0], 0
	case q.head > 32 && q.head >= q.len():
		q.items, q.head = slices.Clone(q.items[q.head:]), 0
	}
	return item
}

// lanes runs functions in order within each lane, and the lanes apart from each
// other. A lane has a goroutine only while it has work.
type lanes struct {
	mu   sync.Mutex
	busy map[string]*queue[func()]
	idle chan struct{} // made for whoever waits
}

func (l *lanes) add(name string, work func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lane := l.busy[name]
	if lane == nil {
		if l.busy == nil {
			l.busy = map[string]*queue[func()]{}
		}
		lane = &queue[func()]{}
		l.busy[name] = lane
		go l.run(name, lane)
	}
	lane.push(work)
}

func (l *lanes) run(name string, lane *queue[func()]) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for lane.len() > 0 {
		work := lane.pop()
		l.mu.Unlock()
		work()
		l.mu.Lock()
	}
	if delete(l.busy, name); len(l.busy) == 0 && l.idle != nil {
		close(l.idle)
		l.idle = nil
	}
}

// emptied returns a channel that is closed once no lane has work, or nil if none
// has any now.
func (l *lanes) emptied() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.busy) > 0 && l.idle == nil {
		l.idle = make(chan struct{})
	}
	return l.idle
}
