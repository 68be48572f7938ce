package schedule

// AllGather gives every rank all parts of a buffer that has one of partSize bytes
// for each position.
func AllGather(l *Layout, rank, partSize int) []Step {
	length := partSize * l.Size()
	var s steps
	// Short parts would make the exchange a great many short messages.
	if length < large || partSize < 4<<10 && l.hosts() == 1 {
		n := l.tree(rank, wide)
		s.gather(n, partSize)
		s.spread(n.parent, n.downward(), length, 1)
		return s
	}
	n, c := l.exchangers(rank)
	s.gather(n, partSize)
	if n.parent == nil {
		s.exchange(c, func(member int) int { return c.position(member) * partSize })
	}
	s.spread(n.parent, n.downward(), length, segmentsOf(length))
	return s
}

func (s *steps) gather(n node, partSize int) {
	var parts []Transfer
	for _, child := range n.children {
		parts = append(parts, Transfer{Peer: child.rank, Lo: child.lo * partSize, Hi: child.hi * partSize})
	}
	s.add(Step{Recv: parts})
	s.add(Step{Send: toEach(n.parent, n.lo*partSize, n.hi*partSize, false)})
}
