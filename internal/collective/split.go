package collective

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/muster/muster/messages"
)

// ballotSize holds a color and a key.
const ballotSize = 16

// planSplit plans the all-gather that tells every rank all colors and keys.
func planSplit(p *Plan, a arguments) *messages.Error {
	ballots := blankBallots(p.planner, a)
	p.Signature.length = uint64(len(ballots))
	return planAllGatherInto(p, arguments{data: ballots})
}

// blankBallots has room for every rank's ballot, with this one's in place.
func blankBallots(p *Planner, a arguments) []byte {
	ballots := make([]byte, ballotSize*p.Layout.Size())
	mine := ballots[ballotSize*p.Rank:]
	binary.BigEndian.PutUint64(mine, uint64(a.color))
	binary.BigEndian.PutUint64(mine[ballotSize/2:], uint64(a.key))
	return ballots
}

// Colored returns the ranks of a color in their new order, after Result and
// before Release.
func (p *Plan) Colored(color int) []int {
	if p.inRankOrder != nil {
		return colored(p.inRankOrder, color)
	}
	return colored(p.buf, color)
}

func colored(ballots []byte, color int) []int {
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
