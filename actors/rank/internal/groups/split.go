package groups

import (
	"slices"

	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Split is a group in the making. Other ranks may have it first, so frames for it
// wait until End. The zero value makes no group.
type Split struct {
	parent *View
	key    uint64
}

// BeginSplit is for a rank that enters the view's collective of that number.
func (v *View) BeginSplit(number uint64, color int) Split {
	if color == messages.NoColor {
		return Split{}
	}
	s, key := v.Group.set, v.deriveKey('s', int(number), color)
	if s.expected == nil {
		s.expected = map[uint64][]News{}
	}
	s.expected[key] = nil
	return Split{v, key}
}

// Open makes the group, of the parent's ranks in the order given.
func (sp Split) Open(ranks []int) *View {
	members := make([]messages.Member, len(ranks))
	for i, rank := range ranks {
		members[i] = sp.parent.Members[rank]
	}
	g := sp.parent.Group.set.add(sp.key, members, slices.Index(ranks, sp.parent.Rank), nil)
	g.WatchSoon()
	return g.Whole
}

// End releases the frames that waited, whether or not the group was opened.
func (sp Split) End() {
	if sp.parent == nil {
		return
	}
	parent := sp.parent.Group
	s := parent.set
	if s.open[sp.key] == nil && parent.poison != nil {
		s.former.put(sp.key, parent.poison) // others may have the group, and this rank has not closed it
	}
	for _, news := range s.expected[sp.key] {
		s.news.Push(news)
	}
	delete(s.expected, sp.key)
}

// Defer keeps a frame whose group is still in the making, and reports whether it is.
func (s *Set) Defer(from *peers.Peer, f *mesh.Frame) bool {
	key := f.Header.GetGroup()
	frames, expected := s.expected[key]
	if !expected {
		return false
	}
	s.expected[key] = append(frames, News{What: Unblocked, Peer: from, Frame: f})
	if f.Header.GetFlush() != nil {
		s.Peers.Tell(from, key, flushedFrame(&wire.Flushed{Later: true}))
	}
	return true
}
