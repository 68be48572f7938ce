package launch

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/cmd/muster/internal/jobs"
	"github.com/muster/muster/messages"
)

// maxMachines bounds the workers that wait, beyond the most that a job can use.
const maxMachines = 4096

// fleet is the workers that a head knows of. It needs the head's lock.
type fleet struct {
	machines   []*machine // in order of arrival
	byInstance map[string]*machine
	arrivals   int
	// roster has those of memory.Roster, in its order.
	roster []*machine
}

// find adds a worker that is new, as one that is away.
func (f *fleet) find(who identity, now time.Time) *machine {
	m := f.byInstance[who.Instance]
	if m == nil {
		m = &machine{identity: who, number: f.arrivals, awayAt: now, why: "it has not come to this root", lives: map[int]*headLife{}}
		f.machines, f.byInstance[who.Instance] = append(f.machines, m), m
		f.arrivals++
	}
	return m
}

func (f *fleet) those(match func(*machine) bool) []*machine {
	return slices.DeleteFunc(slices.Clone(f.machines), func(m *machine) bool { return !match(m) })
}

// enrol makes a new roster, and returns it as a memory has it.
func (f *fleet) enrol(roster []*machine) []identity {
	f.roster = roster
	for _, m := range roster {
		m.loyalAt = m.report.Moves
	}
	return identities(roster)
}

func identities(machines []*machine) (list []identity) {
	for _, m := range machines {
		list = append(list, m.identity)
	}
	return list
}

// prune forgets those that are away and have no part in the job.
func (f *fleet) prune() {
	f.machines = slices.DeleteFunc(f.machines, func(m *machine) bool {
		forget := m.link == nil && !m.working && !slices.Contains(f.roster, m)
		if forget {
			delete(f.byInstance, m.Instance)
		}
		return forget
	})
}

// unheard returns those of the roster that may be carrying the job on under another
// head. Time proves nothing here: that head may be just beyond a partition.
func (f *fleet) unheard() []*machine {
	return slices.DeleteFunc(slices.Clone(f.roster), func(m *machine) bool { return m.link != nil || m.gone })
}

// hasLoyal reports whether one of the roster is here that has been to no other head.
// Then no other head has the job, since it would have needed them all.
func (f *fleet) hasLoyal() bool {
	return slices.ContainsFunc(f.roster, func(m *machine) bool { return m.link != nil && m.report.Moves == m.loyalAt })
}

func (f *fleet) touchAll() {
	for _, m := range f.machines {
		m.touch()
	}
}

func (f *fleet) census() *jobs.Census {
	var c jobs.Census
	for _, m := range f.those(func(m *machine) bool { return !m.gone && m.outcome == nil }) {
		c.Launchers = append(c.Launchers, jobs.Launcher{Host: m.Host, PID: m.PID, State: m.state()})
		for _, life := range m.report.Lives {
			p := jobs.Process{Rank: life.Order.Seat, Host: m.Host, PID: life.PID, Attempt: life.Order.Attempt, Started: life.Started}
			if ordered := m.lives[life.Order.Slot]; ordered != nil {
				p.Rank = ordered.Seat
			}
			if m.link != nil && !life.End.Exited && life.PID != 0 {
				c.Processes = append(c.Processes, p)
			}
		}
	}
	slices.SortStableFunc(c.Processes, bySeat)
	return &c
}

// bySeat puts processes without one last.
func bySeat(a, b jobs.Process) int {
	if a.Rank == messages.AnyRank || b.Rank == messages.AnyRank {
		return b.Rank - a.Rank
	}
	return a.Rank - b.Rank
}

// launchersOn returns text such as "the launchers on node-b pid 977, node-c pid 41".
func launchersOn(machines []*machine) string {
	var names []string
	for _, m := range machines[:min(len(machines), maxNamed)] {
		names = append(names, m.String())
	}
	switch {
	case len(machines) == 1:
		return "the launcher on " + names[0]
	case len(machines) > maxNamed:
		names = append(names, fmt.Sprintf("and %d more", len(machines)-maxNamed))
	}
	return "the launchers on " + strings.Join(names, ", ")
}
