package tally

// RoughClock is for calls so short that reading the clock would be an eighth of their
// time. Its zero value is ready, for one goroutine at a time.
type RoughClock struct {
	last Time
	at   uint64 // in cycles
}

// Exact is Now.
func (c *RoughClock) Exact() Time {
	c.at, c.last = cycles(), Now()
	return c.last
}

// Rough may be up to a few microseconds behind. Counting cycles is quick, and says only
// whether the last reading is still that fresh, so their rate does not matter.
func (c *RoughClock) Rough() Time {
	const fresh = 1 << 13
	if cycles()-c.at < fresh {
		return c.last
	}
	return c.Exact()
}
