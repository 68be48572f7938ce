package launch

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/cmd/muster/internal/jobs"
	"github.com/muster/muster/cmd/muster/internal/uplink"
)

// machine is what a head knows of one worker. It needs the head's lock.
type machine struct {
	identity
	number int // in order of arrival
	report workerReport

	link    *uplink.Link // nil while it is away
	changed bell
	// awayAt is when its link ended, and why says how. Gone is set once it is known to have exited.
	awayAt   time.Time
	why      string
	gone     bool
	probing  bool
	probedAt time.Time
	// loyalAt is its count of moves when this head last had it in the roster.
	loyalAt int

	working bool              // it has been given a part in the job
	surplus bool              // it has been told that there is none for it
	lives   map[int]*headLife // by its own slots, the last
	notes   []string
	stacks  []stacks
	history *history.Cursor
	outcome *outcome // its own, if it is sent away
}

// present reports whether the worker is in touch, and here to stay.
func (m *machine) present() bool { return m.link != nil && !m.report.Leaving && m.outcome == nil }

func (m *machine) touch() { m.changed.ring() }

func (m *machine) note(lines ...string) {
	if m.link != nil && len(m.notes) < maxNotes {
		m.notes = append(m.notes, lines...)
		m.touch()
	}
}

func (m *machine) dismiss(o outcome) {
	m.outcome = new(o.leaving())
	m.touch()
}

// waitAsSurplus tells a worker, once, why it has nothing to do.
func (m *machine) waitAsSurplus(nodes Span) {
	if !m.surplus {
		m.surplus = true
		m.note(fmt.Sprintf("the job has all the hosts that --nodes %s allows; waiting until one goes", &nodes))
	}
}

// anyLife looks at those that have not ended.
func (m *machine) anyLife(match func(*headLife) bool) bool {
	for _, life := range m.lives {
		if !life.ended && match(life) {
			return true
		}
	}
	return false
}

// busy reports whether a process may be running there, ordered by this head or not.
func (m *machine) busy() bool {
	return m.anyLife(func(*headLife) bool { return true }) ||
		slices.ContainsFunc(m.report.Lives, func(s lifeState) bool { return !s.End.Exited })
}

// passExits tells the supervisor of the processes that have ended, in that order.
func (m *machine) passExits() {
	for _, state := range m.report.Lives {
		if life := m.lives[state.Order.Slot]; life.is(state) && state.End.Exited && !life.ended {
			life.spared = state.End.Spared
			life.end(state.End.err())
		}
	}
}

// loss is the exit of the processes of a worker that has been given up. They still run
// if it is only cut off.
func (m *machine) loss() *remoteError {
	return &remoteError{Text: "went with the launcher on " + m.String() + ": " + m.why, Code: codeFailed, abandoned: true}
}

func (m *machine) state() string {
	switch {
	case m.link == nil:
		return jobs.Away
	case m.report.Leaving:
		return jobs.Leaving
	case m.working:
		return jobs.Working
	}
	return jobs.Waiting
}

// headLife is the supervisor's handle for a process on a machine.
type headLife struct {
	lifeOrder
	mu      *sync.Mutex // the head's
	machine *machine
	exit    func(error)
	ended   bool
	spared  bool // set before the exit
}

func (l *headLife) is(s lifeState) bool { return l != nil && l.StartID == s.Order.StartID }

func (l *headLife) end(err error) {
	l.ended, l.Judged = true, err != nil
	l.exit(err)
	l.machine.touch()
}

func (l *headLife) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	l.machine.touch()
}

func (l *headLife) Stop() { l.change(func() { l.order.Stop = true }) }
func (l *headLife) Kill() { l.change(l.kill) }

// KillFrozen implements process.Freezable. A rank that is silent along with its worker
// is not frozen but cut off, perhaps only from the head, and may be doing the job's work.
func (l *headLife) KillFrozen() {
	l.change(func() {
		if link := l.machine.link; link != nil && time.Since(link.Heard()) < l.machine.report.Terms.FailureTimeout/2 {
			l.killFrozen()
		}
	})
}

// Spared implements process.Freezable.
func (l *headLife) Spared() bool { return l.spared }
