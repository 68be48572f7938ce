package supervisor

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/rootctl"
)

// exitQueue holds exits back until the root has sent all its earlier news. What an exit
// means depends on that: whether the member was in an epoch, who left that first, and in
// a pool whether it held a seat, was released or was turned away at the finish.
type exitQueue struct {
	s *supervisor
	// Those in flushing wait for the root's answer, and those in queued for the next round.
	flushing, queued []exited
}

func (q *exitQueue) add(ctx actor.Context, m exited) {
	m.life.ended = true
	q.queued = append(q.queued, m)
	q.flush(ctx)
}

func (q *exitQueue) flush(ctx actor.Context) {
	if q.flushing != nil || q.queued == nil {
		return
	}
	q.flushing, q.queued = q.queued, nil
	if q.s.root.pid == nil {
		q.flushed(ctx)
	} else {
		q.s.tellRoot(ctx, rootctl.Flush{})
	}
}

// flushed takes in the root's answer.
func (q *exitQueue) flushed(ctx actor.Context) {
	q.judge(ctx)
	if q.flush(ctx); q.s.pool != nil {
		q.s.pool.settle(ctx)
	}
}

func (q *exitQueue) judge(ctx actor.Context) {
	exits := q.flushing
	q.flushing = nil
	for _, m := range exits {
		q.s.exited(ctx, m)
	}
}

// judgeAll is for when the root's answer will not come, or cannot be waited for. The caller
// settles a pool.
func (q *exitQueue) judgeAll(ctx actor.Context) {
	q.flushing, q.queued = append(q.flushing, q.queued...), nil
	q.judge(ctx)
}
