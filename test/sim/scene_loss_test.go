package sim

import (
	"errors"
	"testing"
	"time"

	"github.com/muster/muster"
)

// The root has not seen rank 1 die when the last rank checks in.
func TestUnseenDeathBeforeTheLastCheckInFailsNobody(t *testing.T) {
	direct(t, func(s *scene) {
		first, doomed := s.join(s.start(), 0, 3), s.start()
		s.join(doomed, 1, 3)
		time.Sleep(time.Millisecond)
		heal := s.cut(doomed, s.rootNode)
		doomed.Crash()
		last := s.join(s.start(), 2, 3)
		time.Sleep(promptly)
		heal()
		successor := s.join(s.start(), 1, 3)
		for _, join := range []*pending{first, last} {
			s.must(join.wait())
			s.world = append(s.world, join.group)
		}
		time.Sleep(promptly)
		s.must(first.group.Err())
		s.must(successor.wait())
		s.world = append(s.world, successor.group)
		for _, call := range s.barrierWithout(promptly) {
			s.must(call.wait())
		}
	})
}

// Rank 1 loses its place for having lost the root, and closes without knowing so.
// Its goodbye does not speak for its successor.
func TestGoodbyeOfAReplacedRankEndsNoRejoin(t *testing.T) {
	direct(t, func(s *scene) {
		s.form(apart(3)...)
		s.cut(s.nodes[1], s.rootNode)
		s.cut(s.rootNode, s.nodes[1])
		successor := s.join(s.start(), 1, 3)
		for _, g := range s.world {
			s.blames(awaitPoison(s.ctx, g), muster.ErrLost, 1)
		}
		early := s.rejoin(s.world[0])
		time.Sleep(time.Millisecond)
		s.must(s.world[1].Close())
		time.Sleep(promptly)
		late := s.rejoin(s.world[2])
		for _, call := range []*pending{early, late, successor} {
			s.must(call.wait())
		}
	})
}

// Rank 5 finds the port of rank 20 closed before that rank's neighbours do, and
// all of them wait in vain for the root.
func TestUnlinkedRankTakesNoCrashForAClose(t *testing.T) {
	const unlinked, victim = 5, 20
	direct(t, func(s *scene) {
		s.form(apart(24)...)
		s.freeze(s.rootNode)
		for rank, n := range s.nodes {
			if rank != unlinked {
				time.AfterFunc(100*time.Millisecond, s.cut(s.nodes[victim], n))
			}
		}
		s.nodes[victim].Crash()
		_, err := s.world[unlinked].Recv(s.ctx, victim, 0)
		s.blames(err, muster.ErrLost, victim)
	})
}

// Rank 0 asks the root and rank 1 about rank 2, and both close instead of answering.
func TestSuspicionDoesNotWaitForAClosedWitness(t *testing.T) {
	direct(t, func(s *scene) {
		s.form(apart(3)...)
		s.cut(s.nodes[0], s.rootNode)
		s.cut(s.nodes[2], s.nodes[1])
		s.nodes[2].Crash()
		began := time.Now()
		time.Sleep(time.Millisecond)
		s.rootNode.Crash()
		s.open(func() (*muster.Group, error) { return nil, s.world[1].Close() })
		s.blames(awaitPoison(s.ctx, s.world[0]), muster.ErrLost, 2)
		if took := time.Since(began); took > promptly/2 {
			s.Errorf("the loss took %v to show", took)
		}
	})
}

// The same, but rank 1 dies. The loss of rank 2 is a split's, which rank 1 is not in.
func TestSuspicionDoesNotWaitForADeadWitness(t *testing.T) {
	direct(t, func(s *scene) {
		s.form(apart(3)...)
		splits := s.split(0, muster.NoColor, 0)
		s.must(splits[0].wait())
		time.Sleep(promptly)
		s.cut(s.nodes[0], s.rootNode)
		s.cut(s.nodes[0], s.nodes[1])
		s.cut(s.nodes[2], s.nodes[1])
		s.cut(s.nodes[2], s.rootNode)
		s.nodes[2].Crash()
		began := time.Now()
		time.Sleep(time.Millisecond)
		s.rootNode.Crash()
		s.nodes[1].Crash()
		s.blames(awaitPoison(s.ctx, splits[0].group), muster.ErrLost, 2)
		if took := time.Since(began); took > promptly/2 {
			s.Errorf("the loss took %v to show", took)
		}
	})
}

