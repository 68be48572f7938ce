package requests

import (
	"time"

	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/messages"
)

// attendance follows whether any of the rank's callers waits, so that time in which
// several do is counted once.
type attendance struct {
	callers int
	// unrecorded is the start of the waiting that the tally does not have yet.
	unrecorded tally.Time
}

// Count has a request that waits for peers go into the tally once it is answered.
// Given is the size of the data that its caller has handed over.
func (t *Table) Count(q *Request, op tally.Op, given int) {
	q.op, q.given, q.group = op, given, q.View.Label()
	t.beginWaiting(q)
}

func (t *Table) beginWaiting(q *Request) {
	if q.op == 0 {
		return
	}
	if t.attendance.callers++; t.attendance.callers == 1 {
		t.attendance.unrecorded = tally.At(q.AttendedSince)
	}
}

// Attend notes whether a request's caller waits for it.
func (t *Table) Attend(q *Request, waiting bool) {
	switch attended := !q.AttendedSince.IsZero(); {
	case waiting && !attended:
		q.AttendedSince = t.clock.Now()
		t.beginWaiting(q)
	case attended && !waiting:
		if q.AttendedSince = (time.Time{}); q.op != 0 {
			t.attendance.callers--
		}
	}
}

func (t *Table) record(q *Request, reply *messages.Reply) {
	c := q.call(tally.At(t.clock.Now()))
	if c.Failed = reply.Err != nil; !c.Failed {
		got := len(reply.Message.Data) + len(reply.Data)
		for _, part := range reply.Parts {
			got += len(part)
		}
		if c.Bytes = uint64(max(q.given, got)); q.Kind == Recv && q.View != nil {
			c.Peer, c.Number = int32(q.View.Seat(reply.Message.From)), int64(reply.Message.Tag)
		}
	}
	if q.AttendedSince.IsZero() {
		t.Tally.RecordPart(c, c.End, c.End)
		return
	}
	t.Tally.RecordPart(c, tally.At(q.AttendedSince), t.attendance.unrecorded)
	t.attendance = attendance{t.attendance.callers - 1, c.End}
}

func (q *Request) call(end tally.Time) tally.Call {
	c := tally.Call{Op: q.op, Start: tally.At(q.Since), End: end, Group: q.group, Number: int64(q.Tag), Peer: int32(q.Seat)}
	if q.Kind == Collective {
		c.Number = int64(q.Seq)
	}
	return c
}

// Load says how much the rank has waited lately, up to this moment.
func (t *Table) Load() tally.Load {
	now := tally.At(t.clock.Now())
	if t.attendance.callers == 0 {
		return t.Tally.Load(now, now, nil)
	}
	var unfinished []tally.Call
	for _, q := range t.Attended() {
		c := q.call(now)
		c.Start = tally.At(q.AttendedSince)
		unfinished = append(unfinished, c)
	}
	return t.Tally.Load(now, t.attendance.unrecorded, unfinished)
}
