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
