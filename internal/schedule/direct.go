package schedule

import (
	"maps"
	"slices"
)

// directAtOnce keeps the links busy, without filling every socket's buffer.
const directAtOnce = 8

// Part is a large part for a rank, or from one. A transfer names it by its index.
type Part struct{ Peer, Length int }

// Direct moves each part whole. Pairs take turns by their distance round the ring, so
// both ends of each agree on the step, and no rank gets all at once.
func Direct(l *Layout, rank int, to, from []Part) []Step {
	turn := func(sender, receiver int) int {
		return (l.Position(receiver) - l.Position(sender) + l.Size() - 1) % l.Size() / directAtOnce
	}
	sends, receives := map[int][]Transfer{}, map[int][]Transfer{}
	for i, part := range to {
		t := turn(rank, part.Peer)
		sends[t] = append(sends[t], Transfer{Peer: part.Peer, Hi: part.Length, Part: i})
	}
	for i, part := range from {
		t := turn(part.Peer, rank)
		receives[t] = append(receives[t], Transfer{Peer: part.Peer, Hi: part.Length, Part: i})
	}
	turns := slices.AppendSeq(slices.Collect(maps.Keys(sends)), maps.Keys(receives))
	slices.Sort(turns)
	var s steps
	for _, t := range slices.Compact(turns) {
		s.add(Step{Send: sends[t], Recv: receives[t]})
	}
	return s
}
