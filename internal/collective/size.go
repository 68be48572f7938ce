package collective

// Given returns how many bytes of data a rank hands to the collective.
func (c *Call) Given(rank int) int {
	if c.Op == AllowResize || (c.Op == Broadcast || c.Op == Scatter) && rank != c.root {
		return 0
	}
	size := len(c.data)
	for _, part := range c.parts {
		size += len(part)
	}
	return size
}
