package schedule

import "slices"

// AllReduce folds every rank's elements into one result. Each element is folded
// in a fixed order at one rank and copied from there, so all get the same bits.
//
// For large data it is a reduce-scatter and an all-gather, after Rabenseifner.
func AllReduce(l *Layout, rank, count, elementSize int) []Step {
	length := count * elementSize
	if length < large {
		return Combine(l, rank, length)
	}
	up, c := l.exchangers(rank, narrow)
	block := func(member int) int { return blockOf(member, c.size, count) * elementSize }
	var s, exchange steps
	s.relay(up.upward(), up.parent, length, true)
	if up.parent == nil {
		exchange.exchange(c, block)
		s.scatter(exchange)
	}
	if l.sharesOneCopy() {
		s.gatherAndSpread(l.tree(rank, wide), block, length)
		return s
	}
	s = append(s, exchange...)
	down, _ := l.exchangers(rank, wide)
	s.spread(down.parent, down.downward(), length)
	return s
}

// blockOf returns the first of count elements that a member of a circle folds.
func blockOf(member, size, count int) int { return int(int64(count) * int64(member) / int64(size)) }

// scatter runs an exchange backwards, which folds each block at one rank.
func (s *steps) scatter(exchange steps) {
	for _, step := range slices.Backward(exchange) {
		scatter := Step{Send: step.Recv, Recv: slices.Clone(step.Send)}
		for i := range scatter.Recv {
			scatter.Recv[i].Combine = true
		}
		s.add(scatter)
	}
}
