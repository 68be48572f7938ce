package collectives

import (
	"slices"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/transfer"
	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// order is the sequence of one view's collectives.
type order struct {
	*Runner
	view    *groups.View
	planner collective.Planner

	entered    uint64 // counts those called, and so numbers them
	allEntered uint64 // the last that every rank is known to have entered
	queue      []*run // the first is running
	isReady    bool
	// recent has the signatures of the last few, by number.
	recent [8]numbered
	// early holds data that no step has asked for yet, by number.
	early     map[uint64][]arrival
	quit      *wire.Quit // names the collective from which on none can complete
	rollCalls rollCalls
	sharing   *sharing
}

type numbered struct {
	number    uint64
	signature collective.Signature
}

// arrival is a peer's data, with what it says of its collective.
type arrival struct {
	in        *transfer.Incoming
	source    int // the sender's rank in the view
	signature collective.Signature
}

// emptyLists recycles the lists of early data. The root of a series of broadcasts runs
// ahead, and each of them would need a new one.
type emptyLists [][]arrival

// maxEmptyLists covers a window of small collectives.
const maxEmptyLists = 512

func (e *emptyLists) orNew(list []arrival) []arrival {
	if last := len(*e) - 1; list == nil && last >= 0 {
		list, *e = (*e)[last], (*e)[:last]
	}
	return list
}

func (e *emptyLists) put(list []arrival) {
	if len(*e) < maxEmptyLists && cap(list) == 1 {
		*e = append(*e, list)
	}
}

func (o *order) add(r *run) {
	o.entered++
	o.recent[r.number%uint64(len(o.recent))] = numbered{r.number, r.plan.Signature}
	o.queue = append(o.queue, r)
	for _, a := range o.early[r.number] {
		o.agrees(r.number, a.source, a.signature)
	}
	o.rollCalls.answer(r.number)
	o.noteReady()
}

func (o *order) remove(r *run) {
	switch i := slices.Index(o.queue, r); {
	case i == 0 && len(o.queue) > 1: // moving up a long queue each time would be quadratic
		o.queue[0], o.queue = nil, o.queue[1:]
	case i >= 0:
		o.queue = slices.Delete(o.queue, i, i+1)
	}
}

// signature returns that of a collective, if this rank has entered it lately.
func (o *order) signature(number uint64) (sig collective.Signature, known bool) {
	if len(o.queue) > 0 && number >= o.queue[0].number && number-o.queue[0].number < uint64(len(o.queue)) {
		return o.queue[number-o.queue[0].number].plan.Signature, true
	}
	recent := o.recent[number%uint64(len(o.recent))]
	return recent.signature, number > 0 && recent.number == number
}

// agrees reports whether another rank of the view has called the same as this one,
// as far as is known. If not, it poisons the group.
func (o *order) agrees(number uint64, other int, theirs collective.Signature) bool {
	mine, known := o.signature(number)
	if !known || mine == theirs || other >= len(o.view.Members) {
		return true
	}
	o.mismatch(number, o.view.Seat(other), theirs, mine.String())
	return false
}

func (o *order) mismatch(number uint64, seat int, theirs collective.Signature, mine string) {
	me := o.Peers.Seat
	o.view.Group.Poison(fault.Cause(wire.Cause_MISMATCH, []int{me, seat},
		"as collective #%d, %s called %v, but %s called %s", number, o.Peers.Who(seat), theirs, o.Peers.Who(me), mine))
}

func (o *order) onData(number uint64, a arrival) {
	over := number <= o.entered-uint64(len(o.queue))
	switch {
	case !o.agrees(number, a.source, a.signature), o.view.Group.IsClosing():
		o.Receiver.Discard(a.in)
	case a.signature.Op() == collective.Finish && o.finished:
		o.Receiver.Discard(a.in)
	case o.doomed(number):
		o.Receiver.Discard(a.in)
		o.sendQuit(a.in.From.Seat)
	case over && a.signature.IsInvalid(): // this rank's call was invalid too, or did not need that one
		o.Receiver.Decline(a.in)
	case over:
		o.Receiver.Discard(a.in)
		o.mismatch(number, a.in.From.Seat, a.signature, "something else")
	case len(o.queue) > 0 && o.queue[0].number == number && o.queue[0].claim(a):
	default:
		if o.early == nil {
			o.early = map[uint64][]arrival{}
		}
		o.early[number] = append(o.lists.orNew(o.early[number]), a)
		o.Receiver.Postpone(a.in, o)
	}
}

// Arrived has nothing to do for early data.
func (o *order) Arrived(*transfer.Incoming) {}

func (o *order) Retracted(in *transfer.Incoming) {
	for number, early := range o.early {
		o.early[number] = slices.DeleteFunc(early, func(a arrival) bool { return a.in == in })
	}
}

func (o *order) dropEarly(number uint64) {
	for _, a := range o.early[number] {
		if a.signature.IsInvalid() {
			o.Receiver.Decline(a.in)
		} else {
			o.Receiver.Discard(a.in)
		}
	}
	delete(o.early, number)
}

func (o *order) noteReady() {
	if !o.isReady {
		o.isReady = true
		o.ready.Push(o)
	}
}

// advance runs the collectives until one has to wait.
func (o *order) advance() {
	defer func() { o.isReady = false }() // the loop sees for itself what it makes ready
	for len(o.queue) > 0 && o.view.Group.Healthy() {
		switch r := o.queue[0]; {
		case o.advanceOnBoard(r):
			return
		case r.request == nil:
			r.announceInvalid()
		case r.plan.Signature.Op() == collective.Finish && o.finished:
			r.succeed(messages.Reply{})
		case o.doomed(r.number):
			r.quit()
		case r.path == byBoard:
			r.complete()
		case r.unfinished > 0:
			o.rollCalls.expect(r)
			return
		case r.absorb():
			if step, more := r.plan.Next(); more {
				r.begin(step)
			} else {
				r.complete()
			}
		}
	}
	o.sharing.lend()
}

func (o *order) isWorld() bool { return o.view.Group.IsWorld() && o.view == o.view.Group.Whole }

// absentForGood reports whether the member in a seat will enter no further collective.
// One whose work is done is still in the world's last: any other there is a mismatch.
func (o *order) absentForGood(seat int) bool {
	if o.isWorld() {
		return o.view.Group.HasClosed(seat)
	}
	return o.view.Group.HasStopped(seat)
}

func (o *order) doomed(number uint64) bool { return o.quit != nil && number >= o.quit.GetNumber() }

func (o *order) doom(quit *wire.Quit) {
	if !o.doomed(quit.GetNumber()) {
		o.quit = quit
		o.sharing.recall()
		o.noteReady()
	}
}

func (o *order) sendQuit(seat int) {
	if c, _ := o.view.Group.Reach(seat); c != nil {
		c.NoteSent(false)
		o.Peers.Tell(c.Peer, c.Group.Key, &wire.Frame{Body: &wire.Frame_Quit{Quit: o.quit}})
	}
}
