// Package collective holds what a collective does with bytes: checking its
// arguments, choosing its schedule, folding what arrives, and reading the result.
// The table in operations.go describes every collective. The package also holds the
// roll call that finds out who has not entered one.
package collective

import (
	"errors"
	"slices"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// ErrMalformed reports data that no correct peer sends.
var ErrMalformed = errors.New("data of the wrong length")

// Planner makes the plans of one rank in one group.
type Planner struct {
	Layout *schedule.Layout
	Rank   int
	// Limit is the longest result.
	Limit int
	// Level is the epoch's.
	Level wire.Level
	// SmallOnBoard is an Exchange's SmallPart, once that takes the place of routes.
	SmallOnBoard int

	// Programs repeat their collectives, so the last schedule is kept.
	last      Signature
	lastSteps []schedule.Step
}

// Plan checks a call's arguments, and overwrites into with this rank's part. After
// an error, into has no steps and the signature of an invalid call.
func (p *Planner) Plan(call *Call, into *Plan) (err *messages.Error) {
	*into = Plan{planner: p, mover: inPlace{}}
	switch o := call.Op.operation(); {
	case o == &unknown:
		err = fault.Invalid("%v is unknown to this release", call.Op)
	case o.level > max(p.Level, wire.FirstLevel):
		err = fault.Invalid("%v needs protocol level %d, but the group runs at level %d", call.Op, o.level, p.Level)
	default:
		if into.Signature, err = sign(call, p.Layout.Size()); err == nil {
			into.element = into.Signature.elementType()
			err = o.plan(into, call.arguments)
		}
	}
	if err != nil {
		*into = Plan{Signature: Invalid(call.Op), mover: inPlace{}}
	}
	return err
}

func (p *Planner) checkLength(length int) *messages.Error {
	if length > p.Limit {
		return fault.TooLarge(length, p.Limit)
	}
	return nil
}

// Plan is one rank's part in one collective. Its user takes a step from Next, sends
// what Outgoing returns, and calls Expect for each transfer that arrives. When the
// whole step is done, it calls Absorb, in the step's order, for those that did not
// land where Expect said. After the last step comes Result.
type Plan struct {
	Signature Signature

	planner *Planner
	mover   mover
	steps   []schedule.Step // may be shared with other plans
	next    int
	// buf is what transfers address, unless the mover has memory of its own.
	buf []byte
	// inRankOrder is the caller's buffer, if buf is a copy in position order.
	inRankOrder []byte
	element     *element
}

// mover is how one family of collectives maps transfers to memory. Plan's methods
// of the same names say what each does.
type mover interface {
	outgoing(*Plan, schedule.Transfer) []byte
	expect(p *Plan, t schedule.Transfer, length int) ([]byte, error)
	absorb(p *Plan, t schedule.Transfer, data []byte) (kept bool, err error)
	// stepped runs between steps. It may extend the plan.
	stepped(*Plan)
	// laterPeers returns the ranks that such further steps may involve.
	laterPeers(*Plan) []int
	result(*Plan) (messages.Reply, error)
	release()
}

// start gives the plan its buffer and its steps.
func (p *Plan) start(buf []byte, steps func(l *schedule.Layout, rank int) []schedule.Step) *messages.Error {
	err := p.planner.checkLength(len(buf))
	if err == nil {
		p.buf = buf
		p.setSteps(steps)
	}
	return err
}

// setSteps needs the signature to be complete, and to determine the steps.
func (p *Plan) setSteps(steps func(l *schedule.Layout, rank int) []schedule.Step) {
	planner := p.planner
	if p.Signature != planner.last {
		planner.last, planner.lastSteps = p.Signature, steps(planner.Layout, planner.Rank)
	}
	p.steps = planner.lastSteps
}

// extend gives a plan whose steps have run out some more.
func (p *Plan) extend(steps []schedule.Step) { p.steps, p.next = steps, 0 }

// Next returns the next step, once the one before has been absorbed.
func (p *Plan) Next() (schedule.Step, bool) {
	if p.mover.stepped(p); p.next == len(p.steps) {
		return schedule.Step{}, false
	}
	p.next++
	return p.steps[p.next-1], true
}

// Peers returns the ranks that the current and later steps may involve, ascending. It
// leaves out senders of large parts that this rank has yet to hear of, which could be
// all. Those make themselves known by offering their part.
func (p *Plan) Peers() []int {
	if p.mover == nil {
		return nil
	}
	peers := append(schedule.Peers(p.steps[max(p.next-1, 0):]), p.mover.laterPeers(p)...)
	slices.Sort(peers)
	return slices.Compact(peers)
}

// Outgoing returns the bytes to send.
func (p *Plan) Outgoing(t schedule.Transfer) []byte { return p.mover.outgoing(p, t) }

// Expect checks the length of what a peer sends. It returns where that can land,
// or nil if it needs a buffer of its own.
func (p *Plan) Expect(t schedule.Transfer, length int) ([]byte, error) {
	return p.mover.expect(p, t, length)
}

// Absorb takes in what arrived in a buffer of its own, from pool.Get, and reports
// whether it keeps that buffer.
func (p *Plan) Absorb(t schedule.Transfer, data []byte) (kept bool, err error) {
	return p.mover.absorb(p, t, data)
}

// Result completes the collective after its last step.
func (p *Plan) Result() (messages.Reply, error) { return p.mover.result(p) }

// Release drops the caller's buffers and recycles the plan's own. No transfer may
// be under way. Only the signature is left.
func (p *Plan) Release() {
	if p.mover != nil {
		p.mover.release()
	}
	if p.inRankOrder != nil {
		pool.Put(p.buf)
	}
	*p = Plan{Signature: p.Signature}
}

// asError keeps a nil pointer from becoming an error that is not nil.
func asError(err *messages.Error) error {
	if err == nil {
		return nil
	}
	return err
}
