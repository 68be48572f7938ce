package schedule

import "slices"

const (
	// wide is the radix of the tree for small data. Waking a rank costs far more
	// than one more write from a rank that is awake.
	wide = 16
	// narrow is the radix for large data, where each write takes long. Spreading
	// it within a host stays wide, since those ranks read one shared copy.
	narrow = 2
)

// node is one rank's part of a k-nomial tree, in which every subtree has
// consecutive positions.
type node struct {
	parent   []int // none at the top
	lo, hi   int   // the positions of its subtree, itself first
	children []subtree
}

type subtree struct{ rank, lo, hi int }

// tree spans the group. Only its edges between leaders cross the network, and only
// those have the given radix.
func (l *Layout) tree(rank, radix int) node {
	n := l.hostTree(rank, wide)
	if n.parent != nil {
		return n
	}
	host := l.hostAt(n.lo)
	parent, end := kNomial(host, l.hosts(), radix, func(lo, hi int) {
		n.children = append(n.children, subtree{l.Rank(l.starts[lo]), l.starts[lo], l.starts[hi]})
	})
	if n.hi = l.starts[end]; parent >= 0 {
		n.parent = []int{l.Rank(l.starts[parent])}
	}
	return n
}

// rooted divides a rank's edges of the tree into the one that leads toward a root,
// which the root itself lacks, and the others.
func (l *Layout) rooted(rank, root, radix int) (toward, away []int) {
	n := l.tree(rank, radix)
	if rank != root {
		toward = n.parent
	}
	for _, child := range n.children {
		if p := l.Position(root); child.lo <= p && p < child.hi {
			toward = []int{child.rank}
		}
	}
	away = slices.Concat(n.parent, n.downward())
	return toward, slices.DeleteFunc(away, func(peer int) bool { return slices.Contains(toward, peer) })
}

// hostTree spans a rank's host, from its leader.
func (l *Layout) hostTree(rank, radix int) node {
	n := node{lo: l.Position(rank)}
	host := l.hostAt(n.lo)
	first := l.starts[host]
	parent, end := kNomial(n.lo-first, l.starts[host+1]-first, radix, func(lo, hi int) {
		n.children = append(n.children, subtree{l.Rank(first + lo), first + lo, first + hi})
	})
	if n.hi = first + end; parent >= 0 {
		n.parent = []int{l.Rank(first + parent)}
	}
	return n
}

// kNomial reports the subtrees below i, of n, in ascending order. A node's parent
// is its number with the lowest non-zero digit cleared; 0 has the parent -1.
func kNomial(i, n, radix int, child func(lo, hi int)) (parent, end int) {
	weight := 1
	for ; weight < n && i/weight%radix == 0; weight *= radix {
		for lo := i + weight; lo < min(i+radix*weight, n); lo += weight {
			child(lo, min(lo+weight, n))
		}
	}
	if i == 0 {
		return -1, n
	}
	return i - i/weight%radix*weight, min(i+weight, n)
}

// upward returns the children in the order of their positions.
func (n node) upward() []int {
	ranks := make([]int, len(n.children))
	for i, child := range n.children {
		ranks[i] = child.rank
	}
	return ranks
}

// downward returns the children with the deepest subtree first.
func (n node) downward() []int {
	ranks := n.upward()
	slices.Reverse(ranks)
	return ranks
}

// Relatives returns a rank's parent in the wide tree, or -1, and its children.
func (l *Layout) Relatives(rank int) (parent int, children []int) {
	n := l.tree(rank, wide)
	if n.parent == nil {
		return -1, n.downward()
	}
	return n.parent[0], n.downward()
}

// Neighbours returns the ranks that a rank watches: its edges of the wide tree,
// which carry news in few hops, and the nearest rank on each side in a ring, which
// keep the group connected. It passes over those to skip.
func (l *Layout) Neighbours(rank int, skip func(rank int) bool) []int {
	n := l.tree(rank, wide)
	ranks := slices.DeleteFunc(append(n.parent, n.downward()...), skip)
	size := l.Size()
	for _, direction := range []int{1, size - 1} {
		for p := (n.lo + direction) % size; p != n.lo; p = (p + direction) % size {
			if other := l.Rank(p); !skip(other) {
				if !slices.Contains(ranks, other) {
					ranks = append(ranks, other)
				}
				break
			}
		}
	}
	return ranks
}
