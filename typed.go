package muster

import (
	"context"

	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/messages"
)

// Bytes returns the memory of values, not a copy, for the calls that take bytes.
// Those do not check that both ends mean the same type.
func Bytes[T Number](values []T) []byte { return messages.NumbersOf(values).Bytes() }

// Reduce combines every rank's values, element by element, into those of rank to.
// The other ranks' stay as they are. The result has the same bits on every run with
// the same layout of ranks on hosts.
func Reduce[T Number](ctx context.Context, g *Group, to int, values []T, op ReduceOp) error {
	var r lent
	if r.run(ctx, g, collective.OfValues(collective.Reduce, to, messages.NumbersOf(values), op)) {
		return r.err
	}
	id := g.member.nextID()
	request := messages.Reduce{ID: id, Group: g.info.ID, To: to, Values: messages.NumbersOf(values), Op: op}
	return g.collect(ctx, id, request).Err
}

// ReduceScatter combines every rank's values, which have an equal share for each
// rank. It puts this rank's share of the result in its place in values, and returns
// that slice. The rest of values stays as it is.
func ReduceScatter[T Number](ctx context.Context, g *Group, values []T, op ReduceOp) ([]T, error) {
	id := g.member.nextID()
	request := messages.ReduceScatter{ID: id, Group: g.info.ID, Values: messages.NumbersOf(values), Op: op}
	return valuesOf[T](g.collect(ctx, id, request))
}

// AllGather returns every rank's values, in rank order. Their lengths may differ.
func AllGather[T Number](ctx context.Context, g *Group, mine []T) ([][]T, error) {
	var r lent
	if r.run(ctx, g, collective.OfValues(collective.AllGatherValues, 0, messages.NumbersOf(mine), 0)) {
		return partsOf[T](messages.Reply{Parts: r.Parts, Err: r.err})
	}
	id := g.member.nextID()
	request := messages.AllGatherValues{ID: id, Group: g.info.ID, Values: messages.NumbersOf(mine)}
	return partsOf[T](g.collect(ctx, id, request))
}

// Gather returns every rank's values on rank to, in rank order, and nil on the
// other ranks. Their lengths may differ.
func Gather[T Number](ctx context.Context, g *Group, to int, mine []T) ([][]T, error) {
	id := g.member.nextID()
	request := messages.Gather{ID: id, Group: g.info.ID, To: to, Values: messages.NumbersOf(mine)}
	return partsOf[T](g.collect(ctx, id, request))
}

// Scatter returns, on rank i, a copy of the parts[i] that rank from has given. The
// parts may have any lengths. Other ranks' parts are ignored.
func Scatter[T Number](ctx context.Context, g *Group, from int, parts [][]T) ([]T, error) {
	id := g.member.nextID()
	request := messages.Scatter{ID: id, Group: g.info.ID, From: from, Parts: messages.PartsOf(parts)}
	return valuesOf[T](g.collect(ctx, id, request))
}

// AllToAll sends parts[i] to rank i, and returns what each rank has sent to this
// one, in rank order. The parts may have any lengths.
func AllToAll[T Number](ctx context.Context, g *Group, parts [][]T) ([][]T, error) {
	id := g.member.nextID()
	request := messages.AllToAll{ID: id, Group: g.info.ID, Parts: messages.PartsOf(parts)}
	return partsOf[T](g.collect(ctx, id, request))
}

func valuesOf[T Number](reply messages.Reply) ([]T, error) {
	return messages.ValuesOf[T](reply.Data), reply.Err
}

func partsOf[T Number](reply messages.Reply) ([][]T, error) {
	if reply.Parts == nil {
		return nil, reply.Err
	}
	parts := make([][]T, len(reply.Parts))
	for i, part := range reply.Parts {
		parts[i] = messages.ValuesOf[T](part)
	}
	return parts, nil
}
