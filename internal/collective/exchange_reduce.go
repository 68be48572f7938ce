package collective

import (
	"github.com/muster/muster/internal/board"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/messages"
)

// reducing is what all reductions share. They fold in the order of their schedule on the
// links, so that their bits do not depend on whether, or since when, the group has a board.
type reducing struct{ *Exchange }

type (
	// reducingAll has every rank fold all columns of a short all-reduce.
	reducingAll struct{ reducing }
	// reducingAtRoot leaves that to the root of a reduce.
	reducingAtRoot struct{ reducing }
	// reducingShares deals a piece of each rank's values out in each round, a share to each
	// of some folders. A folder has a column with that share of every rank, and folds it
	// into the result in the next round.
	reducingShares struct{ reducing }
)

func isShort(length, ranks int) bool { return length <= max(board.Small/ranks, board.Line) }

// reduction is what an exchange keeps from one reduction to the next.
type reduction struct {
	orders  schedule.AllReduceOrders
	toRoot  schedule.Order // that of the last Reduce
	scratch [][]byte       // for each level of an order
}

func openReduce(x *Exchange) rounds {
	x.width = len(x.data)
	return reducingAtRoot{reducing{x}}
}

func openAllReduce(x *Exchange) rounds {
	if x.width = len(x.data); isShort(len(x.data), x.ranks) {
		return reducingAll{reducing{x}}
	}
	// Shares are whole cache lines. In a long reduction they are whole pages, which are
	// much quicker to copy, and ranks take turns to fold if there are too few for all.
	const page = 4 << 10
	unit, widest := board.Line, x.widest(x.ranks+1)
	if len(x.data) > widest {
		unit = page
	}
	x.share = roundsFor(min(len(x.data), widest), x.ranks*unit) * unit
	x.width = min(roundsFor(len(x.data), x.share), widest/x.share) * x.share
	x.count = roundsFor(len(x.data), x.width) + 1
	return reducingShares{reducing{x}}
}

func (x reducingAll) write() bool    { return x.writeColumn(x.data, 0) }
func (x reducingAtRoot) write() bool { return x.writeColumn(x.data, 0) }

func (x reducingAll) read() bool {
	if !x.board.HasAll() {
		return false
	}
	order, _, _ := x.reduction.orders.At(0, 0, 0)
	in := x.wholeColumns()
	x.fold(x.data, order, &in, 0)
	return true
}

func (x reducingAtRoot) read() bool {
	if x.root != x.planner.Rank {
		return x.board.Agrees()
	}
	if !x.board.HasAll() {
		return false
	}
	if r := &x.reduction; r.toRoot == nil || int(r.toRoot[0].Rank) != x.root {
		r.toRoot = schedule.ReduceOrder(x.planner.Layout, x.root)
	}
	in := x.wholeColumns()
	x.fold(x.data, x.reduction.toRoot, &in, 0)
	return true
}

// dealt returns the columns of a round, and its result.
func (x reducingShares) dealt(round uint64) (columns, result []byte) {
	area := x.board.Area(round, (x.ranks+1)*x.width)
	return area[x.width:], area[:x.width]
}

// ownColumn returns the column that this rank folds of a piece. It may be beyond the last.
func (x reducingShares) ownColumn(piece int) int {
	return (x.planner.Rank + piece*(x.ranks-x.width/x.share)) % x.ranks
}

func (x reducingShares) write() bool {
	if !x.board.Room((x.ranks + 1) * x.width) {
		return false
	}
	folders, height := x.width/x.share, x.ranks*x.share
	columns, result := x.dealt(x.board.Round() + 1)
	if own := x.ownColumn(x.round - 1); x.round > 0 && own < folders {
		before, _ := x.dealt(x.board.Round())
		x.foldShare(result[own*x.share:], before[own*height:], (x.round-1)*x.width+own*x.share)
	}
	own := x.ownColumn(x.round)
	for column := range folders {
		if column != own {
			copy(columns[column*height+x.planner.Rank*x.share:], piece(x.data, x.round*x.width+column*x.share, x.share))
		}
	}
	x.board.Post(x.label, 0)
	return true
}

// foldShare folds a column, which has every other rank's share from an offset of the values.
func (x reducingShares) foldShare(result, column []byte, offset int) {
	mine, size := piece(x.data, offset, x.share), x.signature.elementType().size
	for lo := 0; lo < len(mine); {
		order, turn, end := x.reduction.orders.At(offset+lo, len(x.data)/size, size)
		end = min(end-offset, len(mine))
		x.fold(result[lo:end], order, &operands{all: column[lo:], stride: x.share, turn: turn, mine: mine[lo:]}, 0)
		lo = end
	}
}

func (x reducingShares) read() bool {
	if !x.board.HasAll() {
		return false
	}
	if x.round > 0 {
		_, result := x.dealt(x.board.Round())
		copy(piece(x.data, (x.round-1)*x.width, x.width), result)
	}
	return true
}

// operands says where the values of a fold are.
type operands struct {
	all    []byte // nil if they are in the slots
	stride int
	turn   int    // see AllReduceOrders.At
	mine   []byte // if not nil, it stands for this rank's
}

// wholeColumns returns the operands of a short reduction.
func (x reducing) wholeColumns() operands {
	if x.width <= board.Inline {
		return operands{}
	}
	c := columns{x.ranks, x.width}
	return operands{all: x.board.Area(x.board.Round(), c.size()), stride: c.stride()}
}

func (x reducing) operand(in *operands, rank int) []byte {
	if rank += in.turn; rank >= x.ranks {
		rank -= x.ranks
	}
	switch {
	case in.all == nil:
		return x.board.InSlot(x.board.Round(), rank)
	case rank == x.planner.Rank && in.mine != nil:
		return in.mine
	}
	return in.all[rank*in.stride:]
}

// fold fills dst from an order's first term, which has inner ones, and returns the terms after those.
func (x reducing) fold(dst []byte, order schedule.Order, in *operands, level int) schedule.Order {
	first, rest := order[0], order[1:]
	combine, sofar := x.signature.elementType().fold, x.operand(in, int(first.Rank))
	for range first.Inner {
		var next []byte
		if rest[0].Inner == 0 {
			next, rest = x.operand(in, int(rest[0].Rank)), rest[1:]
		} else {
			next = x.reduction.scratchFor(level, len(dst))
			rest = x.fold(next, rest, in, level+1)
		}
		combine(messages.ReduceOp(x.signature.reduce), dst, sofar, next)
		sofar = dst
	}
	return rest
}

func (r *reduction) scratchFor(level, length int) []byte {
	for len(r.scratch) <= level {
		r.scratch = append(r.scratch, nil)
	}
	if len(r.scratch[level]) < length {
		r.scratch[level] = make([]byte, (length+board.Line-1)&^(board.Line-1))
	}
	return r.scratch[level][:length]
}
