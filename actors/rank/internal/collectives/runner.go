// Package collectives keeps each view's collectives in order, runs their schedules,
// and finds out who has not entered one. What a collective does with its bytes, and
// the table of all of them, is in the module's internal/collective.
package collectives

import (
	"errors"

	"github.com/muster/muster/actors/rank/internal/clock"
	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/queue"
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/actors/rank/internal/transfer"
	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/loan"
	"github.com/muster/muster/internal/logging"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Runner holds the collectives of one epoch.
type Runner struct {
	transfer.Parts
	clock  *clock.Clock
	orders map[*groups.View]*order
	ready  queue.Queue[*order] // that may be able to go on
	lists  emptyLists
	free   *run // saves an allocation for a caller with one collective at a time

	log    *logging.Log
	wake   func()
	boards []*sharing // those that are mapped
	pacers loan.Pacers

	workDone     bool
	finished     bool
	needs        wire.Level
	resizeWanted string
}

// New returns a runner that has run nothing. Any goroutine may call wake, which must lead to OnWake.
func New(parts transfer.Parts, clock *clock.Clock, log *logging.Log, wake func()) *Runner {
	return &Runner{Parts: parts, clock: clock, log: log, wake: wake, orders: map[*groups.View]*order{}}
}

func (c *Runner) order(v *groups.View) *order {
	o := c.orders[v]
	if o == nil {
		o = &order{Runner: c, view: v}
		o.rollCalls.order, o.rollCalls.timer.Fire = o, o.rollCalls.tend
		c.orders[v] = o
	}
	return o
}

// Enter begins a collective, or queues it behind those that are unfinished.
func (c *Runner) Enter(q *requests.Request, call *collective.Call) {
	o := c.order(q.View)
	o.sharing.recall()
	o.offerBoard()
	r := c.newRun(o, q, o.entered+1, call.Color)
	if o.sharing.takes(r.number) {
		r.path = boardThenLinks
		o.sharing.board.NoteEntered(r.number)
	}
	switch err := r.makePlan(q, call); {
	case err == nil:
		c.needs = max(c.needs, call.Op.Level())
		q.Seq, r.split = r.number, q.View.BeginSplit(r.number, call.Color)
		q.Patient = call.Op == collective.Finish
		c.Requests.Wait(q, r)
	case errors.Is(err, messages.ErrTooLarge):
		// The others may not know of this rank's length, and would wait for ever.
		q.View.Group.Poison(r.tooLarge(err))
		c.Requests.Fail(q, q.View.Group.Err())
		return
	default:
		// It keeps its place in the order, or this rank's next collective would pair
		// with the one that the others are in.
		c.Requests.Fail(q, err)
		r.request = nil
	}
	o.add(r)
}

func (c *Runner) newRun(o *order, q *requests.Request, number uint64, color int) *run {
	r := c.free
	if c.free = nil; r == nil {
		r = new(run)
	}
	*r = run{order: o, request: q, number: number, since: q.Since, color: color, incoming: r.incoming[:0]}
	return r
}

func (r *run) makePlan(q *requests.Request, call *collective.Call) *messages.Error {
	o := r.order
	err := o.Peers.NeedLevel(call.Op.Level(), q.Op)
	if err == nil && call.Op == collective.AllowResize {
		err = r.castVote(call)
	}
	if err != nil {
		r.plan = collective.Plan{Signature: collective.Invalid(call.Op)}
		return err
	}
	if r.path == boardThenLinks {
		if sig, ok := o.sharing.loan.Exchange.Accepts(call); ok {
			r.path, r.call, r.plan.Signature = byBoard, *call, sig
			return nil
		}
	}
	if o.planner.Layout == nil {
		o.planner = o.newPlanner()
	}
	if r.path == boardThenLinks {
		o.planner.SmallOnBoard = o.sharing.smallPart
	}
	return o.planner.Plan(call, &r.plan)
}

func (o *order) newPlanner() collective.Planner {
	return collective.Planner{Layout: o.view.Layout, Rank: o.view.Rank, Limit: o.MaxMessage, Level: o.Peers.Table.Level}
}

// OnData takes in what a peer sends in a collective.
func (c *Runner) OnData(in *transfer.Incoming, envelope *wire.Envelope) {
	c.order(in.View).onData(envelope.GetNumber(), arrival{in, int(envelope.GetSource()), collective.SignatureOf(envelope.GetSignature())})
}

// OnQuit takes in that a collective cannot complete, because a rank has closed.
func (c *Runner) OnQuit(g *groups.Group, quit *wire.Quit) {
	if c.Peers.Has(int(quit.GetClosed())) {
		c.order(g.View(quit.GetView())).doom(quit)
	}
}

// OnRollCall takes in a peer's news of who has entered a collective.
func (c *Runner) OnRollCall(g *groups.Group, seat int, news *wire.RollCall) {
	v := g.View(news.GetView())
	v.Learn(news.GetMembers())
	c.order(v).rollCalls.hear(seat, news)
}

// OnFinished takes in that some other rank has passed Finish, so that all have entered it.
func (c *Runner) OnFinished(world *groups.Group) {
	if c.finished = true; world != nil {
		c.order(world.Whole).noteReady()
	}
}

// Finished reports whether every rank is known to have entered Finish.
func (c *Runner) Finished() bool { return c.finished }

// Needs returns the highest protocol level of the collectives so far, or 0.
func (c *Runner) Needs() wire.Level { return c.needs }

// Entered counts the collectives that this rank has called on a view.
func (c *Runner) Entered(v *groups.View) uint64 {
	if s := c.order(v).sharing; s != nil {
		return s.entered()
	}
	return c.order(v).entered
}

// FollowUp runs one view's collectives until they have to wait, and reports whether
// any view was ready to go on.
func (c *Runner) FollowUp() bool {
	o, ok := c.ready.Pop()
	if ok {
		o.advance()
	}
	return ok
}

// Drop forgets the collectives of a group that has ended, after its requests have failed.
func (c *Runner) Drop(g *groups.Group) {
	for v := range g.Views() {
		if o := c.orders[v]; o != nil {
			for number := range ordered.All(o.early) {
				o.dropEarly(number)
			}
			c.clock.Stop(&o.rollCalls.timer)
			if g.Cause() == nil { // a poison explains itself
				o.sharing.stop(c.Peers.Seat)
			}
			o.sharing.end()
			if g.IsClosing() { // the status of a poisoned group still shows how far it came
				delete(c.orders, v)
			}
		}
	}
}
