package collective

// In each round of an all-gather, every rank writes the next piece of its part, and
// copies those of all others.

// gatheringInto has parts of one length.
type gatheringInto struct{ *Exchange }

func dividesEvenly(length, ranks int) bool { return length%ranks == 0 }

func openSplit(x *Exchange) rounds {
	x.data = blankBallots(&x.planner, x.arguments)
	return openGatherInto(x)
}

func openGatherInto(x *Exchange) rounds {
	part := len(x.data) / x.ranks
	x.width = min(part, x.widest(x.ranks))
	x.count = roundsFor(part, x.width)
	return gatheringInto{x}
}

func (x gatheringInto) write() bool {
	part := len(x.data) / x.ranks
	return x.writeColumn(x.data[x.planner.Rank*part:][:part], x.round*x.width)
}

func (x gatheringInto) read() bool {
	if !x.board.HasAll() {
		return false
	}
	part := len(x.data) / x.ranks
	for rank := range x.ranks {
		x.readColumn(rank, x.data[rank*part:][:part], x.round*x.width)
	}
	return true
}

// gatheringParts has a narrow first round, which also tells the lengths.
type gatheringParts struct{ *Exchange }

func openGatherParts(x *Exchange) rounds {
	x.width = x.shortPart()
	return gatheringParts{x}
}

func (x gatheringParts) offset() int {
	if x.round == 0 {
		return 0
	}
	return x.shortPart() + (x.round-1)*x.width
}

func (x gatheringParts) write() bool { return x.writeColumn(x.data, x.offset()) }

func (x gatheringParts) read() bool {
	if !x.board.HasAll() || x.round == 0 && !x.makeParts() {
		return false
	}
	longest := 0
	for rank, part := range x.result.Parts {
		x.readColumn(rank, part, x.offset())
		longest = max(longest, len(part))
	}
	if rest := longest - x.width; x.round == 0 && rest > 0 {
		x.width = min(rest, x.widest(x.ranks))
		x.count += roundsFor(rest, x.width)
	}
	return true
}

// makeParts makes the result, with this rank's part in place.
func (x gatheringParts) makeParts() bool {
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
