package muster

import (
	"context"

	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/messages"
)

// Barrier returns once every rank of the group has entered it.
//
// All ranks must call a group's collectives in the same order; a different
// operation, root or length poisons the group with [ErrMismatch]. A context that
// ends before a collective does also poisons the group. After a wait of 2 s or
// more, that error names the ranks that never entered. If more than 500 ranks
// share a machine, that wait must be up to 0.7 ms longer for each further one.
func (g *Group) Barrier(ctx context.Context) error {
	var r lent
	if r.run(ctx, g, collective.OfBytes(collective.Barrier, 0, nil)) {
		return r.err
	}
	id := g.member.nextID()
	return g.collect(ctx, id, messages.Barrier{ID: id, Group: g.info.ID}).Err
}

// Broadcast returns the data of rank from. Other ranks' data is ignored.
func (g *Group) Broadcast(ctx context.Context, from int, data []byte) ([]byte, error) {
	var r lent
	if r.run(ctx, g, collective.OfBytes(collective.Broadcast, from, data)) {
		return r.Data, r.err
	}
	id := g.member.nextID()
	reply := g.collect(ctx, id, messages.Broadcast{ID: id, Group: g.info.ID, From: from, Data: data})
	return reply.Data, reply.Err
}

// BroadcastInto copies the buf of rank from into every other rank's, which must
// be as long. Prefer it to Broadcast for large data.
func (g *Group) BroadcastInto(ctx context.Context, from int, buf []byte) error {
	var r lent
	if r.run(ctx, g, collective.OfBytes(collective.BroadcastInto, from, buf)) {
		return r.err
	}
	id := g.member.nextID()
	return g.collect(ctx, id, messages.BroadcastInto{ID: id, Group: g.info.ID, From: from, Buf: buf}).Err
}

// AllGather returns every rank's data, in rank order. Their sizes may differ.
func (g *Group) AllGather(ctx context.Context, mine []byte) ([][]byte, error) {
	var r lent
	if r.run(ctx, g, collective.OfBytes(collective.AllGather, 0, mine)) {
		return r.Parts, r.err
	}
	id := g.member.nextID()
	reply := g.collect(ctx, id, messages.AllGather{ID: id, Group: g.info.ID, Data: mine})
	return reply.Parts, reply.Err
}

// AllGatherInto fills all, which has an equal part for each rank, with the
// caller's own in place. Prefer it to AllGather for large data.
func (g *Group) AllGatherInto(ctx context.Context, all []byte) error {
	var r lent
	if r.run(ctx, g, collective.OfBytes(collective.AllGatherInto, 0, all)) {
		return r.err
	}
	id := g.member.nextID()
	return g.collect(ctx, id, messages.AllGatherInto{ID: id, Group: g.info.ID, Buf: all}).Err
}

// AllReduce combines every rank's values, element by element and in place. The
// result has the same bits on every rank, and on every run with the same layout
// of ranks on hosts.
func AllReduce[T Number](ctx context.Context, g *Group, values []T, op ReduceOp) error {
	var r lent
	if r.run(ctx, g, collective.OfValues(collective.AllReduce, 0, messages.NumbersOf(values), op)) {
		return r.err
	}
	id := g.member.nextID()
	request := messages.AllReduce{ID: id, Group: g.info.ID, Values: messages.NumbersOf(values), Op: op}
	return g.collect(ctx, id, request).Err
}
