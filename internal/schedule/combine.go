package schedule

// Combine folds every rank's buffer up the tree, in the order of their positions,
// and sends the result down. With no bytes it is a barrier, and folding by
// concatenation makes it an all-gather of any sizes.
func Combine(l *Layout, rank, length int) []Step {
	n := l.tree(rank, wide)
	var s steps
	s.add(Step{Recv: toEach(n.upward(), 0, length, true)})
	s.add(Step{Send: toEach(n.parent, 0, length, false)})
	s.spread(n.parent, n.downward(), length)
	return s
}

// Barrier is Combine with no bytes. But between two ranks, or two hosts, the ends of the
// top edge tell each other at once, which halves the way.
func Barrier(l *Layout, rank int) []Step {
	n, other := l.tree(rank, wide), l.Size()-1
	if l.hosts() == 2 {
		other = l.starts[1]
	} else if l.Size() != 2 {
		return Combine(l, rank, 0)
	}
	var partner []int
	switch n.lo {
	case 0:
		partner, n.children = []int{l.Rank(other)}, n.children[:len(n.children)-1]
	case other:
		partner = n.parent
	default:
		return Combine(l, rank, 0)
	}
	var s steps
	s.add(Step{Recv: toEach(n.upward(), 0, 0, true)})
	s.add(Step{Send: toEach(partner, 0, 0, false), Recv: toEach(partner, 0, 0, true)})
	s.add(Step{Send: toEach(n.downward(), 0, 0, false)})
	return s
}
