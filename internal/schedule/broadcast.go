package schedule

import "github.com/muster/muster/internal/limits"

// Large data moves through a tree in segments, so that all of its levels work at
// once.
const segmentSize = limits.Segment

// Broadcast sends the root's buffer along the edges of the tree, upward as well
// as down.
func Broadcast(l *Layout, rank, root, length int) []Step {
	radix := wide
	if length >= large {
		radix = narrow
	}
	from, to := l.rooted(rank, root, radix)
	var s steps
	s.spread(from, to, length)
	return s
}

// spread passes the buffer on in segments, sending each while the next arrives.
func (s *steps) spread(from, to []int, length int) { s.relay(from, to, length, false) }

func (s *steps) relay(from, to []int, length int, combine bool) {
	segments := max((length+segmentSize-1)/segmentSize, 1)
	bound := func(i int) int { return min(i*segmentSize, length) }
	for i := range segments + 1 {
		var step Step
		if i > 0 {
			step.Send = toEach(to, bound(i-1), bound(i), false)
		}
		if i < segments {
			step.Recv = toEach(from, bound(i), bound(i+1), combine)
		}
		s.add(step)
	}
}
