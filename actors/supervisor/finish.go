package supervisor

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/messages"
)

func (s *supervisor) finishedIn(ctx actor.Context, m messages.Finished) {
	if m.Epoch <= s.startedOver {
		return // the news has trailed the exit of all that took part
	}
	emit(ctx, m)
	s.finished = true
	if m.Epoch >= s.root.epoch {
		s.root.whole = false // a further Run has to form again
		s.incident.Finished()
		s.explained(ctx)
		s.watchStranded(ctx)
	}
	if s.phase == running && s.pool == nil && s.cfg.Policy == RestartFailed && s.incident.Failed() {
		s.gaveUp = afterFinish // the exit was quicker than this news
		s.stopAfterFailure(ctx)
	}
}

// startOver starts every member. If they have run before, their finish no longer counts.
func (s *supervisor) startOver(ctx actor.Context) {
	if s.budget.Attempt() > s.cfg.PriorRestarts {
		s.finished, s.startedOver = false, s.root.epoch
		s.tellRoot(ctx, rootctl.StartOver{})
	}
	s.startAll(ctx)
}
