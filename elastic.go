package muster

import (
	"context"
	"slices"

	"github.com/muster/muster/messages"
)

// RankOf returns the rank in this group of the member that holds a seat, or -1 if no
// member does. Errors, handlers and [Member] name ranks by their seats.
func (g *Group) RankOf(seat int) int {
	members := g.info.Members
	if seat >= 0 && seat < len(members) && members[seat].Rank == seat {
		return seat
	}
	return slices.IndexFunc(members, func(m Member) bool { return m.Rank == seat })
}

// Evict declares a member of the group lost, with the text of cause. The world group
// is poisoned with [ErrLost], and the member's seat is vacant. Its process gets
// [ErrEvicted] when it rejoins, and a supervisor kills it. Only an epoch's first
// eviction counts.
func (g *Group) Evict(m Member, cause error) error {
	id := g.member.nextID()
	return g.member.ask(context.Background(), id, messages.Evict{ID: id, Group: g.info.ID, Member: m, Cause: cause}).Err
}

// AllowResize is a collective of the world group that lets ranks join or leave. If
// none waits to, it costs about a barrier and every rank gets nil. Otherwise it poisons
// the group with [ErrResizing], and [Run] goes on in an epoch of another size. Call it
// where that is cheap, as just after saving the job's state.
func (g *Group) AllowResize(ctx context.Context) error {
	id := g.member.nextID()
	return g.collect(ctx, id, messages.AllowResize{ID: id, Group: g.info.ID}).Err
}
