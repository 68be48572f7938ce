package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/collective"
)

func TestLargeClusterNamesTheAbsentAfterTwoSeconds(t *testing.T) {
	const hosts, perHost, deadline = 188, 8, 2 * time.Second
	absent := []int{5, 128, 129, 700, 1024, 1503} // leaves, and leaders high in the tree
	direct(t, func(s *scene) {
		s.form(slices.Repeat([]int{perHost}, hosts)...)
		began := time.Now()
		for _, call := range s.barrierWithout(deadline, absent...) {
			s.blames(call.wait(), muster.ErrAborted, absent...)
		}
		if took := time.Since(began); took > deadline+time.Second/2 {
			s.Errorf("the calls took %v", took)
		}
		// Closing the ring around each rank that closes would triple the test's time.
		for n := range slices.Chunk(s.nodes, perHost) {
			n[0].Pause()
		}
	})
}

// Rank 2 alone misses the end of a barrier. Those that it asks have moved on.
func TestRollCallCountsRanksThatHavePassed(t *testing.T) {
	direct(t, func(s *scene) {
		s.form(apart(5)...)
		s.cut(s.nodes[0], s.nodes[2])
		calls := s.barrierWithout(3 * time.Second)
		for _, rank := range []int{0, 1, 3, 4} {
			s.must(calls[rank].wait())
		}
		s.blames(calls[2].wait(), muster.ErrAborted)
	})
}

// Rank 16 answers the roll call and freezes before its child, rank 20, enters.
func TestRollCallPassesRoundAParentThatHasAnswered(t *testing.T) {
	const parent, child, absent = 16, 20, 3
	direct(t, func(s *scene) {
		s.form(apart(24)...)
		s.barrier(parent, sceneTimeout)
		calls := s.barrierWithout(4*time.Second, parent, child, absent)
		time.Sleep(2 * time.Second)
		s.freeze(s.nodes[parent])
		calls[child] = s.barrier(child, 3*time.Second)
		for _, call := range calls {
			s.blames(call.wait(), muster.ErrAborted, absent)
		}
	})
}

// On a crowded machine a rank waits long for its parent. One that gives up before
// it has turned to others knows nothing, and must not name all of them.
func TestOrphanNamesNobodyBeforeItsRollCallSettles(t *testing.T) {
	const crowd, orphan = 1000, 1
	direct(t, func(s *scene) {
		s.form(1, 1, crowd)
		s.cut(s.nodes[0], s.nodes[orphan])
		s.barrierWithout(sceneTimeout, orphan)
		// Long enough with a parent, and too short without.
		call := s.barrier(orphan, collective.RollCallAfter(crowd)+600*time.Millisecond)
		s.blames(call.wait(), muster.ErrAborted)
	})
}
