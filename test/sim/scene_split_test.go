package sim

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/muster/muster"
)

// Rank 2 hears that its split has lost a rank before its Split has ended. The loss
// poisons the parent too, but the caller must still get the split, to close it.
func TestSplitPoisonedAtBirthReachesItsCaller(t *testing.T) {
	direct(t, func(s *scene) {
		s.form(apart(4)...)
		s.must(s.root.Close())
		heal := s.cut(s.nodes[0], s.nodes[2])
		s.cut(s.nodes[3], s.nodes[2])
		splits := s.split(0, 0, 0, 0)
		s.must(splits[1].wait())
		s.must(splits[3].wait())
		s.must(s.world[1].Close()) // so that it passes on only the split's poison
		s.nodes[3].Crash()
		s.blames(awaitPoison(s.ctx, splits[1].group), muster.ErrLost, 3)
		time.Sleep(time.Millisecond)
		heal()
		s.must(splits[2].wait())
		s.blames(awaitPoison(s.ctx, splits[2].group), muster.ErrLost, 3)
	})
}

// Rank 1 completes a Split that fails on rank 2, which has thus never closed it.
func TestFailedSplitIsNoClose(t *testing.T) {
	direct(t, func(s *scene) {
		s.form(apart(3)...)
		s.cut(s.nodes[0], s.nodes[2])
		splits := s.split(muster.NoColor, 0, 0)
		s.must(splits[1].wait())
		s.world[2].Abort(errors.New("tired of waiting"))
		s.blames(splits[2].wait(), muster.ErrAborted, 2)
		_, err := splits[1].group.Recv(s.ctx, 1, 0)
		s.blames(err, muster.ErrAborted, 2)
	})
}

// Run ends work's context with the world's poison, also for calls on a sound split.
func TestSplitCancelledByTheWorldKeepsTheBlame(t *testing.T) {
	direct(t, func(s *scene) {
		s.form(apart(3)...)
		splits := s.split(0, 0, muster.NoColor)
		s.must(splits[0].wait())
		ctx, cancel := context.WithCancelCause(s.ctx)
		defer cancel(nil)
		go func() {
			time.Sleep(time.Millisecond)
			s.nodes[2].Crash()
			<-s.world[0].Done()
			cancel(s.world[0].Err())
		}()
		s.blames(splits[0].group.Barrier(ctx), muster.ErrLost, 2)
	})
}

// Rank 0 aborts the world and rejoins, which is a loss to its split. Rank 3 hears
// of both only from rank 1, which meets it through that split.
func TestLossOfASplitDoesNotOvertakeTheWorldsAbort(t *testing.T) {
	direct(t, func(s *scene) {
		s.form(apart(5)...)
		for _, split := range s.split(0, 0, muster.NoColor, 0, muster.NoColor) {
			s.must(split.wait())
		}
		for _, n := range []*node{s.rootNode, s.nodes[0], s.nodes[2], s.nodes[4]} {
			s.cut(n, s.nodes[3])
		}
		s.world[0].Abort(errors.New("bad input"))
		s.rejoin(s.world[0])
		err := awaitPoison(s.ctx, s.world[3])
		s.blames(err, muster.ErrAborted, 0)
		if errors.Is(err, muster.ErrLost) {
			s.Errorf("got %v, want the abort", err)
		}
	})
}

// Rank 1 closes a split that rank 2 has yet to get from rank 0, which has frozen.
func TestCloseBlamesNobodyForASplitThatIsHeldUp(t *testing.T) {
	direct(t, func(s *scene) {
		s.form(apart(3)...)
		s.must(s.barrierWithout(sceneTimeout)[2].wait()) // rank 2 has just heard from rank 0
		s.cut(s.nodes[0], s.nodes[2])
		splits := s.split(muster.NoColor, 0, 0)
		s.must(splits[1].wait())
		s.freeze(s.nodes[0])
		s.must(splits[1].group.BroadcastInto(s.ctx, 0, nil)) // data for rank 2 to acknowledge
		closing := s.open(func() (*muster.Group, error) { return nil, splits[1].group.Close() })
		time.Sleep(sceneTimeout - time.Second)
		s.freeze(s.rootNode) // the suspicions then take their full time
		if err := closing.wait(); err != nil {
			s.blames(err, muster.ErrLost, 0)
		}
		s.blames(splits[2].wait(), muster.ErrLost, 0)
	})
}

// Rank 1 dies when the world is poisoned and the split has yet to watch anybody.
func TestNewSplitNoticesACrashThatConcernedNoGroup(t *testing.T) {
	direct(t, func(s *scene) {
		s.form(apart(2)...)
		splits := s.split(0, 0)
		s.must(errors.Join(splits[0].wait(), splits[1].wait()))
		s.world[0].Abort(errors.New("only the split goes on"))
		time.Sleep(time.Millisecond)
		s.nodes[1].Crash()
		began := time.Now()
		s.blames(awaitPoison(s.ctx, splits[0].group), muster.ErrLost, 1)
		if took := time.Since(began); took > promptly/2 {
			s.Errorf("the loss took %v to show", took)
		}
	})
}
