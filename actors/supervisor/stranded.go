package supervisor

import (
	"cmp"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/messages"
)

// watchStranded ends the job if the group has to form again but cannot, because
// a member is gone for good. Members that use no group do not notice.
func (s *supervisor) watchStranded(ctx actor.Context) {
	stranded := func() bool {
		return !s.root.whole && !s.root.ended && (len(s.done) > 0 || s.cancelled != nil || s.pool != nil && s.pool.stranded())
	}
	if !stranded() {
		return
	}
	s.after(ctx, rootLag, func(ctx actor.Context) {
		if stranded() {
			s.endJob(ctx, cmp.Or(s.cancelled, s.finishers().err()))
		}
	})
}

// finishers are the ranks that have exited with their work done.
type finishers struct{ ranges.Set }

func (s *supervisor) finishers() finishers {
	if s.pool != nil {
		return finishers{ranges.Of(s.pool.ledger.Done()...)}
	}
	return finishers{ranges.Of(s.done...)}
}

func (f finishers) describe() string {
	if f.Len() == 0 {
		return "the members that have exited"
	}
	return f.Named() + ", which finished"
}

func (f finishers) reason() string { return "the group cannot form again without " + f.describe() }

func (f finishers) err() *messages.Error {
	return fault.New(nil, f.Ranks(), "the group cannot form without %s", f.describe())
}
