package launch

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/messages"
)

// The restart after a second failure within steadyAfter waits, twice as long each time.
const maxBackoffDoublings = 6

var errResize = errors.New("the job is changing its size")

// attempts is the conductor under --restart all. Each attempt is a job of fixed size with
// a supervisor of its own, on the workers that are present when it begins.
type attempts struct {
	h *head

	// These are about the running attempt. Change is how its machines have changed, if
	// that is why it ends, and shrunk is set if one was lost.
	adopting  int // ranks whose start the supervisor has yet to ask for
	change    string
	shrunk    bool
	finishing bool // a rank has exited with 0

	// gatheredAt is since when the workers for a next attempt have been present.
	gatheredAt          time.Time
	failedAt, notBefore time.Time
	failures            int // in a row
}

func newAttempts(h *head) *attempts {
	a := &attempts{h: h}
	if h.memory.Running {
		a.adopting = len(h.fleet.roster) * h.terms.Ranks
		a.supervise()
	}
	return a
}

func (a *attempts) ready() bool { return a.adopting == 0 }

func (a *attempts) heard(m *machine) {
	if m.working && slices.ContainsFunc(m.report.Lives, func(s lifeState) bool { return s.CutOff && m.lives[s.Order.Slot].is(s) }) {
		a.resize("the launcher on "+m.String()+" was out of touch, and has killed its ranks", true)
	}
	m.passExits()
}

// candidates returns the workers for the next attempt. Those of the last come first.
func (a *attempts) candidates() []*machine {
	f := &a.h.fleet
	kept := slices.DeleteFunc(slices.Clone(f.roster), func(m *machine) bool { return !m.present() })
	all := slices.Concat(kept, f.those(func(m *machine) bool { return m.present() && !slices.Contains(f.roster, m) }))
	return all[:min(len(all), a.h.nodes.Max)]
}

// gathered reports whether to stop waiting for more workers than these.
func (a *attempts) gathered(next []*machine, now time.Time) bool {
	if a.gatheredAt.IsZero() {
		a.gatheredAt = now
	}
	return len(next) == a.h.nodes.Max || now.Sub(a.gatheredAt) >= a.h.terms.VacancyTimeout
}

func (a *attempts) step(now time.Time) {
	h, next := a.h, a.candidates()
	if h.cancel == nil {
		// Others are waited for at the first attempt, and in the place of one that was lost.
		short := len(h.fleet.roster) == 0 || a.shrunk && len(next) < len(h.fleet.roster)
		if h.waitsFor != "" || len(next) < h.nodes.Min {
			a.gatheredAt = time.Time{}
		} else if (!short || a.gathered(next, now)) && !now.Before(a.notBefore) {
			a.begin(next)
		}
		return
	}
	// A worker kills its ranks within FailureTimeout of the end of its link.
	fence := h.terms.FailureTimeout + h.terms.FailureTimeout/4 + 2*tick
	for node, m := range h.fleet.roster {
		switch {
		case !a.ready() || !m.anyLife(func(*headLife) bool { return true }):
		case m.link == nil && (m.gone || now.Sub(m.awayAt) >= fence):
			loss := m.loss()
			h.noteLost(fmt.Sprintf("lost: %s of attempt %d %v", ranges.Of(a.ranksOf(node)...).Named(), h.memory.Attempt, loss))
			a.resize("lost the launcher on "+m.String(), true)
			for _, life := range m.lives {
				if !life.ended {
					life.end(loss)
				}
			}
		case m.report.Leaving:
			a.resize("the launcher on "+m.String()+" leaves", false)
		}
	}
	for _, m := range h.fleet.those(func(m *machine) bool { return m.present() && !slices.Contains(next, m) }) {
		m.waitAsSurplus(h.nodes)
	}
	newcomers := slices.DeleteFunc(slices.Clone(next), func(m *machine) bool { return m.working })
	if len(next) <= len(h.fleet.roster) || a.finishing || h.memory.Finished {
		a.gatheredAt = time.Time{}
	} else if a.gathered(next, now) {
		a.resize("making room for "+launchersOn(newcomers), false)
	}
}

func (a *attempts) ranksOf(node int) (ranks []int) {
	for slot := range a.h.terms.Ranks {
		ranks = append(ranks, node*a.h.terms.Ranks+slot)
	}
	return ranks
}

// resize ends the attempt because its machines have changed.
func (a *attempts) resize(why string, shrunk bool) {
	if a.h.cancel == nil {
		return
	}
	if a.change == "" || shrunk && !a.shrunk {
		a.change = why
	}
	if a.shrunk = a.shrunk || shrunk; a.h.memory.Running {
		a.h.memory.Running = false // or the next head would take a stopped rank's exit for success
		a.h.remember()
		a.h.cancel(errResize)
	}
}

