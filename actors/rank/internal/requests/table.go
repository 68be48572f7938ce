// Package requests keeps a rank's unanswered requests, indexed by group, and sees
// to it that each is answered exactly once. Answers wait until Flush, at the end of
// the message in hand, so that every frame has gone out before a caller wakes.
package requests

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/rank/internal/clock"
	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/queue"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/messages"
)

const (
	// maxWaiting bounds the unanswered requests of one rank.
	maxWaiting = 1 << 20
	// firstSweep is how many may wait before abandoned receives are looked for.
	firstSweep = 64
)

// Mail carries answers to requesters. It never blocks.
type Mail interface {
	Reply(to *actor.PID, reply messages.Reply)
	// Gone reports whether a requester has stopped or timed out.
	Gone(*actor.PID) bool
}

// Table is the requests of one rank, over all of its epochs.
type Table struct {
	// Tally has the calls that have been answered. Unlike the rest, any goroutine may use it.
	Tally      *tally.Tally
	attendance attendance

	clock *clock.Clock
	mail  Mail

	byName  map[name]*Request
	unnamed *Request // waits, but is not yet in byName
	// byGroup has the head of each ring, which is no request. Nil is for no group.
	byGroup          map[*groups.Group]*Request
	waiting, blocked int
	sweepAt          int
	newest           *Request // until it waits or is answered

	dones, answers queue.Queue[*Request]
	free           *Request // is zero
}

// name is how a Cancel refers to a request.
type name struct {
	sender string
	id     messages.RequestID
}

// New returns an empty table.
func New(clock *clock.Clock, mail Mail) *Table {
	return &Table{
		Tally: new(tally.Tally), clock: clock, mail: mail,
		byName: map[name]*Request{}, byGroup: map[*groups.Group]*Request{}, sweepAt: firstSweep,
	}
}

// Open begins a request, which the caller must answer or leave to Wait. It returns
// nil after refusing one. The sender may be nil.
func (t *Table) Open(sender *actor.PID, header Header) *Request {
	q := t.free
	if t.free = nil; q == nil {
		q = new(Request)
	}
	q.Header, q.Seat, q.Since, q.AttendedSince, q.sender = header, messages.AnyRank, t.clock.Now(), t.clock.Now(), sender
	switch {
	case t.waiting >= maxWaiting && header.Kind != Close && header.Kind != Abort:
		t.Fail(q, fault.Invalid("the rank has %d unanswered requests already", maxWaiting))
	case t.Find(sender, header.ID) != nil:
		t.Fail(q, fault.Invalid("request %d of this sender is still unanswered", header.ID))
	default:
		t.newest = q
		return q
	}
	return nil
}

// Find returns a sender's waiting request, or nil.
func (t *Table) Find(sender *actor.PID, id messages.RequestID) *Request {
	if sender == nil {
		return nil
	}
	t.nameLast()
	return t.byName[name{sender.Id, id}]
}

// Wait keeps a request with its view's group. The task is nil if the request only
// waits for an event.
func (t *Table) Wait(q *Request, task Task) {
	q.task, t.newest = task, nil
	if q.next != nil || q.answered {
		return
	}
	t.file(q)
	t.nameLast()
	t.unnamed = q
	if t.waiting++; q.Kind.waitsForPeers() {
		t.blocked++
	}
}

// nameLast lets Find see the last request that began to wait. Most are answered before
// the next request comes, and so are spared the hashing of their sender's name.
func (t *Table) nameLast() {
	if q := t.unnamed; q != nil && q.sender != nil {
		t.byName[name{q.sender.Id, q.ID}] = q
	}
	t.unnamed = nil
}

func (t *Table) file(q *Request) {
	var g *groups.Group
	if q.View != nil {
		g = q.View.Group
	}
	head := t.byGroup[g]
	if head == nil {
		head = &Request{}
		head.prev, head.next = head, head
		t.byGroup[g] = head
	}
	q.linkBefore(head)
}

// Blocked counts the requests that wait for other ranks.
func (t *Table) Blocked() int { return t.blocked }

// inGroup returns the waiting requests of a group, or those of none, oldest first.
func (t *Table) inGroup(g *groups.Group) (waiting []*Request) {
	if head := t.byGroup[g]; head != nil {
		for q := head.next; q != head; q = q.next {
			waiting = append(waiting, q)
		}
	}
	return waiting
}

func keyOf(g *groups.Group) uint64 {
	if g == nil {
		return 0
	}
	return g.Key
}

func (t *Table) all() (waiting []*Request) {
	for g := range ordered.By(t.byGroup, keyOf) {
		waiting = append(waiting, t.inGroup(g)...)
	}
	return waiting
}

// Forget is for a group that has closed. What still waits then belongs to none.
func (t *Table) Forget(g *groups.Group) {
	for _, q := range t.inGroup(g) {
		q.unlink()
		q.View = nil
		t.file(q)
	}
	delete(t.byGroup, g)
}

