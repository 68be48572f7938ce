package schedule

// Reduce folds every rank's buffer into the root's, in a fixed order. Large data
// flows in segments up a binary tree on each host, and then up one of hosts. So
// each rank sends it once, and each host once.
func Reduce(l *Layout, rank, root, length int) []Step {
	var to, from []int
	if length < large {
		to, from = l.rooted(rank, root, wide)
	} else {
		to, from = l.binaryTree(rank, root)
	}
	var s steps
	s.relay(from, to, length, true)
	return s
}

// binaryTree returns a rank's parent, if any, and its children. The root stands in
// for its host's leader.
func (l *Layout) binaryTree(rank, root int) (parent, children []int) {
	// heap joins n members in the order of a binary heap, round the ring from the top.
	heap := func(me, top, n int, rankOf func(member int) int) {
		i := (me - top + n) % n
		if i > 0 {
			parent = []int{rankOf((top + (i-1)/2) % n)}
		}
		for child := 2*i + 1; child < min(2*i+3, n); child++ {
			children = append(children, rankOf((top+child)%n))
		}
	}
	rootHost := l.hostAt(l.Position(root))
	head := func(host int) int {
		if host == rootHost {
			return root
		}
		return l.Rank(l.starts[host])
	}
	host := l.hostAt(l.Position(rank))
	first := l.starts[host]
	heap(l.Position(rank)-first, l.Position(head(host))-first, l.starts[host+1]-first, func(i int) int { return l.Rank(first + i) })
	if rank == head(host) {
		heap(host, rootHost, l.hosts(), head)
	}
	return parent, children
}
