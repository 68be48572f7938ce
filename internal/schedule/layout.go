package schedule

import "sort"

// Layout lines a group's ranks up host by host. A rank's place in that line is
// its position, and the first on each host is the host's leader. A Layout never
// changes, so ranks may share one.
type Layout struct {
	// Both are nil when every rank's position is its number.
	ranks, positions []int32
	// Host h has the positions from starts[h] up to starts[h+1].
	starts []int
}

// NewLayout returns the layout of size ranks. Ranks with equal hostOf share a host.
func NewLayout(size int, hostOf func(rank int) int) *Layout {
	index := map[int]int{}
	hosts := make([]int32, size)
	starts := []int{0}
	inOrder := true
	var h, previous int
	for rank := range size {
		if host := hostOf(rank); rank == 0 || host != previous {
			var seen bool
			if h, seen = index[host]; !seen {
				h = len(index)
				index[host] = h
				starts = append(starts, 0)
			}
			previous = host
		}
		inOrder = inOrder && h == len(index)-1
		hosts[rank] = int32(h)
		starts[h+1]++
	}
	for h := range len(index) {
		starts[h+1] += starts[h]
	}
	l := &Layout{starts: starts}
	if inOrder {
		return l
	}
	l.ranks, l.positions = make([]int32, size), make([]int32, size)
	placed := make([]int, len(index))
	for rank, h := range hosts {
		position := starts[h] + placed[h]
		placed[h]++
		l.ranks[position], l.positions[rank] = int32(rank), int32(position)
	}
	return l
}

// Size returns the number of ranks.
func (l *Layout) Size() int { return l.starts[l.hosts()] }

// InOrder reports whether every rank's position is its number.
func (l *Layout) InOrder() bool { return l.ranks == nil }

// OneHost reports whether all ranks share a host.
func (l *Layout) OneHost() bool { return l.hosts() == 1 }

// Position returns a rank's place in the line.
func (l *Layout) Position(rank int) int {
	if l.InOrder() {
		return rank
	}
	return int(l.positions[rank])
}

// Rank returns the rank at a position.
func (l *Layout) Rank(position int) int {
	if l.InOrder() {
		return position
	}
	return int(l.ranks[position])
}

// SameHost returns the ranks on a rank's host, ascending.
func (l *Layout) SameHost(rank int) []int {
	h := l.hostAt(l.Position(rank))
	ranks := make([]int, 0, l.starts[h+1]-l.starts[h])
	for position := l.starts[h]; position < l.starts[h+1]; position++ {
		ranks = append(ranks, l.Rank(position))
	}
	return ranks
}

func (l *Layout) hosts() int { return len(l.starts) - 1 }

func (l *Layout) hostAt(position int) int { return sort.SearchInts(l.starts, position+1) - 1 }
