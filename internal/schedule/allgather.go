package schedule

// AllGather gives every rank all parts of a buffer that has one of partSize bytes
// for each position.
func AllGather(l *Layout, rank, partSize int) []Step {
	return allGather(l, rank, func(position int) int { return position * partSize })
}

func allGather(l *Layout, rank int, offset func(position int) int) []Step {
	length := offset(l.Size())
	var s steps
	if length < large || l.sharesOneCopy() {
		s.gatherAndSpread(l.tree(rank, wide), offset, length)
		return s
	}
	n, c := l.exchangers(rank, wide)
	s.gather(n, offset)
	if n.parent == nil {
		s.exchange(c, func(member int) int { return offset(c.position(member)) })
	}
	s.spread(n.parent, n.downward(), length)
	return s
}

// sharesOneCopy reports whether large parts are better brought to one rank, for
// all to read from there, than exchanged.
func (l *Layout) sharesOneCopy() bool { return l.hosts() == 1 && l.Size() > 4 }

func (s *steps) gatherAndSpread(n node, offset func(position int) int, length int) {
	s.gather(n, offset)
	s.spread(n.parent, n.downward(), length)
}

func (s *steps) gather(n node, offset func(position int) int) {
	var parts []Transfer
	for _, child := range n.children {
		parts = append(parts, Transfer{Peer: child.rank, Lo: offset(child.lo), Hi: offset(child.hi)})
	}
	s.add(Step{Recv: parts})
	s.add(Step{Send: toEach(n.parent, offset(n.lo), offset(n.hi), false)})
}
