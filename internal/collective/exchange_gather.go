package collective

import "github.com/muster/muster/internal/board"

// In each round of an all-gather, every rank writes the next piece of its part, and
// copies those of all others.
var (
	gatheringInto = rounds{
		accepts: func(length, ranks int) bool { return length%ranks == 0 },
		begin:   (*Exchange).beginGatherInto, write: (*Exchange).writeGatherInto, read: (*Exchange).readGatherInto,
	}
	splitting = rounds{
		begin: func(x *Exchange) {
			x.data = blankBallots(&x.planner, x.arguments)
			x.beginGatherInto()
		},
		write: (*Exchange).writeGatherInto, read: (*Exchange).readGatherInto,
	}
	// gatheringParts has a narrow first round, which also tells the lengths.
	gatheringParts = rounds{
		begin: func(x *Exchange) { x.width = x.shortPart() },
		write: (*Exchange).writeGatherParts, read: (*Exchange).readGatherParts,
	}
)

// widest returns the most that each of n columns can hold.
func (x *Exchange) widest(n int) int { return x.board.Large() / n &^ (board.Line - 1) }

func (x *Exchange) writeColumn(data []byte, offset int) bool {
	c := columns{x.ranks, x.width}
	if !x.board.Room(c.size()) {
		return false
	}
	copy(x.column(x.board.Round()+1, c, x.planner.Rank), piece(data, offset, x.width))
	x.board.Post(x.label, len(data))
	return true
}

func (x *Exchange) readColumn(rank int, data []byte, offset int) {
	if rank != x.planner.Rank {
		copy(piece(data, offset, x.width), x.column(x.board.Round(), columns{x.ranks, x.width}, rank))
	}
}

func (x *Exchange) beginGatherInto() {
	part := len(x.data) / x.ranks
	x.width = min(part, x.widest(x.ranks))
	x.count = roundsFor(part, x.width)
}

func (x *Exchange) writeGatherInto() bool {
	part := len(x.data) / x.ranks
	return x.writeColumn(x.data[x.planner.Rank*part:][:part], x.round*x.width)
}

func (x *Exchange) readGatherInto() bool {
	if !x.board.HasAll() {
		return false
	}
	part := len(x.data) / x.ranks
	for rank := range x.ranks {
		x.readColumn(rank, x.data[rank*part:][:part], x.round*x.width)
	}
	return true
}

func (x *Exchange) shortPart() int {
	if width := board.Small / x.ranks; width >= board.Line {
		return width &^ (board.Line - 1)
	}
	return board.Small / x.ranks &^ 7
}

func (x *Exchange) partsOffset() int {
	if x.round == 0 {
		return 0
	}
	return x.shortPart() + (x.round-1)*x.width
}

func (x *Exchange) writeGatherParts() bool { return x.writeColumn(x.data, x.partsOffset()) }

func (x *Exchange) readGatherParts() bool {
	if !x.board.HasAll() || x.round == 0 && !x.makeParts() {
		return false
	}
	longest := 0
	for rank, part := range x.result.Parts {
		x.readColumn(rank, part, x.partsOffset())
		longest = max(longest, len(part))
	}
	if rest := longest - x.width; x.round == 0 && rest > 0 {
		x.width = min(rest, x.widest(x.ranks))
		x.count += roundsFor(rest, x.width)
	}
	return true
}

// makeParts makes the result, with this rank's part in place.
func (x *Exchange) makeParts() bool {
	total := 0
	for rank := range x.ranks {
		length, ok := x.lengthOf(rank, total)
		if total += length; !ok {
			return false
		}
	}
	rest := make([]byte, total)
	x.result.Parts = make([][]byte, x.ranks)
	for rank := range x.ranks {
		length := min(int(x.board.Length(rank)), len(rest))
		x.result.Parts[rank], rest = rest[:length:length], rest[length:]
	}
	copy(x.result.Parts[x.planner.Rank], x.data)
	return true
}
