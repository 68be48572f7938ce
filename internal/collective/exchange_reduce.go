package collective

import (
	"github.com/muster/muster/internal/board"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/messages"
)

// Reductions fold in the order of their schedule on the links, so that their bits do not
// depend on whether, or since when, the group has a board.
var (
	// reducing has every rank fold all columns of a short all-reduce. A longer one is
	// foldingShares.
	reducing = rounds{begin: (*Exchange).beginReduce, write: (*Exchange).writeValues, read: (*Exchange).readAllValues}
	// foldingShares has each rank post a piece of its values in each round, and its share
	// of the result for the piece before. That result has a column of its own, the last.
	foldingShares  = rounds{write: (*Exchange).writeShare, read: (*Exchange).readShares}
	reducingToRoot = rounds{
		accepts: isShort,
		begin:   func(x *Exchange) { x.width = len(x.data) }, write: (*Exchange).writeValues, read: (*Exchange).readValuesAtRoot,
	}
)

func isShort(length, ranks int) bool { return length <= max(board.Small/ranks, board.Line) }

// reduction is what an exchange keeps from one reduction to the next.
type reduction struct {
	orders  schedule.AllReduceOrders
	toRoot  *schedule.Order // that of the last Reduce
	scratch [][]byte        // for each level of an order
}

func (x *Exchange) beginReduce() {
	if x.width = len(x.data); !isShort(len(x.data), x.ranks) {
		x.width = min(len(x.data), x.widest(x.ranks+1))
		x.rounds, x.count = &foldingShares, roundsFor(len(x.data), x.width)+1
	}
}

func (x *Exchange) writeValues() bool { return x.writeColumn(x.data, 0) }

func (x *Exchange) readAllValues() bool {
	if !x.board.HasAll() {
		return false
	}
	order, _, _ := x.reducing.orders.At(0, 0, 0)
	x.fold(x.data, order, &operands{round: x.board.Round(), columns: columns{x.ranks, x.width}}, 0)
	return true
}

func (x *Exchange) readValuesAtRoot() bool {
	if x.root != x.planner.Rank {
		return x.board.Agrees()
	}
	if !x.board.HasAll() {
		return false
	}
	if r := &x.reducing; r.toRoot == nil || r.toRoot.Rank != x.root {
		r.toRoot = new(schedule.ReduceOrder(x.planner.Layout, x.root))
	}
	x.fold(x.data, x.reducing.toRoot, &operands{round: x.board.Round(), columns: columns{x.ranks, x.width}}, 0)
	return true
}

// share returns the bytes of a piece that this rank folds, in whole cache lines.
func (x *Exchange) share(piece []byte) (lo, hi int) {
	lines := (len(piece) + board.Line - 1) / board.Line
	bound := func(rank int) int { return min(lines*rank/x.ranks*board.Line, len(piece)) }
	return bound(x.planner.Rank), bound(x.planner.Rank + 1)
}

func (x *Exchange) writeShare() bool {
	c, last := columns{x.ranks + 1, x.width}, x.board.Round()
	if !x.board.Room(c.size()) {
		return false
	}
	if x.round > 0 {
		x.foldShare(x.column(last+1, c, x.ranks), (x.round-1)*x.width, c)
	}
	mine, column := piece(x.data, x.round*x.width, x.width), x.column(last+1, c, x.planner.Rank)
	lo, hi := x.share(mine) // which no other rank reads
	copy(column, mine[:lo])
	copy(column[hi:], mine[hi:])
	x.board.Post(x.label, 0)
	return true
}

// foldShare folds this rank's share of the piece at an offset, from the last round.
func (x *Exchange) foldShare(result []byte, offset int, c columns) {
	mine, size := piece(x.data, offset, x.width), x.signature.elementType().size
	for lo, hi := x.share(mine); lo < hi; {
		order, turn, end := x.reducing.orders.At(offset+lo, len(x.data)/size, size)
		end = min(end-offset, hi)
		x.fold(result[lo:end], order, &operands{x.board.Round(), c, lo, turn, mine}, 0)
		lo = end
	}
}

func (x *Exchange) readShares() bool {
	if !x.board.HasAll() {
		return false
	}
	if x.round > 0 {
		copy(piece(x.data, (x.round-1)*x.width, x.width), x.column(x.board.Round(), columns{x.ranks + 1, x.width}, x.ranks))
	}
	return true
}

// operands says where the values of a fold are.
type operands struct {
	round   uint64
	columns columns
	offset  int    // into each column
	turn    int    // see AllReduceOrders.At
	mine    []byte // if not nil, it stands for this rank's column
}

func (x *Exchange) operand(in *operands, rank int) []byte {
	if rank += in.turn; rank >= x.ranks {
		rank -= x.ranks
	}
	if rank == x.planner.Rank && in.mine != nil {
		return in.mine[in.offset:]
	}
	return x.column(in.round, in.columns, rank)[in.offset:]
}

// fold fills dst, for an order of at least two ranks.
func (x *Exchange) fold(dst []byte, order *schedule.Order, in *operands, level int) {
	combine, sofar := x.signature.elementType().fold, x.operand(in, order.Rank)
	for i := range order.Then {
		var next []byte
		if then := &order.Then[i]; len(then.Then) == 0 {
			next = x.operand(in, then.Rank)
		} else {
			next = x.reducing.scratchFor(level, len(dst))
			x.fold(next, then, in, level+1)
		}
		combine(messages.ReduceOp(x.signature.reduce), dst, sofar, next)
		sofar = dst
	}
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
