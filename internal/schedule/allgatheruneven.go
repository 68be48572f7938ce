package schedule

// An all-gather of uneven parts has two phases. A Combine tells every rank all
// lengths, and carries the parts that are short. AllGatherUneven moves the rest.

// ShortPart returns the longest part that travels with its length.
func ShortPart(l *Layout) int { return large / l.Size() }

// AllGatherUneven is AllGather for a buffer in which the part of position p is the
// bytes from offsets[p] up to offsets[p+1].
func AllGatherUneven(l *Layout, rank int, offsets []int) []Step {
	return allGather(l, rank, func(position int) int { return offsets[position] })
}

// AllGatherPeers returns the ranks that AllGatherUneven may involve, for any
// lengths, beside the rank's relatives in the tree.
func AllGatherPeers(l *Layout, rank int) []int {
	return Peers(AllGather(l, rank, ShortPart(l)+1))
}
