package collective

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

// ballotSize holds a color and a key.
const ballotSize = 16

// planSplit plans the all-gather that tells every rank all colors and keys.
func planSplit(p *Plan, a arguments) *messages.Error {
	if a.color < messages.NoColor {
		return fault.Invalid("color %d is negative, and is not NoColor", a.color)
	}
	ballots := make([]byte, ballotSize*p.planner.Layout.Size())
	mine := ballots[ballotSize*p.planner.Rank:]
	binary.BigEndian.PutUint64(mine, uint64(a.color))
	binary.BigEndian.PutUint64(mine[ballotSize/2:], uint64(a.key))
	return planAllGatherInto(p, arguments{data: ballots})
}

// Colored returns the ranks of a color in their new order, after Result and
// before Release.
func (p *Plan) Colored(color int) []int {
	ballots := p.buf
	if p.inRankOrder != nil {
		ballots = p.inRankOrder
	}
	field := func(rank, offset int) int64 { return int64(binary.BigEndian.Uint64(ballots[ballotSize*rank+offset:])) }
	var ranks []int
	for rank := range len(ballots) / ballotSize {
		if field(rank, 0) == int64(color) {
			ranks = append(ranks, rank)
		}
	}
	slices.SortStableFunc(ranks, func(a, b int) int { return cmp.Compare(field(a, ballotSize/2), field(b, ballotSize/2)) })
	return ranks
}
