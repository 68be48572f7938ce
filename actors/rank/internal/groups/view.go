package groups

import (
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"slices"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/messages"
)

// localTag is the tag of Local, which no Subset can have.
const localTag = -1

// View is a numbering of some of a group's members, with its own tags and its own
// order of collectives. Data may arrive for a subset before this rank has asked for
// it; Members is nil until then.
type View struct {
	Group *Group
	// Key is 0 for the whole group.
	Key uint64
	// Members and Layout go by the view's ranks, of which this one has Rank.
	Members []messages.Member
	Layout  *schedule.Layout
	Rank    int
	// InGroup has a subset's members as ranks of the whole group.
	InGroup []uint32

	id    messages.GroupID
	local *View
}

// View returns the group's view with that key, which may have no members yet.
func (g *Group) View(key uint64) *View {
	if key == 0 {
		return g.Whole
	}
	v := g.subsets[key]
	if v == nil {
		if g.subsets == nil {
			g.subsets = map[uint64]*View{}
		}
		v = &View{Group: g, Key: key}
		g.subsets[key] = v
	}
	return v
}

// Views yields the whole group, and then its subsets.
func (g *Group) Views() iter.Seq[*View] {
	return func(yield func(*View) bool) {
		if !yield(g.Whole) {
			return
		}
		for _, v := range ordered.All(g.subsets) {
			if !yield(v) {
				return
			}
		}
	}
}

func (v *View) populate(members []messages.Member, me int, layout *schedule.Layout) {
	s := v.Group.set
	if layout == nil {
		layout = schedule.NewLayout(len(members), func(rank int) int { return s.Peers.Host(members[rank].Rank) })
	}
	v.id, v.Members, v.Rank, v.Layout = messages.GroupID(lastID.Add(1)), members, me, layout
	s.views[v.id] = v
}

// Seat returns the seat of one of the view's ranks.
func (v *View) Seat(rank int) int { return v.Members[rank].Rank }

// Has reports whether the holder of a seat is a member.
func (v *View) Has(seat int) bool { return v.RankOf(seat) >= 0 }

// RankOf returns the rank of the member in a seat, or -1.
func (v *View) RankOf(seat int) int {
	return slices.IndexFunc(v.Members, func(m messages.Member) bool { return m.Rank == seat })
}

// Seats replaces each of the view's ranks with its seat.
func (v *View) Seats(ranks []int) []int {
	for i, rank := range ranks {
		ranks[i] = v.Seat(rank)
	}
	return ranks
}

// Describe returns the view as callers know it.
func (v *View) Describe() *messages.Group {
	return &messages.Group{ID: v.id, Epoch: v.Group.set.Peers.Table.Epoch, Rank: v.Rank, Members: v.Members}
}

// Label is the same on all members, and 0 for the world.
func (v *View) Label() tally.Group {
	switch {
	case v.Key != 0:
		return tally.Subset + tally.Group(uint32(v.Key^v.Group.Key))
	case !v.Group.IsWorld():
		return tally.Split + tally.Group(uint32(v.Group.Key))
	}
	return 0
}

// Name is the Label in words, and empty for the world.
func (v *View) Name() string { return v.Label().String() }

// CheckRank returns an error unless the view has that rank.
func (v *View) CheckRank(rank int) *messages.Error {
	if rank < 0 || rank >= len(v.Members) {
		return fault.OutOfRange(rank, len(v.Members))
	}
	return nil
}

// deriveKey returns a name for something made from the view, on which all who make
// it agree without a message.
func (v *View) deriveKey(kind byte, numbers ...int) uint64 {
	text := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{kind}, v.Group.Key), v.Key)
	for _, n := range numbers {
		text = binary.AppendVarint(text, int64(n))
	}
	sum := sha256.Sum256(text)
	return binary.BigEndian.Uint64(sum[:]) | 2 // never 0 or WorldKey
}

// Subset returns the view of some of this one's ranks.
func (v *View) Subset(ranks []int, tag int) (*View, *messages.Error) {
	if tag < 0 {
		return nil, fault.Invalid("tag %d is negative", tag)
	}
	sorted := slices.Sorted(slices.Values(ranks))
	for i, rank := range sorted {
		if err := v.CheckRank(rank); err != nil {
			return nil, err
		}
		if i > 0 && rank == sorted[i-1] {
			return nil, fault.Invalid("rank %d is repeated", rank)
		}
	}
	if !slices.Contains(ranks, v.Rank) {
		return nil, fault.Invalid("the ranks do not include the caller, rank %d", v.Rank)
	}
	return v.subset(ranks, tag), nil
}

// Local returns the subset on this rank's host.
func (v *View) Local() *View {
	if v.local == nil {
		v.local = v.subset(v.Layout.SameHost(v.Rank), localTag)
	}
	return v.local
}

func (v *View) subset(ranks []int, tag int) *View {
	subset := v.Group.View(v.deriveKey('v', append([]int{tag}, ranks...)...))
	if subset.Members == nil {
		inGroup := make([]uint32, len(ranks))
		for i, rank := range ranks {
			if inGroup[i] = uint32(rank); v.InGroup != nil {
				inGroup[i] = v.InGroup[rank]
			}
		}
		subset.Learn(inGroup)
	}
	return subset
}

// Learn gives a subset its members, as ranks of the whole group. It does nothing if
// the subset has some, or unless they are the group's and include this rank.
func (v *View) Learn(inGroup []uint32) {
	if v.Members != nil {
		return
	}
	whole := v.Group.Whole
	me := slices.Index(inGroup, uint32(whole.Rank))
	if me < 0 || int(slices.Max(inGroup)) >= len(whole.Members) {
		return
	}
	members := make([]messages.Member, len(inGroup))
	for i, rank := range inGroup {
		members[i] = whole.Members[rank]
	}
	v.InGroup = inGroup
	v.populate(members, me, nil)
}
