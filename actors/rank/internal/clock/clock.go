// Package clock tells the rank's parts the time, and keeps their timers. It never
// reads the system's clock: the actor sets it for each message, and tests by hand.
package clock

import (
	"container/heap"
	"time"
)

// Clock is the time of the message in hand. Its zero value is ready for Set.
type Clock struct {
	now    time.Time
	timers timers
}

// Timer is something to do later. It must not be copied while it is set.
type Timer struct {
	Fire func()

	due   time.Time
	place int // in the heap, from 1; 0 while the timer is not set
}

// IsSet reports whether the timer is yet to fire.
func (t *Timer) IsSet() bool { return t.place != 0 }

// Set moves the clock. It fires nothing: see FireNext.
func (c *Clock) Set(now time.Time) { c.now = now }

// Now returns the time that was last set.
func (c *Clock) Now() time.Time { return c.now }

// Since returns how long ago t was.
func (c *Clock) Since(t time.Time) time.Duration { return c.now.Sub(t) }

// After sets a timer, in place of any time that it had.
func (c *Clock) After(t *Timer, wait time.Duration) { c.at(t, c.now.Add(wait)) }

// By makes a timer fire no later than due. The zero time changes nothing.
func (c *Clock) By(t *Timer, due time.Time) {
	if !due.IsZero() && (!t.IsSet() || due.Before(t.due)) {
		c.at(t, due)
	}
}

// NotBefore makes a timer fire no sooner than after wait.
func (c *Clock) NotBefore(t *Timer, wait time.Duration) {
	if due := c.now.Add(wait); !t.IsSet() || due.After(t.due) {
		c.at(t, due)
	}
}

func (c *Clock) at(t *Timer, due time.Time) {
	if t.due = due; t.IsSet() {
		heap.Fix(&c.timers, t.place-1)
	} else {
		heap.Push(&c.timers, t)
	}
}

// Stop does nothing to a timer that is not set.
func (c *Clock) Stop(t *Timer) {
	if t.IsSet() {
		heap.Remove(&c.timers, t.place-1)
	}
}

// Next returns when the first timer is due, or the zero time.
func (c *Clock) Next() time.Time {
	if len(c.timers) == 0 {
		return time.Time{}
	}
	return c.timers[0].due
}

// FireNext fires the first timer if it is due, and reports whether it was.
func (c *Clock) FireNext() bool {
	if len(c.timers) == 0 || c.now.Before(c.timers[0].due) {
		return false
	}
	heap.Pop(&c.timers).(*Timer).Fire()
	return true
}

// timers implements heap.Interface.
type timers []*Timer

func (h timers) Len() int           { return len(h) }
func (h timers) Less(i, j int) bool { return h[i].due.Before(h[j].due) }

func (h timers) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i+1, j+1
}

func (h *timers) Push(timer any) {
	t := timer.(*Timer)
	*h = append(*h, t)
	t.place = len(*h)
}

func (h *timers) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h, t.place = nil, (*h)[:last], 0
	return t
}
