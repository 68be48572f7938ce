package sim

import (
	"context"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

// Rank 0 vanishes with the root. Rank 1 is too late with its answer about that, but its
// heartbeats show rank 2 that the fault is not its own.
func TestRankThatHearsAWitnessIsNotCutOff(t *testing.T) {
	direct(t, func(s *scene) {
		s.form(apart(3)...)
		s.freeze(s.rootNode)
		s.cut(s.nodes[0], s.nodes[2])
		time.Sleep(sceneTimeout * 6 / 10)
		s.cut(s.nodes[2], s.nodes[1])
		s.blames(awaitPoison(s.ctx, s.world[2]), muster.ErrLost, 0)
	})
}

// Ranks 0 and 1 vanish. The root has yet to give them up, but rank 2 still hears it.
func TestRankThatHearsTheRootIsNotCutOff(t *testing.T) {
	direct(t, func(s *scene) {
		s.form(apart(3)...)
		s.cut(s.nodes[0], s.nodes[2])
		time.Sleep(sceneTimeout * 3 / 10)
		s.cut(s.nodes[1], s.nodes[2])
		time.Sleep(sceneTimeout * 3 / 10)
		s.freeze(s.nodes[0])
		s.freeze(s.nodes[1])
		s.blames(awaitPoison(s.ctx, s.world[2]), muster.ErrLost, 0)
	})
}

// Rank 20 dies with the root, before it has met rank 5 in their split. Rank 5 has
// closed the world, whose other members alone know that this was no close.
func TestLossReachesARankThatHasOnlyASplitLeft(t *testing.T) {
	direct(t, func(s *scene) {
		const survivor, victim, size = 5, 20, 24
		s.form(apart(size)...)
		colors := make([]int, size)
		colors[survivor], colors[victim] = 1, 1
		splits := s.split(colors...)
		for _, split := range splits {
			s.must(split.wait())
		}
		s.must(s.world[survivor].Close())
		s.rootNode.Crash()
		s.nodes[victim].Crash()
		_, err := splits[survivor].group.Recv(s.ctx, 1, 0)
		s.blames(err, muster.ErrLost, victim)
	})
}

func TestStatusNamesASilentRankWithinItsDeadline(t *testing.T) {
	direct(t, func(s *scene) {
		s.form(apart(2)...)
		s.freeze(s.nodes[1])
		ctx, cancel := context.WithTimeout(s.ctx, promptly/2)
		defer cancel()
		report, err := muster.Inspector{ID: s.id, Net: s.start().cfg.Net}.Status(ctx)
		s.must(err)
		if got := report.Ranks[1]; got.State != messages.RankSilent {
			s.Errorf("the frozen rank shows as %v", got)
		}
	})
}
