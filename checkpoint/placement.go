package checkpoint

import "slices"

// placement says which ranks of one group hold a part.
type placement struct {
	copies int
	hosts  [][]int // the ranks of each, in order of their lowest
	host   []int   // by rank
	index  []int   // by rank, among those of its host
	line   []int   // the ranks, host by host
	starts []int   // of each host in line
	widest int     // the most ranks on one host
}

func newPlacement(hostOf []string, copies int) *placement {
	p := &placement{copies: min(max(copies, 1), len(hostOf))}
	numbers := map[string]int{}
	for rank, name := range hostOf {
		h, seen := numbers[name]
		if !seen {
			h, numbers[name] = len(p.hosts), len(p.hosts)
			p.hosts = append(p.hosts, nil)
		}
		p.host, p.index = append(p.host, h), append(p.index, len(p.hosts[h]))
		p.hosts[h] = append(p.hosts[h], rank)
	}
	for _, ranks := range p.hosts {
		p.starts, p.line = append(p.starts, len(p.line)), append(p.line, ranks...)
		p.widest = max(p.widest, len(ranks))
	}
	return p
}

// ring returns the holders of a rank's own part: itself, and then ranks on the next hosts.
func (p *placement) ring(owner int) []int {
	h, i := p.host[owner], p.index[owner]
	// Strides as long as the widest host never land on one host twice, and load all
	// ranks equally. They need a line that is long enough.
	even := p.copies*p.widest <= len(p.line)
	holders := make([]int, 0, p.copies)
	for k := 0; len(holders) < p.copies; k++ {
		rank := p.line[(p.starts[h]+i+k*p.widest)%len(p.line)]
		if !even {
			ranks := p.hosts[(h+k)%len(p.hosts)]
			rank = ranks[(i+k/len(p.hosts))%len(ranks)]
		}
		if !slices.Contains(holders, rank) {
			holders = append(holders, rank)
		}
	}
	return holders
}

// owners returns the other ranks whose rings a rank is in.
func (p *placement) owners(holder int) (ranks []int) {
	for owner := range p.line {
		if slices.Contains(p.ring(owner)[1:], holder) {
			ranks = append(ranks, owner)
		}
	}
	return ranks
}

// home returns the rank that stands for the owner of a part, which may have been saved
// by a group of another size.
func (p *placement) home(part, parts int) int {
	return int(int64(part) * int64(len(p.line)) / int64(parts))
}

// keepers returns who is to hold a part after a Restore. It prefers those that hold it now,
// so that only what is missing moves.
func (p *placement) keepers(part, parts int, now []int) []int {
	candidates := slices.Concat(now, p.ring(p.home(part, parts)))
	var holders []int
	for _, newHostsOnly := range []bool{true, false} {
		for _, rank := range candidates {
			clashes := func(other int) bool { return other == rank || newHostsOnly && p.host[other] == p.host[rank] }
			if len(holders) < p.copies && !slices.ContainsFunc(holders, clashes) {
				holders = append(holders, rank)
			}
		}
	}
	return holders
}

// source returns the holder from which a rank fetches: one on its own host, if any.
func (p *placement) source(rank int, holders []int) int {
	if i := slices.IndexFunc(holders, func(holder int) bool { return p.host[holder] == p.host[rank] }); i >= 0 {
		return holders[i]
	}
	return holders[rank%len(holders)]
}
