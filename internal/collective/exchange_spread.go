package collective

import (
	"slices"

	"github.com/muster/muster/internal/board"
)

// Small pieces stay in the processors' caches, and large ones save a crowd its switching.
const pieceForEachRank = 16 << 10

// spreading is a broadcast. The root writes the next pieces while the others read.
type spreading struct{ *Exchange }

func openSpread(x *Exchange) rounds {
	if x.signature.op == Broadcast {
		if x.root != x.planner.Rank {
			x.data = nil
		}
		x.result.Data = slices.Clip(x.data)
	}
	spreading{x}.divide()
	return spreading{x}
}

func (x spreading) divide() {
	x.width = min(len(x.data), max(x.ranks, 8)*pieceForEachRank, board.MaxNotice)
	x.count = roundsFor(len(x.data), x.width)
}

func (x spreading) area(round uint64) []byte {
	if x.width <= board.Inline {
		return x.board.InSlot(round, x.root)
	}
	return x.board.Notice(round, x.width)
}

func (x spreading) write() bool {
	if x.root != x.planner.Rank {
		return x.post()
	}
	if inline := x.width <= board.Inline; inline && !x.board.Room(0) || !inline && !x.board.Claim(x.label, x.width) {
		return false
	}
	copy(x.area(x.board.Round()+1), piece(x.data, x.round*x.width, x.width))
	x.board.Post(x.label, len(x.data))
	return true
}

func (x spreading) read() bool {
	if x.root == x.planner.Rank {
		return x.board.Agrees()
	}
	if !x.board.Has(x.root) || !x.board.Agrees() {
		return false
	}
	if x.round == 0 && x.signature.op == Broadcast {
		length, ok := x.lengthOf(x.root, 0)
		if !ok {
			return false
		}
		x.data = make([]byte, length)
		x.result.Data = x.data
		x.divide()
	}
	copy(piece(x.data, x.round*x.width, x.width), x.area(x.board.Round()))
	return true
}
