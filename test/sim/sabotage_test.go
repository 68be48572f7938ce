package sim

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster"
)

// errQuit is the failure of a rank's own code.
var errQuit = errors.New("quit as scripted")

// sabotage has one member poison a group on purpose. That must reach every member
// with its cause, and no other group: after a split's, the script goes on.
func (a *author) sabotage(spec *groupSpec) {
	a.forget(spec)
	kinds := []string{"abort", "abort", "mismatch", "invalid call", "absence"}
	switch {
	case spec.world && a.useRun: // any other poison would end Run
		kinds = []string{"quit"}
	case len(spec.ranks) == 1:
		kinds = kinds[:1]
	case spec.world:
		kinds = append(kinds, "quit")
	}
	b := sabotage{kind: pick(a.dice, kinds...), culprit: pick(a.dice, spec.ranks...)}
	a.add(spec, "sabotage by "+b.kind, b.play)
}

type sabotage struct {
	kind    string
	culprit int // a world rank
}

func (b sabotage) play(s *session, g *group, shared dice) error {
	began := now()
	// Once the culprit is through, nobody is still in an earlier step.
	err := s.try(g, "barrier before "+b.kind, func() error { return g.Barrier(s.ctx) })
	if err == nil {
		err = s.try(g, b.kind, func() error { return b.provoke(s, g, shared) })
	}
	if err == nil { // a rank that only sends may get through a mismatch
		err = s.try(g, "wait for the poison", func() error { return awaitPoison(s.ctx, g.Group) })
	}
	if errors.Is(err, errQuit) {
		return err
	}
	if errors.Is(err, muster.ErrLost) || s.job.isAbort(err) || !b.explains(s, g, err, began) {
		return s.explain(g, err)
	}
	if g.world {
		s.job.total.count("worlds sabotaged")
		return err
	}
	return s.do(g, "close", g.Close)
}

func (b sabotage) provoke(s *session, g *group, shared dice) error {
	guilty := s.rank == b.culprit
	switch {
	case b.kind == "quit" && guilty:
		return errQuit
	case b.kind == "abort" && guilty:
		pick(shared, g.Group, g.Local()).Abort(errors.New("abort of " + g.name))
		return nil
	case b.kind == "mismatch":
		return mismatch(s.ctx, g, guilty, shared)
	case b.kind == "invalid call" && guilty:
		if collectiveOf(s, g, shared, false) == nil {
			s.violate("errors", "%s: an invalid collective succeeds", g.name)
		}
		// Its peers' call must not be taken for this one.
		if _, err := g.Broadcast(s.ctx, (g.Rank()+1)%g.Size(), nil); err != nil {
			return err
		}
		s.violate("collectives", "%s: a broadcast that its root never called succeeds", g.name)
		return errViolated
	case b.kind == "invalid call":
		return collectiveOf(s, g, shared, true)
	case b.kind == "absence" && !guilty:
		ctx, cancel := context.WithTimeout(s.ctx, 2*time.Second+s.dice.upTo(time.Second))
		defer cancel()
		return g.Barrier(ctx)
	case guilty:
		return nil
	}
	_, err := g.Recv(s.ctx, slices.Index(g.ranks, b.culprit), muster.AnyTag)
	return err
}

func mismatch(ctx context.Context, g *group, guilty bool, shared dice) error {
	odd := 0
	if guilty {
		odd = 1
	}
	switch shared.IntN(3) {
	case 0:
		return muster.AllReduce(ctx, g.Group, make([]int32, 4+odd), muster.Sum)
	case 1:
		return g.BroadcastInto(ctx, odd, make([]byte, 8))
	}
	if guilty {
		_, err := g.AllGather(ctx, nil)
		return err
	}
	return g.Barrier(ctx)
}

func awaitPoison(ctx context.Context, g *muster.Group) error {
	select {
	case <-g.Done():
		return g.Err()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// explains reports whether err is the poison that this sabotage should cause.
func (b sabotage) explains(s *session, g *group, err error, began time.Duration) bool {
	e, typed := errors.AsType[*muster.Error](err)
	if !typed || !errors.Is(err, muster.ErrAborted) {
		return false
	}
	namesCulpritOnly := slices.Equal(e.Ranks, []int{b.culprit})
	switch b.kind {
	case "abort":
		return namesCulpritOnly && strings.Contains(err.Error(), "abort of "+g.name)
	case "mismatch", "invalid call":
		return errors.Is(err, muster.ErrMismatch) && len(e.Ranks) == 2 && slices.Contains(e.Ranks, b.culprit)
	case "absence":
		if !namesCulpritOnly {
			s.doubt(began, "blame", "%s: only rank %d stayed away, but the error names %v: %v", g.name, b.culprit, e.Ranks, err)
		}
		return true
	}
	return false
}
