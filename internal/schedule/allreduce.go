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
	n, c := l.exchangers(rank)
	var s steps
	s.relay(n.upward(), n.parent, length, segmentsOf(length), true)
	if n.parent == nil {
		var gather steps
		gather.exchange(c, func(member int) int {
			return int(int64(count)*int64(member)/int64(c.size)) * elementSize
		})
		// Run backwards, an all-gather brings each block to one rank.
		for _, step := range slices.Backward(gather) {
			scatter := Step{Send: step.Recv, Recv: slices.Clone(step.Send)}
			for i := range scatter.Recv {
				scatter.Recv[i].Combine = true
			}
			s.add(scatter)
		}
		s = append(s, gather...)
	}
	s.spread(n.parent, n.downward(), length, segmentsOf(length))
	return s
}
