package schedule

import "sort"

// bruckRadix trades the messages of a round against the number of rounds, in each
// of which a part may be copied.
const bruckRadix = 4

// AllToAll is the route from every rank to every other. Each host's ranks form
// teams, whose first rank relays for the rest. The relays exchange by Bruck's
// algorithm, with the longest distances first.
func AllToAll(l *Layout, rank int) []Step {
	starts := l.teams()
	teams, position := len(starts)-1, l.Position(rank)
	mine := sort.SearchInts(starts, position+1) - 1
	start := func(team int) int { return starts[team%teams] + team/teams*l.Size() }
	relay := func(team int) int { return l.Rank(starts[team%teams]) }

	if rank != relay(mine) {
		return []Step{{Send: []Transfer{l.bundleFor(relay(mine), position+1, l.Size()-1)}, Recv: []Transfer{{Peer: relay(mine)}}}}
	}
	var s steps
	var collect, handOut Step
	for member := position + 1; member < starts[mine+1]; member++ {
		collect.Recv = append(collect.Recv, Transfer{Peer: l.Rank(member)})
		handOut.Send = append(handOut.Send, l.bundleFor(l.Rank(member), member, 1))
	}
	s.add(collect)
	weight := 1
	for weight*bruckRadix < teams {
		weight *= bruckRadix
	}
	for ; weight > 0; weight /= bruckRadix {
		var round Step
		for distance := weight; distance < min(bruckRadix*weight, teams); distance += weight {
			first, end := start(mine+distance), start(mine+min(distance+weight, teams))
			round.Send = append(round.Send, l.bundleFor(relay(mine+distance), first, end-first))
			round.Recv = append(round.Recv, Transfer{Peer: relay(mine + teams - distance)})
		}
		s.add(round)
	}
	s.add(handOut)
	return s
}

// teams returns the first position of each team, and then the size. The larger the
// group, the smaller its teams, so that a relay stays within its window.
func (l *Layout) teams() []int {
	width := min(max(relayWindow/SmallPart(l)/l.Size(), 1), wide)
	var starts []int
	for host := range l.hosts() {
		for position := l.starts[host]; position < l.starts[host+1]; position += width {
			starts = append(starts, position)
		}
	}
	return append(starts, l.Size())
}
