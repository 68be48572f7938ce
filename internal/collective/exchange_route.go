package collective

import (
	"encoding/binary"

	"github.com/muster/muster/internal/board"
	"github.com/muster/muster/internal/schedule"
)

// trays is one round of a board that takes the place of a route: it carries the small
// parts, and the lengths of the large ones, which then go by the links. A sender posts a
// tray, of a size that only it knows beforehand.
type trays struct{ *Exchange }

// In an all-to-all every rank posts a tray, and reads all. In a gather only the root
// reads, and in a scatter only the root posts one.
type (
	traysToRoot struct{ trays }
	rootsTray   struct{ trays }
)

func openTraysToRoot(x *Exchange) rounds { return traysToRoot{trays{x}} }
func openTraysToAll(x *Exchange) rounds  { return trays{x} }
func openRootsTray(x *Exchange) rounds   { return rootsTray{trays{x}} }

// A tray begins with an entry for each receiver: its part's length, and where in the tray
// that is if it is small.
const entrySize = 16

// SmallPart returns the longest part that a tray carries.
func (x *Exchange) SmallPart() int {
	return min(schedule.SmallPart(x.planner.Layout), x.widest(x.ranks)/x.ranks-entrySize)
}

func (x trays) entries() int {
	if x.signature.op == Gather {
		return 1
	}
	return x.ranks
}

func (x trays) traySize() int {
	size := entrySize * x.entries()
	for _, g := range x.routing().gifts {
		size += len(g.small)
	}
	return size
}

func (x trays) routing() *routing { return x.plan.mover.(*routing) }

func (x trays) postTray(tray []byte) {
	offset := entrySize * x.entries()
	clear(tray[:offset])
	for _, g := range x.routing().gifts {
		entry := tray[g.to%x.entries()*entrySize:]
		binary.NativeEndian.PutUint64(entry, uint64(g.length))
		binary.NativeEndian.PutUint64(entry[8:], uint64(offset))
		offset += copy(tray[offset:], g.small)
	}
	x.board.Post(x.label, offset)
}

// traysOf returns the columns that hold trays of a size.
func (x trays) traysOf(size int) columns {
	if size <= x.shortPart() {
		return columns{x.ranks, x.shortPart()}
	}
	return columns{x.ranks, x.widest(x.ranks)}
}

func (x trays) write() bool {
	c := x.traysOf(x.traySize())
	if !x.board.Room(c.size()) {
		return false
	}
	x.postTray(x.column(x.board.Round()+1, c, x.planner.Rank))
	return true
}

func (x traysToRoot) read() bool {
	if int(x.signature.root) != x.planner.Rank {
		return x.board.Agrees()
	}
	return x.trays.read()
}

func (x trays) read() bool {
	if !x.board.HasAll() {
		return false
	}
	for rank := range x.ranks {
		if !x.takePart(rank, x.column(x.board.Round(), x.traysOf(int(x.board.Length(rank))), rank)) {
			return false
		}
	}
	return true
}

func (x rootsTray) write() bool {
	if int(x.signature.root) != x.planner.Rank {
		return x.post()
	}
	size := x.traySize()
	if !x.board.Claim(x.label, size) {
		return false
	}
	x.postTray(x.board.Notice(x.board.Round()+1, size))
	return true
}

func (x rootsTray) read() bool {
	root := int(x.signature.root)
	if root == x.planner.Rank {
		return x.board.Agrees()
	}
	return x.board.Has(root) && x.board.Agrees() &&
		x.takePart(root, x.board.Notice(x.board.Round(), int(min(x.board.Length(root), board.MaxNotice))))
}

// takePart takes what a sender's tray has for this rank, or sets the error.
func (x trays) takePart(from int, tray []byte) bool {
	me, r := x.planner.Rank, x.routing()
	entry := piece(tray, me%x.entries()*entrySize, entrySize)
	if x.from, x.err = from, ErrMalformed; len(entry) < entrySize {
		return false
	}
	length, offset := int(binary.NativeEndian.Uint64(entry)), int(binary.NativeEndian.Uint64(entry[8:]))
	switch {
	case length == 0:
		x.err = nil
	case length > r.small:
		x.err = r.receive(x.plan, label{from, me, length}, nil)
	case length > 0 && offset >= 0 && offset <= len(tray)-length:
		small := make([]byte, length)
		copy(small, tray[offset:])
		x.err = r.receive(x.plan, label{from, me, length}, small)
	}
	return x.err == nil
}
