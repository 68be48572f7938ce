// Package board is the shared memory in which the ranks of one machine run a group's
// collectives.
//
// All ranks go through the same numbered rounds. In each, a rank fills its part of the
// round's area, posts its slot, and then reads from those whose slots it has seen. A
// post also says that its rank has finished with all earlier rounds, and nothing is
// written again until every rank has said so. A writer never gives up on a reader,
// however long that is frozen.
//
// Ranks that have called different collectives may overwrite each other's parts. A reader
// that has seen all slots knows of that. One that waits for a single rank does not, so it
// reads a notice instead: an area apart, which only one rank can claim in a round.
//
// There is no lock, so a rank may die at any point. Everything that orders two ranks is
// an atomic operation, which makes the code right on any processor's memory model.
package board

import (
	"sync/atomic"
	"unsafe"
)

const (
	// MaxRanks bounds a board, in which every rank reads every other's slot.
	MaxRanks = 256
	// Inline is how many bytes fit into a slot.
	Inline = 24
	// Small is the largest area of the rounds of which a rank may run many ahead.
	Small = 8 << 10
	// MaxNotice is the longest notice.
	MaxNotice = 1 << 20
	// Line is the unit in which processors pass memory to each other.
	Line = 64

	// depth is how many rounds have slots, and small areas and notices. Fewer have large
	// ones: ranks that use an area wait for each other anyway.
	depth        = 64
	largeAreas   = 2
	largeNotices = 4
)

// Label is what all ranks' slots must agree on in a round.
type Label struct {
	Number    uint64 // of the collective
	Signature [2]uint64
}

type slot struct {
	round  atomic.Uint64 // written last
	label  Label
	length uint64
	inline [Inline]byte
}

// sleepers has a bit for each rank that wants its bell rung.
type sleepers [MaxRanks / 64]atomic.Uint64

// desk is what lasts of one rank from round to round.
type desk struct {
	sleepers sleepers // until this rank's next post
	// entered is the number of a collective that the rank has entered, but may not have posted.
	entered atomic.Uint64
	// stoppedBy is 0, or 1 more than the rank whose closing has ended this one's posting.
	stoppedBy atomic.Uint64
	_         [16]byte
}

type header struct {
	opening  atomic.Uint64 // see Takes
	attached atomic.Uint32
	stopped  atomic.Bool // some desk says so
	_        [48]byte
	// These sleep until all have posted an even round, or an odd one.
	untilAll [2]sleepers
}

// memory is the parts of the mapping, in their order.
type memory struct {
	*header
	desks          []desk
	slots          []slot          // by round, and then by rank
	claims         []atomic.Uint64 // a round, and in the low byte the rank that has its notice
	areas, notices spaces
}

// spaces is memory that the rounds take in turn.
type spaces struct {
	small, large []byte
	// Large has count places, each of that size.
	count, size int
}

func (s *spaces) of(round uint64, size int) []byte {
	if size <= Small {
		return s.small[round%depth*Small:][:size]
	}
	return s.large[int(round%uint64(s.count))*s.size:][:size]
}

// largestArea gives each rank enough to be worth a round, which on a crowded machine
// costs a switch of processes.
func largestArea(ranks int) int { return (min(ranks, 128) + 1) * (128 << 10) }

func sizeFor(ranks int) int {
	return Line*(2+ranks+depth*ranks) + depth*(8+2*Small) + largeAreas*largestArea(ranks) + largeNotices*MaxNotice
}

func divide(rest []byte, ranks int) (m memory) {
	m.header = &take[header](&rest, 1)[0]
	m.desks, m.slots, m.claims = take[desk](&rest, ranks), take[slot](&rest, depth*ranks), take[atomic.Uint64](&rest, depth)
	m.areas = spaces{take[byte](&rest, depth*Small), take[byte](&rest, largeAreas*largestArea(ranks)), largeAreas, largestArea(ranks)}
	m.notices = spaces{take[byte](&rest, depth*Small), rest, largeNotices, MaxNotice}
	return m
}

func take[T header | desk | slot | atomic.Uint64 | byte](rest *[]byte, n int) []T {
	first := unsafe.SliceData(*rest)
	*rest = (*rest)[n*int(unsafe.Sizeof(*new(T))):]
	return unsafe.Slice((*T)(unsafe.Pointer(first)), n)
}

func (m *memory) slotsOf(round uint64) []slot {
	return m.slots[int(round%depth)*len(m.desks):][:len(m.desks)]
}
