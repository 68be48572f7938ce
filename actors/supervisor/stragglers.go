package supervisor

import (
	"slices"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/rootctl"
)

// stragglers are the members that have neither exited nor rejoined, although others
// have exited over an abort. Most often one hangs, and the abort was a deadline that
// it made them miss. Their replacements would wait for it in vain.
type stragglers struct {
	s         *supervisor
	abandoned uint64 // the last epoch that was watched
}

// watch gives the members of an abandoned epoch Config.Grace to leave it.
func (w *stragglers) watch(ctx actor.Context) {
	s, epoch := w.s, w.s.root.epoch
	if s.phase != running || w.abandoned == epoch || !s.incident.Abandoned() {
		return
	}
	w.abandoned = epoch
	s.after(ctx, s.cfg.Grace, func(ctx actor.Context) {
		if s.root.epoch == epoch {
			s.tellRoot(ctx, rootctl.WhoWaits{})
		}
	})
}

func (w *stragglers) stop(ctx actor.Context, waiting rootctl.Waiting) {
	if w.s.phase == running && waiting.Epoch == w.abandoned {
		w.s.stopMembers(ctx, func(l *life) bool { return !w.has(l) || waiting.Ranks.Has(l.rank) })
	}
}

// has reports whether l is a member of the abandoned epoch, and no later one has formed.
func (w *stragglers) has(l *life) bool { return w.abandoned == w.s.root.epoch && l.after < w.abandoned }

func (w *stragglers) remain() bool { return slices.ContainsFunc(w.s.lives.inOrder(), w.has) }
