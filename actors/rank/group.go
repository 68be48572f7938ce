package rank

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/muster/muster/actors/rank/internal/match"
	"github.com/muster/muster/actors/rank/internal/proxies"
	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

const (
	// worldKey names the world group in frames. Other keys are hashes.
	worldKey = 1
	// localTag is the tag of Local, which no Subset can have.
	localTag = -1
)

// IDs are unique in the process, so that a restarted actor never takes an old one
// for its own.
var lastID atomic.Uint64

func newID() uint64 { return lastID.Add(1) }

// group is the world group or a split: a set of ranks that share a fate.
type group struct {
	key   uint64
	epoch uint64
	whole *view
	views map[uint64]*view // whole at 0, and the subsets
	proxy *proxies.Ref

	contacts map[int]*contact // by world rank
	closed   ranges.Set       // the world ranks that have closed just this group
	mendAt   time.Time

	poison  *wire.Cause
	err     *messages.Error
	closing *closing
}

func (g *group) healthy() bool { return g.poison == nil && g.closing == nil }

// view is a numbering of some of a group's ranks, with its own tags and order of
// collectives. Data may arrive for one before this rank has asked for it; members
// is nil until then.
type view struct {
	group *group
	key   uint64
	id    messages.GroupID
	// members is indexed by the view's ranks. A subset's are inGroup in the group.
	members []messages.Member
	inGroup []uint32
	planner collective.Planner // has this rank's number and the layout
	local   *view

	unmatched match.Messages[*parcel]
	receives  match.Receives[*receive]
	order     order
}

func (v *view) me() int            { return v.planner.Rank }
func (v *view) world(rank int) int { return v.members[rank].Rank }

func (v *view) describe() *messages.Group {
	return &messages.Group{ID: v.id, Epoch: v.group.epoch, Rank: v.me(), Members: v.members}
}

// name is the same on all members, and empty for the world.
func (v *view) name() string {
	switch {
	case v.key != 0:
		return fmt.Sprintf("subset %08x", uint32(v.key^v.group.key))
	case v.group.key != worldKey:
		return fmt.Sprintf("split %08x", uint32(v.group.key))
	}
	return ""
}

func (v *view) checkRank(rank int) *messages.Error {
	if rank < 0 || rank >= len(v.members) {
		return fault.OutOfRange(rank, len(v.members))
	}
	return nil
}

func (g *group) view(key uint64) *view {
	v := g.views[key]
	if v == nil {
		v = &view{group: g, key: key}
		g.views[key] = v
	}
	return v
}

// newGroup makes a group. Its layout is worked out if nil.
func (e *epoch) newGroup(key uint64, members []messages.Member, me int, layout *schedule.Layout) *group {
	g := &group{key: key, epoch: e.table.Epoch, views: map[uint64]*view{}, contacts: map[int]*contact{}, proxy: e.rank.proxies.Main()}
	if key != worldKey && !e.rank.cfg.SplitShare {
		g.proxy = e.rank.proxies.Spawn()
	}
	g.whole = g.view(0)
	e.populate(g.whole, members, me, layout)
	e.groups[key] = g
	return g
}

func (e *epoch) populate(v *view, members []messages.Member, me int, layout *schedule.Layout) {
	if layout == nil {
		layout = schedule.NewLayout(len(members), func(rank int) int { return e.table.Host(members[rank].Rank) })
	}
	v.id, v.members = messages.GroupID(newID()), members
	v.planner = collective.Planner{Layout: layout, Rank: me, Limit: e.rank.cfg.MaxMessage, Level: wire.OwnLevel}
	e.views[v.id] = v
}

// deriveKey returns a name for something made from a view, on which all who make
// it agree without a word.
func deriveKey(v *view, kind byte, numbers ...int) uint64 {
	text := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte{kind}, v.group.key), v.key)
	for _, n := range numbers {
		text = binary.AppendVarint(text, int64(n))
	}
	sum := sha256.Sum256(text)
	return binary.BigEndian.Uint64(sum[:]) | 2 // never 0 or worldKey
}

func (e *epoch) subset(q *request, ranks []int, tag int) {
	if err := checkSubset(q.view, ranks, tag); err != nil {
		e.rank.fail(q, err)
		return
	}
	e.rank.answer(q, messages.Reply{Group: e.subview(q.view, ranks, tag).describe()})
}

func checkSubset(v *view, ranks []int, tag int) *messages.Error {
	if tag < 0 {
		return fault.Invalid("tag %d is negative", tag)
	}
	sorted := slices.Sorted(slices.Values(ranks))
	for i, rank := range sorted {
		if err := v.checkRank(rank); err != nil {
			return err
		}
		if i > 0 && rank == sorted[i-1] {
			return fault.Invalid("rank %d is repeated", rank)
		}
	}
	if !slices.Contains(ranks, v.me()) {
		return fault.Invalid("the ranks do not include the caller, rank %d", v.me())
	}
	return nil
}

func (e *epoch) local(q *request) {
	v := q.view
	if v.local == nil {
		v.local = e.subview(v, v.planner.Layout.SameHost(v.me()), localTag)
	}
	e.rank.answer(q, messages.Reply{Group: v.local.describe()})
}

func (e *epoch) subview(parent *view, ranks []int, tag int) *view {
	v := parent.group.view(deriveKey(parent, 'v', append([]int{tag}, ranks...)...))
	if v.members == nil {
		inGroup := make([]uint32, len(ranks))
		for i, rank := range ranks {
			if inGroup[i] = uint32(rank); parent.inGroup != nil {
				inGroup[i] = parent.inGroup[rank]
			}
		}
		e.populateSubset(v, inGroup)
	}
	return v
}

// populateSubset does nothing unless the ranks are the group's, and include this one.
func (e *epoch) populateSubset(v *view, inGroup []uint32) {
	whole := v.group.whole
	me := slices.Index(inGroup, uint32(whole.me()))
	if me < 0 || int(slices.Max(inGroup)) >= len(whole.members) {
		return
	}
	members := make([]messages.Member, len(inGroup))
	for i, rank := range inGroup {
		members[i] = whole.members[rank]
	}
	v.inGroup = inGroup
	e.populate(v, members, me, nil)
}

// completeSplit makes the group of the ranks that gave this rank's color.
func (e *epoch) completeSplit(key uint64, parent *view, ranks []int) *view {
	members := make([]messages.Member, len(ranks))
	for i, rank := range ranks {
		members[i] = parent.members[rank]
	}
	g := e.newGroup(key, members, slices.Index(ranks, parent.me()), nil)
	e.mendSoon(g)
	return g.whole
}

// endSplit handles the frames that waited for a split, whether or not it has
// made its group.
func (e *epoch) endSplit(key uint64, parent *group) {
	if e.groups[key] == nil && parent.poison != nil && len(e.tombs) < maxTombs {
		e.tombs[key] = parent.poison // others may have made it, and this rank has not closed it
	}
	held := e.unborn[key]
	delete(e.unborn, key)
	for _, f := range held {
		e.route(e.peer(int(f.Header.GetRank())), f)
	}
}
