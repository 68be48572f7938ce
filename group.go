package muster

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

// Group is one rank's handle on the world group, a split or a subset. It is
// safe for concurrent use. When a call returns, its buffers are the caller's
// again.
type Group struct {
	member *member
	info   messages.Group
	fate   *fate
	world  bool
	subset bool
	closed atomic.Bool
	borrower
}

// fate is how a group ends. Its subsets share it.
type fate struct {
	done chan struct{}
	err  error
}

func (f *fate) answer(r messages.Reply) {
	f.err = r.Err
	close(f.done)
}

func (m *member) open(info *messages.Group) *Group {
	g := &Group{member: m, info: *info, fate: &fate{done: make(chan struct{})}}
	id := m.nextID()
	m.post(id, messages.Done{ID: id, Group: info.ID}, g.fate)
	return g
}

// Rank returns this rank's number in the group.
func (g *Group) Rank() int { return g.info.Rank }

// Size returns the number of ranks in the group.
func (g *Group) Size() int { return len(g.info.Members) }

// Epoch counts how often the world group has formed, from 1.
func (g *Group) Epoch() uint64 { return g.info.Epoch }

// Member says who holds a rank of this group. For a rank out of range it
// returns a Member whose Rank is -1.
func (g *Group) Member(rank int) Member {
	if rank < 0 || rank >= g.Size() {
		return Member{Rank: -1}
	}
	return g.info.Members[rank]
}

// Split is a collective that makes a group of the ranks that give the same
// color, ordered by key and then by their rank here. [NoColor] gets nil, nil.
// The new group has a fate of its own: it outlives this one's Close, and needs
// its own.
func (g *Group) Split(ctx context.Context, color, key int) (*Group, error) {
	id := g.member.nextID()
	reply := g.collect(ctx, id, messages.Split{ID: id, Group: g.info.ID, Color: color, Key: key})
	if reply.Group == nil {
		return nil, reply.Err
	}
	return g.member.open(reply.Group), nil
}

// Subset returns a view of the given ranks, which must include the caller,
// numbered in the order given. It needs no communication. Each (ranks, tag) has
// its own tags and its own order of collectives. A subset shares this group's
// fate: Abort aborts this group, and Close does nothing.
func (g *Group) Subset(ranks []int, tag int) (*Group, error) {
	id := g.member.nextID()
	return g.view(id, messages.Subset{ID: id, Group: g.info.ID, Ranks: ranks, Tag: tag})
}

// Local returns the subset of the ranks that have this rank's Host. A closed
// group returns itself.
func (g *Group) Local() *Group {
	id := g.member.nextID()
	local, err := g.view(id, messages.Local{ID: id, Group: g.info.ID})
	if err != nil {
		return g
	}
	return local
}

func (g *Group) view(id messages.RequestID, request any) (*Group, error) {
	reply := g.member.ask(context.Background(), id, request)
	if reply.Err != nil {
		return nil, reply.Err
	}
	return &Group{member: g.member, info: *reply.Group, fate: g.fate, subset: true}, nil
}

// Abort poisons the group. Every blocked and later call, on every member,
// returns [ErrAborted] with the text of cause. It waits for no peer.
func (g *Group) Abort(cause error) {
	id := g.member.nextID()
	g.member.ask(context.Background(), id, messages.Abort{ID: id, Group: g.info.ID, Cause: cause})
}

// Done returns a channel that is closed when the group is poisoned or closed.
func (g *Group) Done() <-chan struct{} { return g.fate.done }

// Err returns nil until Done is closed, and then the poison or [ErrClosed].
func (g *Group) Err() error {
	select {
	case <-g.fate.done:
		return g.fate.err
	default:
		return nil
	}
}

// Close delivers what was sent and frees the group. It is not a collective, is
// needed after poison too, and may be called twice. It returns [ErrUnreceived]
// if messages were left unmatched in a healthy group, and gives up on a peer
// that makes no progress for FailureTimeout. On the group that [Run] gives to work it
// does nothing, since Run closes that.
func (g *Group) Close() error {
	if g.subset || g.underRun() {
		return nil
	}
	g.closed.Store(true)
	id := g.member.nextID()
	return g.member.closing(g.member.ask(context.Background(), id, messages.Close{ID: id, Group: g.info.ID}))
}

// ended returns the error of a call whose context has ended before it began.
func (g *Group) ended(ctx context.Context, op string) error {
	if ctx.Err() == nil {
		return nil
	}
	err := fault.New(fault.OfContext(ctx), nil, "%v", context.Cause(ctx))
	if end, ok := errors.AsType[*Error](cmp.Or(g.Err(), context.Cause(ctx))); ok && end != nil {
		err = fault.Also(end, ctx.Err())
	}
	return fault.In(op, 0, err)
}
