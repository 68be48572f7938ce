package collectives

import (
	"slices"
	"time"

	"github.com/muster/muster/actors/rank/internal/clock"
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/messages"
)

const (
	// slice is how long the actor goes on with a collective's rounds before it looks at its mail.
	slice = 10 * time.Millisecond
	// recheckEvery covers what rings no bell, such as a rank that freezes just before it would.
	recheckEvery = 100 * time.Millisecond
)

// path is the way by which a collective runs.
type path uint8

const (
	byLinks path = iota
	// boardThenLinks is for the kinds that a board does not take whole, in a view that has one.
	boardThenLinks
	byBoard
)

// boardRun is the actor's side of the collective that is on a view's board.
type boardRun struct {
	*sharing
	run     *run // nil between two, and while a caller has the board
	asleep  bool // it has polled enough, until something moves
	recheck clock.Timer
}

// Resume takes over a collective that a caller has begun on the view's loan.
func (c *Runner) Resume(q *requests.Request) {
	o := c.order(q.View)
	s := o.sharing
	s.recall()
	r := c.newRun(o, q, s.loan.Resume(), messages.NoColor)
	r.path, r.plan.Signature, s.current.run = byBoard, s.loan.Exchange.Signature(), r
	s.current.asleep, q.Seq = true, r.number
	c.Requests.Wait(q, r)
	o.queue = slices.Insert(o.queue, 0, r) // those that came meanwhile have later numbers
	s.board.NoteEntered(o.entered)
	o.noteReady()
}

// advanceOnBoard runs the first collective as far as the board goes.
func (o *order) advanceOnBoard(r *run) (waits bool) {
	switch {
	case r.path == byLinks:
		return false
	case !o.sharing.recall():
		return true
	case r.plan.Signature.Op() == collective.Finish && o.finished:
		return false
	}
	return o.sharing.current.advance(r)
}

func (b *boardRun) advance(r *run) (waits bool) {
	o, x := b.order, b.loan.Exchange
	begins := b.run != r
	if begins {
		b.begin(r)
	}
	if x.FirstRound() > b.board.Round() && b.board.AnyStopped() {
		b.watchStopped(b.board.Behind(x.FirstRound()), x.FirstRound())
	}
	if o.doomed(r.number) {
		return false
	}
	if moved := x.Advance(); !x.Done() && (moved || begins || !b.asleep) && !mayBeStarting(r) {
		began := tally.Now()
		b.loan.Poll(func(betweenRounds bool) bool { return betweenRounds && time.Duration(tally.Now()-began) > slice })
	}
	if !x.Done() {
		b.wait()
		return !o.doomed(r.number)
	}
	if r.path == boardThenLinks {
		r.path = byLinks
		b.end()
	}
	return false
}

// mayBeStarting reports whether the actor may be running on the goroutine of a caller
// who wants to get on with something else: the request is the message in hand, and of the
// kind that has a Start call.
func mayBeStarting(r *run) bool {
	return r.plan.Signature.Op() == collective.AllReduce && r.since.Equal(r.order.clock.Now())
}

func (b *boardRun) begin(r *run) {
	if b.run = r; r.path == byBoard {
		b.loan.Exchange.Begin(r.number, r.plan.Signature, &r.call)
	} else {
		b.loan.Exchange.Precede(r.number, &r.plan)
	}
}

func (b *boardRun) end() {
	b.run = nil
	b.loan.Exchange.End()
}

// wait arranges to go on, unless the collective has failed.
func (b *boardRun) wait() {
	o, r := b.order, b.run
	b.asleep = b.board.Sleep()
	if c := b.board.Conflict(); c != nil {
		o.mismatch(c.Mine.Number, o.view.Seat(c.Rank), collective.Unpack(c.Theirs.Signature), collective.Unpack(c.Mine.Signature).String())
		return
	}
	if rank, err := b.loan.Exchange.Err(); err != nil {
		r.reject(o.view.Seat(rank), err)
		return
	}
	if !b.asleep {
		go o.wake() // after the actor's other mail, and not on a caller's goroutine
	}
	if b.board.AnyStopped() {
		b.watchStopped(b.board.Awaited())
	}
	o.clock.After(&b.recheck, recheckEvery)
}

// watchStopped dooms the collective if one of the ranks will never post a round. The board
// only says whose closing is the cause. The news itself has to come by the links, where it
// cannot overtake a poison.
func (b *boardRun) watchStopped(ranks []int, round uint64) {
	o := b.order
	for _, rank := range ranks {
		if because, stopped := b.board.StoppedBy(rank, round); stopped && rank != o.view.Rank {
			if seat := o.view.Seat(because); o.absentForGood(seat) {
				b.run.needs(seat)
			} else {
				o.view.Group.Watch(seat)
			}
			return
		}
	}
}

// isOn reports whether the collective has begun on the board, and not left it.
func (s *sharing) isOn(r *run) bool { return s != nil && s.board != nil && s.current.run == r }

func (b *boardRun) awaited() []int {
	ranks, _ := b.board.Awaited()
	return b.order.view.Seats(ranks)
}

// absent is that of a roll call. The board knows at once, but a rank that is only a little
// late deserves no blame.
func (b *boardRun) absent(limit int) (seats ranges.Set, known bool) {
	v, r := b.order.view, b.run
	if b.order.clock.Since(r.since) < collective.RollCallAfter(0) {
		return nil, false
	}
	absent := slices.DeleteFunc(v.Seats(b.board.Absent(r.number, b.loan.Exchange.FirstRound())), v.Group.HasClosed)
	return ranges.Of(absent[:min(len(absent), limit)]...), true
}
