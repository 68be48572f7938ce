package root

import (
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/roster"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// effects carries out the roster's decisions.
type effects struct{ *root }

func (e effects) Send(to roster.Addr, frame *wire.Frame, payload []byte) { e.send(to, frame, payload) }

func (e effects) Formed(m messages.Formed) {
	e.log.Post(e.log.Info().Uint64("epoch", m.Epoch), "the epoch has formed")
	if e.watched {
		e.outbox.TellParent(e.roster.Lineup())
	}
	e.outbox.TellParent(m)
}

func (e effects) Aborted(m messages.Aborted) {
	e.log.Post(e.log.Info().Uint64("epoch", m.Epoch).Err(m.Err), "the epoch is poisoned")
	e.outbox.TellParent(m)
}

func (e effects) Closed(m messages.Closed) { e.outbox.TellParent(m) }

func (e effects) Finished(m messages.Finished) { e.outbox.TellParent(m) }

func (e effects) Needed(m rootctl.Needed) { e.tellSupervisor(m) }

func (e effects) Absent(m rootctl.Absent) {
	e.log.Post(e.log.Info().Int("rank", m.Member.Rank), "a rank without a link holds up the job")
	e.tellSupervisor(m)
}

func (e effects) Unresponsive(m messages.Unresponsive) {
	e.log.Post(e.log.Warn().Str("member", fault.Who(m.Member)), "a silent rank holds up the job")
	e.outbox.TellParent(m)
}

func (e effects) Seated(m rootctl.Seated) { e.tellSupervisor(m) }

func (e effects) Released(m rootctl.Released) {
	e.log.Post(e.log.Info().Str("member", fault.Who(m.Member)), "a rank leaves as planned")
	e.tellSupervisor(m)
}

func (e effects) Evicted(m rootctl.Evicted, addr roster.Addr) {
	e.log.Post(e.log.Warn().Str("why", m.Why), "a rank is evicted")
	if e.supervised && addr != (roster.Addr{}) && !e.stopping {
		e.collectStacks(m, addr)
	} else {
		e.tellSupervisor(m)
	}
}

func (e effects) ResizeWanted(why string) {
	e.log.Post(e.log.Info(), "waiting for the ranks to call AllowResize: "+why)
}

// WakeAt may wake the roster early, and it then asks again.
func (e effects) WakeAt(due time.Time) {
	if e.stopping || !e.wakeAt.IsZero() && !due.Before(e.wakeAt) {
		return
	}
	e.wakeAt = due
	if self, wait := e.self, max(time.Until(due), 1); e.alarm == nil {
		e.alarm = time.AfterFunc(wait, func() { self.Post(alarmRang{}) })
	} else {
		e.alarm.Reset(wait)
	}
}

func (r *root) tellSupervisor(event any) {
	if r.supervised {
		r.outbox.TellParent(event)
	}
}
