package rank

import (
	"time"

	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/runqueue"
)

// alarm is the one system timer behind all of the parts' timers. It may ring early,
// so a stream of calls with later deadlines never touches it.
type alarm struct {
	self  mailbox.Address
	timer *time.Timer
	due   time.Time // zero while it is not set
}

type alarmRang struct{}

// by makes the alarm ring no later than due. The zero time changes nothing.
func (a *alarm) by(due time.Time) {
	if due.IsZero() || !a.due.IsZero() && !due.Before(a.due) {
		return
	}
	a.due = due
	// Under synctest and the race detector, Go 1.26 can crash on a timer that is
	// due as it is set.
	wait := max(time.Until(due), 1)
	if self := a.self; a.timer == nil {
		a.timer = runqueue.AfterFunc(wait, func() { self.Post(alarmRang{}) })
	} else {
		a.timer.Reset(wait)
	}
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}

// setClocks tells the parts the time, which they never read themselves.
func (r *rank) setClocks() {
	now := r.clock.Now()
	if now.IsZero() {
		now = time.Now()
	} else {
		now = now.Add(time.Since(now)) // half the cost of time.Now, which also reads the date
	}
	if r.clock.Set(now); r.epoch != nil {
		r.epoch.clock.Set(now)
	}
}

func (r *rank) setAlarm() {
	if r.alarm.by(r.clock.Next()); r.epoch != nil {
		r.alarm.by(r.epoch.clock.Next())
	}
}

// onAlarm treats each timer that is due as a message of its own.
func (r *rank) onAlarm() {
	for r.clock.FireNext() || r.epoch != nil && r.epoch.clock.FireNext() {
		r.followUp()
	}
	r.alarm.due = time.Time{}
}
