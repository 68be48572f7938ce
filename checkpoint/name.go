package checkpoint

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"slices"
)

// name tells one Save from every other. The program's step cannot, since it may repeat,
// nor can the epoch, which starts again with a new root.
type name struct {
	Seq uint64 // above any that the group or its Dir knew of, from 1
	ID  uint64 // random
}

// newID draws on crypto/rand, which a test can seed.
func newID() uint64 {
	var id [8]byte
	rand.Read(id[:])
	return binary.LittleEndian.Uint64(id[:])
}

func (n name) compare(other name) int {
	return cmp.Or(cmp.Compare(n.Seq, other.Seq), cmp.Compare(n.ID, other.ID))
}

// label is what all parts of a checkpoint have in common.
type label struct {
	Name  name
	Step  uint64
	Parts int
}

// plausible checks a label that has come from another rank.
func (l label) plausible() bool { return l.Parts >= 0 && l.Parts <= maxParts }

// gap is a range of sequence numbers that a Restore has passed over, with both its ends.
// A rank that was away, or a write that was late, must not bring them back.
type gap struct{ First, Last uint64 }

// gaps are ascending, and apart from each other.
type gaps []gap

// maxGaps bounds what a Store remembers. Beyond it the oldest two become one.
const maxGaps = 64

func (gs gaps) has(seq uint64) bool {
	return slices.ContainsFunc(gs, func(g gap) bool { return g.First <= seq && seq <= g.Last })
}

// with returns the union, and leaves gs as it is.
func (gs gaps) with(more ...gap) gaps {
	all := slices.Concat(gs, more)
	slices.SortFunc(all, func(a, b gap) int { return cmp.Compare(a.First, b.First) })
	var union gaps
	for _, g := range all {
		switch last := len(union) - 1; {
		case g.First > g.Last:
		case last >= 0 && g.First-1 <= union[last].Last:
			union[last].Last = max(union[last].Last, g.Last)
		default:
			union = append(union, g)
		}
	}
	if excess := len(union) - maxGaps; excess > 0 {
		union[excess].First = union[0].First
		union = union[excess:]
	}
	return union
}
