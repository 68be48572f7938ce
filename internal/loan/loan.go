// Package loan lets a blocking caller run a collective on its group's board by itself,
// where a message to the rank actor would take longer than the collective does.
//
// The actor owns the board, and lends it while the group is healthy and has no
// collective under way. A caller that cannot finish soon hands the rest to the actor, so
// every long wait is a request like any other, for the status, timeouts and poison.
package loan

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/muster/muster/internal/board"
	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/spin"
	"github.com/muster/muster/internal/tally"
)

// The state of a loan is the number of the last collective, above these flags. With none
// of them, any caller may take the board.
const (
	held       = 1 << iota // a caller runs that collective
	unfinished             // a caller has stopped in it, and is telling the actor
	recalled               // the actor has the board, or waits for it
	ended

	one   = 1 << iota
	flags = one - 1
)

// Config is what a loan needs of its rank.
type Config struct {
	Planner collective.Planner
	Pacers  *Pacers
	Tally   *tally.Tally
	Group   tally.Group
	// Wake tells the actor that a board which it has recalled is back.
	Wake func()
}

// Pacers are those of one rank. A wait for ranks to enter a collective often fails because
// they compute, which says nothing about the waits within one.
type Pacers struct{ entering, within spin.Pacer }

// SetRanks says how many ranks share the machine.
func (p *Pacers) SetRanks(n int) {
	p.entering.SetRanks(n)
	p.within.SetRanks(n)
}

// Loan is the board of one view, or the lack of one. Callers use Run, and the actor the rest.
type Loan struct {
	// Exchange is the actor's while the board is at home.
	Exchange *collective.Exchange

	cfg   Config
	state atomic.Uint64
	board *board.Board
	clock tally.RoughClock // of whoever holds the loan
}

// New returns a loan that has no board yet.
func New(cfg Config) *Loan {
	l := &Loan{Exchange: collective.NewExchange(cfg.Planner), cfg: cfg}
	l.state.Store(recalled)
	return l
}

// Outcome is how far a caller has got.
type Outcome int

// The outcomes.
const (
	// Refused leaves the whole call to the actor.
	Refused Outcome = iota
	// Unfinished leaves the rest to it: see [Loan.Resume].
	Unfinished
	Done
)

// Result is what becomes of a call.
type Result struct {
	Outcome Outcome
	Began   tally.Time
	Data    []byte
	Parts   [][]byte
}

// Run runs a call, if the board is free and takes it.
func (l *Loan) Run(ctx context.Context, call *collective.Call, r *Result) {
	state, x := l.state.Load(), l.Exchange
	if state&flags != 0 || ctx.Err() != nil {
		return
	}
	sig, ok := x.Accepts(call)
	if !ok || !l.state.CompareAndSwap(state, state+one+held) {
		return
	}
	number := state/one + 1
	x.Begin(number, sig, call)
	end := l.try(ctx, r)
	if !x.Done() {
		r.Outcome = Unfinished
		l.letGo(unfinished)
		return
	}
	r.Outcome = Done
	r.Data, r.Parts = x.Result()
	x.End()
	l.letGo(0)
	l.record(call, number, r, end)
}

// try runs a collective as far as a caller should, and returns when it stopped. A small one
// counts as no time unless it has to wait.
func (l *Loan) try(ctx context.Context, r *Result) (end tally.Time) {
	timed := l.Exchange.Width() > board.Small
	if stopped := l.board.AnyStopped(); timed || stopped {
		if r.Began = l.clock.Exact(); stopped { // only the actor can tell what that means
			return r.Began
		}
	}
	l.Poll(func(bool) bool {
		if !timed {
			timed, r.Began = true, l.clock.Exact()
		}
		return l.state.Load()&recalled != 0 || ctx.Err() != nil
	})
	if timed {
		return l.clock.Exact()
	}
	r.Began = l.clock.Rough()
	return r.Began
}

func (l *Loan) record(call *collective.Call, number uint64, r *Result, end tally.Time) {
	got := len(r.Data)
	for _, part := range r.Parts {
		got += len(part)
	}
	l.cfg.Tally.Record(tally.Call{
		Op: tally.OpOf(call.Op), Group: l.cfg.Group, Number: int64(number),
		Start: r.Began, End: end, Bytes: uint64(max(got, call.Given(l.cfg.Planner.Rank))),
	})
}

func (l *Loan) letGo(flag uint64) {
	switch state := l.state.Add(flag - held); {
	case state&ended != 0:
		l.close()
	case state&flags == recalled:
		l.cfg.Wake()
	}
}

// Poll advances the collective under way until it is done, has waited too long to go on
// polling, or stop says so. Stop is asked only once it has taken more than an instant.
func (l *Loan) Poll(stop func(betweenRounds bool) bool) {
	const bytesPerMicrosecond = 2000 // a slow copy
	x := l.Exchange
	w := spin.Wait{Work: time.Duration(x.Width()/bytesPerMicrosecond) * time.Microsecond}
	if w.Begin(&l.cfg.Pacers.entering); x.UnderWay() {
		w.Begin(&l.cfg.Pacers.within)
	}
	for {
		if x.Advance() {
			if w.End(true); x.Done() || stop(true) {
				return
			}
			w.Begin(&l.cfg.Pacers.within)
		} else if x.Failed() || w.Long() && stop(false) || !w.Pause() {
			w.End(false)
			return
		}
	}
}

// Use gives the loan its board, which it closes in the end.
func (l *Loan) Use(b *board.Board) {
	l.board = b
	l.Exchange.Use(&b.Rounds)
}

// Lend lets callers have a board that is at home, and has taken that many collectives.
func (l *Loan) Lend(entered uint64) { l.state.Store(entered * one) }

// Lent reports whether callers may have the board.
func (l *Loan) Lent() bool { return l.state.Load()&recalled == 0 }

// Entered returns the number of the last collective that a caller has entered, or of the
// last one before Lend.
func (l *Loan) Entered() uint64 { return l.state.Load() / one }

// Recall keeps further callers away, and reports whether the board is at home. If not,
// the actor gets Wake, or a caller's request to Resume.
func (l *Loan) Recall() bool { return l.state.Or(recalled)&(held|unfinished) == 0 }

// Resume takes over the collective that a caller has left Unfinished, and returns its number.
func (l *Loan) Resume() uint64 {
	l.Recall()
	return l.state.And(^uint64(unfinished)) / one
}

// Held reports whether a caller is running a collective.
func (l *Loan) Held() bool { return l.state.Load()&held != 0 }

// End closes the board, as soon as no caller has it.
func (l *Loan) End() {
	if l.state.Or(recalled|ended)&held == 0 {
		l.close()
	}
}

func (l *Loan) close() {
	l.Exchange.End()
	l.board.Close()
}
