package muster

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/loan"
	"github.com/muster/muster/internal/rankctl"
	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/messages"
)

// borrowAt is the collective at which a Group asks for its loan. Most handles that get
// that far go on.
const borrowAt = 3

// borrower is how a Group comes by the shared memory that its rank actor lends.
type borrower struct {
	loan  atomic.Pointer[loan.Loan]
	asked atomic.Uint64 // counts the collectives that have gone to the actor
}

// collect is ask for a collective.
func (g *Group) collect(ctx context.Context, id messages.RequestID, request any) messages.Reply {
	if ctx.Err() != nil {
		request = rankctl.TooLate{Request: request, Cancel: messages.Cancel{ID: id, Cause: g.member.cancelCause(ctx)}}
	}
	if g.asked.Add(1) == borrowAt && !g.member.attached {
		g.member.tell(rankctl.Borrow{Group: g.info.ID, Into: &g.loan})
	}
	return g.member.ask(ctx, id, request)
}

// lent is the result of a collective that has begun on the caller's own goroutine.
type lent struct {
	loan.Result
	err error
}

// run reports false if the call has not begun, and needs a request to the actor.
func (r *lent) run(ctx context.Context, g *Group, call collective.Call) bool {
	if l := g.loan.Load(); l != nil && g.member.startedCollectives.Load() == 0 {
		l.Run(ctx, &call, &r.Result)
	}
	if r.Outcome == loan.Unfinished {
		id := g.member.nextID()
		reply := g.member.ask(ctx, id, rankctl.Resume{
			ID: id, Group: g.info.ID, Op: call.Op, Given: call.Given(g.Rank()), Waited: time.Duration(tally.Now() - r.Began),
		})
		r.Data, r.Parts, r.err = reply.Data, reply.Parts, reply.Err
	}
	return r.Outcome != loan.Refused
}
