package sim

import (
	"errors"
	"slices"

	"github.com/muster/muster"
)

// playDesertion has one member close while the others still need it. They must
// all learn so, from whatever distance, and the group must stay healthy.
func playDesertion(s *session, g *group, shared dice) error {
	deserter, size := shared.IntN(g.Size()), shared.size()
	if err := s.do(g, "barrier before a desertion", func() error { return g.Barrier(s.ctx) }); err != nil {
		return err
	}
	if g.Rank() == deserter {
		return s.do(g, "desert", g.Close)
	}
	needsIt := pick(shared,
		func() error { return g.Barrier(s.ctx) },
		func() error { return muster.AllReduce(s.ctx, g.Group, make([]int8, size), muster.Sum) },
		func() error { return g.BroadcastInto(s.ctx, deserter, make([]byte, size)) },
		func() error { _, err := g.Recv(s.ctx, deserter, muster.AnyTag); return err },
		func() error { _, err := g.Call(s.ctx, deserter, "wait", nil); return err },
	)
	err := s.try(g, "need the deserter", needsIt)
	e, typed := errors.AsType[*muster.Error](err)
	switch {
	case err == nil:
		s.violate("errors", "%s: a call that needs rank %d succeeded without it", g.name, g.ranks[deserter])
		return errViolated
	// Others close once they know, and may be the first that this rank hears of.
	case typed && errors.Is(err, muster.ErrPeerClosed) && len(e.Ranks) == 1 && slices.Contains(g.ranks, e.Ranks[0]):
		return s.do(g, "close", g.Close)
	}
	return s.explain(g, err)
}
