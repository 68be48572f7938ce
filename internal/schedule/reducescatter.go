package schedule

import "slices"

// ReduceScatter folds a buffer that has a share of shareSize bytes for each
// position, and leaves each share with its rank. A rank's later transfers lie wholly
// inside or outside each range that it has received.
//
// Small data is folded up the tree, and dealt down it. Large data is folded at each
// host's leader, and then halved among the leaders or, on one host, among all.
func ReduceScatter(l *Layout, rank, shareSize int) []Step {
	length := shareSize * l.Size()
	var s steps
	if length < large {
		n := l.tree(rank, wide)
		s.relay(n.upward(), n.parent, length, true)
		s.deal(n, shareSize)
		return s
	}
	up, c := l.exchangers(rank, narrow)
	for _, child := range up.upward() { // in turn, so that only one waits to be folded
		s.add(Step{Recv: toEach([]int{child}, 0, length, true)})
	}
	s.add(Step{Send: toEach(up.parent, 0, length, false)})
	if up.parent == nil {
		s.halve(c, shareSize)
	}
	down, _ := l.exchangers(rank, wide)
	s.deal(down, shareSize)
	return s
}

// halve is recursive halving, for any size of circle: in each round, a member gives
// a partner in the other half all that belongs there. If one half has a member
// more, that shares its neighbour's partner, and gets nothing back.
func (s *steps) halve(c circle, shareSize int) {
	rankOf := func(member int) int { return c.layout.Rank(c.position(member)) }
	offset := func(member int) int { return c.position(member) * shareSize }
	for lo, hi := 0, c.size; hi-lo > 1; {
		half := (hi - lo + 1) / 2
		middle := lo + half
		var to int
		var from []int
		var giveLo, giveHi int
		if c.me < middle {
			if to = min(c.me+half, hi-1); to == c.me+half {
				from = []int{rankOf(to)}
			}
			giveLo, giveHi, hi = middle, hi, middle
		} else {
			to = c.me - half
			if from = []int{rankOf(to)}; c.me == hi-1 && to+1 < middle {
				from = append(from, rankOf(to+1))
			}
			giveLo, giveHi, lo = lo, middle, middle
		}
		s.add(Step{
			Send: []Transfer{{Peer: rankOf(to), Lo: offset(giveLo), Hi: offset(giveHi)}},
			Recv: toEach(from, offset(lo), offset(hi), true),
		})
	}
}

// deal passes each subtree's shares down to it.
func (s *steps) deal(n node, shareSize int) {
	s.add(Step{Recv: toEach(n.parent, n.lo*shareSize, n.hi*shareSize, false)})
	var shares []Transfer
	for _, child := range slices.Backward(n.children) {
		shares = append(shares, Transfer{Peer: child.rank, Lo: child.lo * shareSize, Hi: child.hi * shareSize})
	}
	s.add(Step{Send: shares})
}
