package sim

import (
	"context"
	"errors"

	"github.com/muster/muster"
)

// collectiveOf returns one of the collectives that take arguments, with valid or
// invalid ones. The dice decide which.
func collectiveOf(s *session, g *group, shared dice, valid bool) error {
	root, op, parts, values := shared.IntN(g.Size()), muster.Sum, make([][]byte, g.Size()), make([]int32, 4*g.Size())
	outOfRange := pick(shared, -1, g.Size())
	if !valid {
		root, op, parts = outOfRange, muster.ReduceOp(99), append(parts, nil)
	}
	calls := []func() error{
		func() error { _, err := g.Broadcast(s.ctx, root, []byte("stale")); return err },
		func() error { return g.BroadcastInto(s.ctx, root, make([]byte, 8)) },
		func() error { return muster.AllReduce(s.ctx, g.Group, values, op) },
		func() error { _, err := muster.StartAllReduce(s.ctx, g.Group, values, op).Wait(); return err },
		func() error { return muster.Reduce(s.ctx, g.Group, root, values, muster.Sum) },
		func() error { _, err := muster.ReduceScatter(s.ctx, g.Group, values, op); return err },
		func() error { _, err := muster.Gather(s.ctx, g.Group, root, values); return err },
		func() error { _, err := muster.Scatter(s.ctx, g.Group, root, parts); return err },
		func() error { _, err := muster.AllToAll(s.ctx, g.Group, parts); return err },
	}
	if s.job.oldRank != noRank {
		calls = calls[:4] // the first release's
	}
	return pick(shared, calls...)()
}

// playBadInput has every member pass invalid arguments. No call may succeed, and the
// group must go on as if none had been made.
func playBadInput(s *session, g *group, shared dice) error {
	outside := pick(s.dice, -1, g.Size())
	alone := pick(s.dice,
		func() error { return g.Send(s.ctx, outside, 0, nil) },
		func() error { return g.Send(s.ctx, 0, -1, nil) },
		func() error { _, err := g.Recv(s.ctx, outside, 0); return err },
		func() error { _, err := g.StartRecvInto(s.ctx, 0, -1, nil).Wait(); return err },
		func() error { _, err := g.Call(s.ctx, outside, "echo", nil); return err },
		func() error { _, err := g.Subset([]int{g.Rank(), outside}, 0); return err },
	)
	if err := s.refused(g, alone); err != nil {
		return err
	}
	if err := s.refused(g, func() error { return collectiveOf(s, g, shared, false) }); err != nil {
		return err
	}
	return playCollective(s, g, shared)
}

// refused makes an invalid call. It returns nil if the call fails for that reason alone.
func (s *session) refused(g *group, call func() error) error {
	err := s.try(g, "an invalid call", call)
	_, typed := errors.AsType[*muster.Error](err)
	switch {
	case !typed:
		s.violate("errors", "%s: an invalid call returns %v", g.name, err)
		return errViolated
	case errors.Is(err, muster.ErrAborted), errors.Is(err, muster.ErrClosed), errors.Is(err, context.Canceled):
		return s.explain(g, err)
	}
	return nil
}