// Answer does nothing to a request that has been answered.
func (t *Table) Answer(q *Request, reply messages.Reply) {
	if q.answered {
		return
	}
	q.answered, q.reply = true, reply
	q.reply.ID = q.ID
	if q.op != 0 {
		t.record(q, &q.reply)
	}
	if q.next != nil {
		q.unlink()
		if q == t.unnamed {
			t.unnamed = nil
		} else {
			delete(t.byName, name{q.sender.GetId(), q.ID})
		}
		if t.waiting--; q.Kind.waitsForPeers() {
			t.blocked--
		}
	}
	if q.Kind == Done {
		t.dones.Push(q)
	} else {
		t.answers.Push(q)
	}
}

// Fail withdraws a request and answers it.
func (t *Table) Fail(q *Request, err *messages.Error) {
	switch {
	case q.answered:
	case q.task != nil && q.task.Withdraw():
		t.Answer(q, messages.Reply{})
	case q.Kind == Done: // its error is that of the group as a whole
		t.Answer(q, messages.Reply{Err: fault.In("", 0, err)})
	default:
		if q.View != nil {
			q.View.Group.ReportNeed(err, q.Seq)
		}
		t.Answer(q, messages.Reply{Err: fault.In(q.Op, q.Seq, err)})
	}
}

// FailGroup fails a group's requests, but for Close and the kinds to keep.
func (t *Table) FailGroup(g *groups.Group, err *messages.Error, keep ...Kind) {
	for _, q := range t.inGroup(g) {
		if q.Kind != Close && !slices.Contains(keep, q.Kind) {
			t.Fail(q, err)
		}
	}
}

// FailAll fails every request but those of Close, which end when the actor does.
func (t *Table) FailAll(err *messages.Error) {
	if t.newest != nil { // a panic has cut its handling short
		t.Fail(t.newest, err)
	}
	for g := range ordered.By(t.byGroup, keyOf) {
		t.FailGroup(g, err)
	}
}

// FailCloses fails those, for an actor that goes down at once.
func (t *Table) FailCloses(err *messages.Error, stopping bool) {
	for g := range ordered.By(t.byGroup, keyOf) {
		t.AnswerAll(g, Close, messages.Reply{Err: fault.In("close", 0, err), Stopping: stopping})
	}
}

// AnswerAll gives one reply to the requests of a kind that belong to a group, or to none.
func (t *Table) AnswerAll(g *groups.Group, kind Kind, reply messages.Reply) {
	for _, q := range t.inGroup(g) {
		if q.Kind == kind {
			t.Answer(q, reply)
		}
	}
}

// Review has a group's tasks look at the ranks that they wait for.
func (t *Table) Review(g *groups.Group) {
	for _, q := range t.inGroup(g) {
		if q.task != nil && !q.answered {
			q.task.Review()
		}
	}
}

// Cancel ends a request at the caller's wish. World is the world group, or nil.
func (t *Table) Cancel(q *Request, reason error, world *groups.Group) {
	c := Cancellation{Reason: reason, Waited: t.clock.Since(q.Since).Round(time.Millisecond)}
	if world != nil && world.Err() != nil && errors.Is(c.Reason, world.Err().Err) {
		c.Poison, c.Err = world.Cause(), fault.Also(world.Err(), c.Reason)
	} else {
		c.Err = fault.New(c.Reason, nil, "%v after %v", c.Reason, c.Waited)
	}
	if q.task != nil {
		q.task.Cancel(c)
	} else {
		t.Fail(q, c.Err)
	}
}

// Abandoned reports whether nobody would get a request's answer.
func (t *Table) Abandoned(q *Request) bool { return q.sender != nil && t.mail.Gone(q.sender) }

// ErrAbandoned is the error of such a request.
func ErrAbandoned() *messages.Error {
	return fault.New(context.Canceled, nil, "the requester has stopped or timed out")
}

// Sweep cancels the abandoned receives. A future cannot be watched, so nothing
// announces that one has timed out.
func (t *Table) Sweep() {
	for _, q := range t.all() {
		if q.Kind == Recv && !q.answered && t.Abandoned(q) {
			q.task.Cancel(Cancellation{Reason: context.Canceled, Err: ErrAbandoned()})
		}
	}
	t.sweepAt = max(firstSweep, 2*t.waiting)
}

// SweepDue reports whether the waiting requests have doubled since the last Sweep.
func (t *Table) SweepDue() bool { return t.waiting >= t.sweepAt }

// Flush sends the answers. Done goes first: whoever sees a call fail with a poison
// must find the group's Done channel closed.
func (t *Table) Flush() {
	t.newest = nil
	t.send(&t.dones)
	t.send(&t.answers)
}

func (t *Table) send(answers *queue.Queue[*Request]) {
	for q, ok := answers.Pop(); ok; q, ok = answers.Pop() {
		if q.sender != nil {
			t.mail.Reply(q.sender, q.reply)
		}
		if *q, t.free = (Request{}), q; pool.Scramble {
			*q = Request{Header: Header{Kind: 0xdb, Op: "released"}, Seat: -0xdb, Tag: -0xdb, Seq: 0xdb, task: released{}}
			t.free = nil
		}
	}
}

// released is the task of a request whose memory nothing should use any more.
type released struct{ Task }
