package schedule

// Gather is the route along the edges of the tree toward the root.
func Gather(l *Layout, rank, root int) []Step {
	toward, away := l.rooted(rank, root, wide)
	var s steps
	s.add(Step{Recv: toEach(away, 0, 0, false)})
	s.add(Step{Send: toEach(toward, l.Position(root), l.Position(root)+1, false)})
	return s
}
