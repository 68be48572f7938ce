package schedule

import "slices"

// Scatter is the route along the edges of the tree away from the root.
func Scatter(l *Layout, rank, root int) []Step {
	n := l.tree(rank, wide)
	var sends []Transfer
	for _, parent := range n.parent {
		sends = append(sends, l.bundleFor(parent, n.hi, l.Size()-(n.hi-n.lo)))
	}
	for _, child := range slices.Backward(n.children) {
		sends = append(sends, l.bundleFor(child.rank, child.lo, child.hi-child.lo))
	}
	toward, _ := l.rooted(rank, root, wide)
	var s steps
	s.add(Step{Recv: toEach(toward, 0, 0, false)})
	s.add(Step{Send: slices.DeleteFunc(sends, func(t Transfer) bool { return slices.Contains(toward, t.Peer) })})
	return s
}

// dealtAtOnce is how many segments fit in a rank's shared memory.
const dealtAtOnce = 4

// DealOut moves a scatter's large parts. The root sends them in segments, to a few
// ranks at a time, so that on its own machine they can go through shared memory.
func DealOut(_ *Layout, _ int, to, from []Part) []Step {
	segment := func(parts []Part, i, lo int) Transfer {
		return Transfer{Peer: parts[i].Peer, Lo: lo, Hi: min(lo+segmentSize, parts[i].Length), Part: i}
	}
	var s steps
	for i, part := range from {
		var all Step
		for lo := 0; lo < part.Length; lo += segmentSize {
			all.Recv = append(all.Recv, segment(from, i, lo))
		}
		s.add(all)
	}
	// A part keeps its place in the steps until it is done, and the next then takes it.
	var sending []Transfer
	for next := 0; next < len(to) || len(sending) > 0; {
		for ; next < len(to) && len(sending) < dealtAtOnce; next++ {
			sending = append(sending, segment(to, next, 0))
		}
		s.add(Step{Send: sending, Shared: true})
		var rest []Transfer
		for _, t := range sending {
			if t.Hi < to[t.Part].Length {
				rest = append(rest, segment(to, t.Part, t.Hi))
			}
		}
		sending = rest
	}
	return s
}
