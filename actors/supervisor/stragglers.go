package supervisor

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/rootctl"
)

// A straggler is a member that has neither exited nor rejoined, although others
// have exited over an abort. Most often it hangs, and the abort was a deadline that
// it made them miss. Their replacements would wait for it in vain.

// watchStragglers gives the members of an abandoned epoch Config.Grace to leave it.
func (s *supervisor) watchStragglers(ctx actor.Context) {
	epoch := s.root.epoch
	if s.phase != running || s.abandoned == epoch || !s.incident.Abandoned() {
		return
	}
	s.abandoned = epoch
	s.after(ctx, s.cfg.Grace, func(ctx actor.Context) {
		if s.root.epoch == epoch {
			s.tellRoot(ctx, rootctl.WhoWaits{})
		}
	})
}

func (s *supervisor) stopStragglers(ctx actor.Context, waiting rootctl.Waiting) {
	if s.phase == running && waiting.Epoch == s.abandoned {
		s.stopMembers(ctx, func(l *life) bool { return !s.straggles(l) || waiting.Ranks.Has(l.rank) })
	}
}

// straggles reports whether l is a member of the abandoned epoch, and no later one
// has formed.
func (s *supervisor) straggles(l *life) bool {
	return s.abandoned == s.root.epoch && l.after < s.abandoned
}