// Rank 1 asks to rejoin and freezes. Its check-in is held up, and so arrives last.
func TestLateCheckInOfAFrozenRankFormsNoEpoch(t *testing.T) {
	direct(t, func(s *scene) {
		s.form(apart(2)...)
		rejoin := func(rank int) *pending {
			return s.open(func() (*muster.Group, error) { return s.world[rank].Rejoin(s.ctx) })
		}
		heal := s.cut(s.nodes[1], s.rootNode)
		rejoin(1)
		time.Sleep(time.Millisecond)
		s.cut(s.rootNode, s.nodes[1]) // it hears and answers nothing more
		time.Sleep(time.Millisecond)
		last := rejoin(0)
		time.Sleep(time.Millisecond)
		heal()
		select {
		case <-last.done:
			s.Errorf("the rejoin has returned %v", last.err)
		case <-time.After(promptly):
		}
	})
}

// Rank 5 finds the port of rank 20 closed, and is cut off from all who could say why.
func TestUnlinkedRankBehindAPartitionTakesNoCrashForAClose(t *testing.T) {
	const unlinked, victim = 5, 20
	direct(t, func(s *scene) {
		s.form(apart(24)...)
		s.cut(s.rootNode, s.nodes[unlinked])
		for rank, n := range s.nodes {
			if rank != unlinked && rank != victim {
				s.cut(n, s.nodes[unlinked])
			}
		}
		s.nodes[victim].Crash()
		if _, err := s.world[unlinked].Recv(s.ctx, victim, 0); !errors.Is(err, muster.ErrLost) {
			s.Errorf("got %v, want a loss", err)
		}
	})
}

// Rank 0 last heard rank 2 well before its witnesses did, so they have no finding
// yet when it must give its verdict.
func TestUndecidedWitnessesAreNotSilentOnes(t *testing.T) {
	direct(t, func(s *scene) {
		s.form(apart(3)...)
		s.cut(s.nodes[2], s.nodes[0])
		time.Sleep(sceneTimeout / 2)
		s.Cleanup(s.net.Isolate(s.nodes[2].addr))
		s.blames(awaitPoison(s.ctx, s.world[0]), muster.ErrLost, 2)
	})
}

// Rank 2 dies, and the job is paused before any witness has said so.
func TestPauseUsesUpNoWitnessesTime(t *testing.T) {
	direct(t, func(s *scene) {
		suspend := s.allowSuspension()
		s.form(apart(3)...)
		heals := []func(){s.cut(s.rootNode, s.nodes[0]), s.cut(s.nodes[1], s.nodes[0]), s.cut(s.nodes[2], s.nodes[1])}
		s.nodes[2].Crash()
		time.Sleep(time.Millisecond)
		suspend(2 * sceneTimeout)
		time.Sleep(time.Millisecond)
		for _, heal := range heals {
			heal()
		}
		s.blames(awaitPoison(s.ctx, s.world[0]), muster.ErrLost, 2)
	})
}

// With the root gone too, no witness can say that rank 0 has died.
func TestPauseBeforeAnEpochExplainsNoLossInIt(t *testing.T) {
	direct(t, func(s *scene) {
		suspend := s.allowSuspension()
		s.form(apart(2)...)
		suspend(2 * sceneTimeout)
		time.Sleep(time.Millisecond)
		var rejoins []*pending
		for rank, g := range s.world {
			rejoins = append(rejoins, s.open(func() (_ *muster.Group, err error) {
				s.world[rank], err = g.Rejoin(s.ctx)
				return s.world[rank], err
			}))
		}
		for _, rejoin := range rejoins {
			s.must(rejoin.wait())
		}
		time.Sleep(time.Millisecond)
		s.rootNode.Crash()
		s.nodes[0].Crash()
		s.blames(awaitPoison(s.ctx, s.world[1]), muster.ErrLost, 0)
	})
}

// Rank 1 writes, and is paused before its clock has seen that. The write does not
// stand in for the heartbeat that is due when it continues.
func TestPausedRankSendsAHeartbeatAtOnce(t *testing.T) {
	direct(t, func(s *scene) {
		s.form(apart(2)...)
		s.must(s.world[1].Send(s.ctx, 0, 0, nil))
		thaw := s.nodes[1].frozen.hold()
		time.Sleep(sceneTimeout * 9 / 10)
		thaw()
		time.Sleep(sceneTimeout)
		s.must(s.world[0].Err())
	})
}
