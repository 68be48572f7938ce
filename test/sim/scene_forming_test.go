package sim

import (
	"errors"
	"testing"
	"time"

	"github.com/muster/muster"
)

// formTwice has a root form an epoch of two ranks and die before rank 1 hears of
// it, so that the next root gets the same check-in again. It returns rank 0's
// group, and rank 1's Join. What rank 0 sends to rank 1 waits for heal.
func (s *scene) formTwice() (stale *muster.Group, waiting *pending, heal func()) {
	s.nodes = []*node{s.start(), s.start()}
	heal = s.cut(s.nodes[0], s.nodes[1])
	waiting = s.join(s.nodes[1], 1, 2)
	time.Sleep(time.Millisecond)
	confirm := s.cut(s.nodes[1], s.rootNode)
	first := s.join(s.nodes[0], 0, 2)
	time.Sleep(time.Millisecond)
	reconnect := s.cut(s.rootNode, s.nodes[1])
	confirm()
	s.must(first.wait())

	// A process that dies with data unread loses what it has in flight.
	resume := s.rootNode.Pause()
	time.Sleep(sceneTimeout / 3)
	s.rootNode.Crash()
	resume()
	s.must(s.root.Close())
	reconnect()
	return first.group, waiting, heal
}

// The poison of the first forming reaches a port that is in the second.
func TestFramesOfAnotherEpochAreDropped(t *testing.T) {
	direct(t, func(s *scene) {
		stale, waiting, heal := s.formTwice()
		rejoin := s.rejoin(stale)
		s.startRoot()
		s.must(rejoin.wait())
		s.must(waiting.wait())
		heal()
		time.Sleep(promptly)
		s.world = []*muster.Group{rejoin.group, waiting.group}
		for _, call := range s.barrierWithout(promptly) {
			s.must(call.wait())
		}
	})
}

// Rank 0 waits in an epoch that rank 1 never entered, and that one has left even
// the next. It must still answer.
func TestRejoiningRankAnswersForAnEpochThatItNeverEntered(t *testing.T) {
	direct(t, func(s *scene) {
		stale, waiting, heal := s.formTwice()
		s.cut(s.nodes[0], s.rootNode)
		s.startRoot()
		s.must(s.join(s.start(), 0, 2).wait())
		s.must(waiting.wait())
		s.rejoin(waiting.group)
		time.Sleep(time.Millisecond)
		heal()
		time.Sleep(promptly)
		s.blames(stale.Err(), muster.ErrLost, 1)
	})
}

// Rank 1 hears that the job was ended, and closes. Its goodbye reaches rank 0, which
// is rejoining, before the root's own word does.
func TestEndedJobIsNoClosedPeer(t *testing.T) {
	direct(t, func(s *scene) {
		s.form(apart(2)...)
		rejoin := s.rejoin(s.world[0])
		time.Sleep(time.Millisecond)
		heal := s.cut(s.rootNode, s.nodes[0])
		s.root.Abort(errors.New("out of quota"))
		time.Sleep(time.Millisecond)
		s.must(s.world[1].Close())
		time.Sleep(time.Millisecond)
		heal()
		s.blames(rejoin.wait(), muster.ErrAborted)
	})
}