func (a *attempts) begin(next []*machine) {
	h, first := a.h, next[0]
	if first.report.MasterPort == 0 {
		h.end(failure("the job failed: %s has no free port for MASTER_PORT", launchersOn(next[:1])))
		return
	}
	if len(h.fleet.roster) > 0 {
		h.memory.Attempt++
	}
	for _, m := range h.fleet.machines {
		m.working = false
		clear(m.lives)
	}
	h.memory.Roster, h.memory.Running, h.memory.Finished = h.fleet.enrol(next), true, false
	h.memory.Layout = layout{Nodes: len(next), MasterAddr: masterAddr(first.identity), MasterPort: first.report.MasterPort, Restarts: h.memory.Charged}
	h.remember()
	size := len(next) * h.terms.Ranks
	line := fmt.Sprintf("attempt %d has %d ranks on %d of %d hosts, with rank 0 on %s", h.memory.Attempt, size, len(next), h.nodes.Max, first.Host)
	if size == h.story.size {
		h.notify(line)
	} else {
		h.announce(line)
		h.story.resized(0, allRanks(size), line)
	}
	a.supervise()
}

func (a *attempts) supervise() {
	h := a.h
	a.change, a.shrunk, a.finishing, a.gatheredAt = "", false, false, time.Time{}
	for _, m := range h.fleet.roster {
		m.working, m.surplus = true, false
	}
	h.story.attempt = h.memory.Attempt
	cfg := supervisor.Config{Size: len(h.fleet.roster) * h.terms.Ranks, Member: attemptMember{a}, Policy: supervisor.RestartNever}
	h.supervise(cfg, func(event any) {
		if exit, ok := event.(messages.MemberExited); ok && exit.Err == nil && !exit.Stopped {
			a.finishing = true
		}
	}, a.conclude)
}

// conclude ends the job, or lets step begin another attempt.
func (a *attempts) conclude(v messages.Verdict) {
	h, now := a.h, time.Now()
	a.adopting, a.gatheredAt, h.memory.Running = 0, time.Time{}, false
	if leaving := slices.IndexFunc(h.fleet.roster, func(m *machine) bool { return m.report.Leaving }); leaving >= 0 && a.change == "" {
		a.change = "the launcher on " + h.fleet.roster[leaving].String() + " leaves" // its ranks have had the signal too
	}
	// Ranks that fail beside a machine that goes have most likely failed for that.
	cause, charged := a.change, len(a.candidates()) < h.nodes.Min
	if cause == "" && v.Culprit != nil {
		cause, charged = describe(*v.Culprit), true
		h.story.blamed(v.Culprit)
	} else if !a.shrunk {
		h.story.planned()
	}
	v.Restarts = h.memory.Attempt
	switch {
	case v.Err == nil, cause == "":
	case h.interrupt != nil:
		v.Err, v.Culprit = *h.interrupt, nil
	case v.Culprit != nil && errors.Is(v.Culprit.Err, messages.ErrCannotStart):
	case !charged:
		a.restart(0, cause+"; all ranks start again, which costs no restart")
		return
	case h.memory.Charged < h.terms.MaxRestarts:
		h.memory.Charged++
		a.backOff(now)
		a.restart(max(a.notBefore.Sub(now), 0), fmt.Sprintf("%s; restart %d of %d: all ranks", cause, h.memory.Charged, h.terms.MaxRestarts))
		return
	default:
		if v.Reason = fmt.Sprintf("the restart limit of %d is reached", h.terms.MaxRestarts); a.change != "" {
			v.Err, v.Culprit = fmt.Errorf("the job failed%s; %s: %s, which leaves too few", afterRestarts(v.Restarts), v.Reason, cause), nil
		}
	}
	end := judge(v)
	if end.Event.Restarts = new(h.memory.Charged); v.Culprit != nil {
		end.Event.Attempt = new(h.memory.Attempt)
	}
	end.Lines = append(end.Lines, h.memory.Lost...)
	h.end(end)
}

func (a *attempts) restart(delay time.Duration, line string) {
	h := a.h
	h.remember()
	h.announce(line)
	h.story.restarted(h.memory.Charged, allRanks(h.story.size), delay, line)
}

func (a *attempts) backOff(now time.Time) {
	if now.Sub(a.failedAt) >= steadyAfter {
		a.failures = 0
	}
	if a.failures > 0 {
		a.notBefore = now.Add(supervisor.DefaultBackoff << min(a.failures-1, maxBackoffDoublings))
	}
	a.failures, a.failedAt = a.failures+1, now
}

// attemptMember is the supervisor's Member in one attempt.
type attemptMember struct{ *attempts }

// OwnsRoot implements poolctl.Exclusive.
func (attemptMember) OwnsRoot() {}

func (a attemptMember) Start(_ actor.Context, seat supervisor.Seat, exit func(error)) supervisor.Handle {
	h := a.h
	h.mu.Lock()
	defer h.mu.Unlock()
	node, slot := seat.Rank/h.terms.Ranks, seat.Rank%h.terms.Ranks
	m := h.fleet.roster[node]
	life := &headLife{mu: &h.mu, machine: m, exit: exit, lifeOrder: lifeOrder{
		order: order{Rank: seat.Rank, Attempt: h.memory.Attempt, StartID: seat.StartID},
		Slot:  slot, Size: seat.Size, Layout: h.memory.Layout, Seat: seat.Rank,
	}}
	life.Layout.Node, m.lives[slot] = node, life
	if m.touch(); a.adopting == 0 {
		return life
	}
	for _, state := range m.report.Lives {
		if state.Order.Slot == slot && state.Order.Attempt == h.memory.Attempt {
			life.StartID = state.Order.StartID
		}
	}
	if a.adopting--; a.adopting == 0 {
		for _, m := range h.fleet.roster {
			a.heard(m)
		}
		h.fleet.touchAll()
	}
	return life
}
