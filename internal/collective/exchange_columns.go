package collective

import "github.com/muster/muster/internal/board"

// columns divides the area of a round into n parts of the same width.
type columns struct{ n, width int }

// stride keeps two ranks from writing to one cache line, where there is room for that.
func (c columns) stride() int {
	if c.width < board.Line {
		return (c.width + 7) &^ 7
	}
	return (c.width + board.Line - 1) &^ (board.Line - 1)
}

func (c columns) size() int { return c.n * c.stride() }

// column returns a rank's part of a round. A narrow one is in its slot.
func (x *Exchange) column(round uint64, c columns, rank int) []byte {
	if c.width <= board.Inline {
		return x.board.InSlot(round, rank)[:c.width]
	}
	return x.board.Area(round, c.size())[rank*c.stride():][:c.width]
}

// piece returns up to width bytes of data from an offset, which may be past its end.
func piece(data []byte, offset, width int) []byte {
	return data[min(offset, len(data)):min(offset+width, len(data))]
}

func roundsFor(length, width int) int {
	if length <= width {
		return 1
	}
	return (length + width - 1) / width
}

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

// shortPart returns the width of columns that fit in the small area of a round.
func (x *Exchange) shortPart() int {
	if width := board.Small / x.ranks; width >= board.Line {
		return width &^ (board.Line - 1)
	}
	return board.Small / x.ranks &^ 7
}
