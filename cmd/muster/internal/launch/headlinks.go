package launch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/muster/muster/cmd/muster/internal/jobs"
	"github.com/muster/muster/cmd/muster/internal/uplink"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/netio"
)

func (h *head) accept() {
	for {
		link, err := h.port.Accept()
		if err != nil {
			return
		}
		go h.serve(link)
	}
}

// serve deals with one link, until it ends.
func (h *head) serve(link *uplink.Link) {
	defer link.Close()
	var first workerReport
	if link.Send(headOrders{Head: h.instance}) != nil || link.Receive(&first) != nil {
		return
	}
	m, changed, answer := h.welcome(link, first)
	if m == nil {
		if link.Send(answer) == nil {
			defer time.AfterFunc(farewellWait, link.Close).Stop()
			for err := error(nil); err == nil; { // to hang up first could discard the answer
				err = link.Receive(&first)
			}
		}
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go changed.each(ctx, func() error { return link.Send(h.ordersFor(m)) })
	for {
		var r workerReport
		err := link.Receive(&r)
		if !h.hear(m, link, r, err) {
			return
		}
	}
}

// welcome takes a worker in, or else returns the only answer that the link gets.
func (h *head) welcome(link *uplink.Link, r workerReport) (*machine, bell, headOrders) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r.Inquiry {
		census := h.fleet.census()
		census.LaunchersWaitFor = h.waitsFor
		return nil, nil, headOrders{Census: census}
	}
	if h.outcome != nil {
		return nil, nil, headOrders{Outcome: h.outcome}
	}
	now := time.Now()
	if err := h.admit(r, now); err != nil {
		h.sayHere(fmt.Sprintf("refused the launcher on %s: %v", r.Identity, err))
		return nil, nil, headOrders{Outcome: new(failure("refused by the root: %v", err).leaving())}
	}
	if h.reigns && r.Memory.Reign >= h.memory.Reign && r.Memory.newerThan(&h.memory) {
		h.abdicate(failure("another root has taken the job over, says the launcher on %s", r.Identity))
		link.Close()
		return nil, nil, headOrders{}
	}
	m := h.fleet.find(r.Identity, now)
	if m.link != nil {
		m.link.Close()
	}
	m.link, m.changed, m.gone, m.history = link, newBell(), false, r.History
	h.sayHere("the launcher on " + m.String() + " has checked in")
	if h.waitsFor != "" {
		m.note("waiting for " + h.waitsFor)
	}
	h.take(m, r)
	return m, m.changed, headOrders{}
}

// admit says why a worker cannot be part of the job. Until the head has the job, it
// learns that from the workers, and believes those that remember one before the others.
func (h *head) admit(r workerReport, now time.Time) error {
	t := r.Terms
	switch {
	case r.Memory == nil || !t.possible(h.nodes.Max) || !r.Memory.possible(t, h.nodes.Max):
		return errors.New("its report makes no sense")
	case t.Nodes.String() != h.nodes.String():
		return fmt.Errorf("the launcher on %s has --nodes %s, but the root has --nodes %s", r.Identity, &t.Nodes, &h.nodes)
	case len(h.fleet.machines) >= h.nodes.Max+maxMachines && h.fleet.byInstance[r.Identity.Instance] == nil:
		return fmt.Errorf("%d launchers are waiting already", maxMachines)
	case r.Memory.Job != "" && h.memory.Job != "" && r.Memory.Job != h.memory.Job:
		return fmt.Errorf("the launcher on %s is of another job, which an earlier root at this address had", r.Identity)
	}
	disagreement := func(who identity, theirs terms) error {
		if a, b := theirs.differ(h.terms); a != "" {
			return fmt.Errorf("the launcher on %s has %s, but the one on %s has %s", who, a, h.termsFrom, b)
		}
		return nil
	}
	if h.memory.Job == "" && (r.Memory.Job != "" || len(h.fleet.machines) == 0) {
		h.terms, h.termsFrom = t, r.Identity
		for _, m := range h.fleet.machines {
			if err := disagreement(m.identity, m.report.Terms); err != nil {
				m.dismiss(failure("refused by the root: %v", err))
			}
		}
	}
	if err := disagreement(r.Identity, t); err != nil {
		return err
	}
	if !h.reigns && r.Memory.newerThan(&h.memory) {
		h.memory, h.fleet.roster = *r.Memory, nil
		for _, who := range h.memory.Roster {
			h.fleet.roster = append(h.fleet.roster, h.fleet.find(who, now))
		}
	}
	return nil
}

// hear takes in a report or the end of a link, and reports whether the link goes on.
func (h *head) hear(m *machine, link *uplink.Link, r workerReport, err error) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case m.link != link:
		return false
	case err == nil:
		h.take(m, r)
		return true
	}
	m.link, m.awayAt, m.why = nil, time.Now(), plain(err)
	if errors.Is(err, io.EOF) {
		m.why = "its connection closed"
	}
	if m.gone = m.outcome != nil; !m.gone && h.outcome == nil {
		if line := fmt.Sprintf("lost touch with the launcher on %s: %s", m, m.why); m.working {
			h.notify(line)
		} else {
			h.sayHere(line)
		}
	}
	h.woken.ring()
	return false
}

func (h *head) take(m *machine, r workerReport) {
	if r.Leaving && !m.report.Leaving && m.working && h.interrupt == nil {
		h.notify("the launcher on " + m.String() + " has had SIGTERM, and is leaving")
	}
	m.report = r
	if r.Interrupt != nil && m.outcome == nil {
		bystander := h.memory.Job != "" && !m.working && !slices.Contains(h.fleet.roster, m)
		if bystander && h.interrupt == nil && r.Interrupt.On == m.String() {
			m.dismiss(outcome{Code: cancelled(*r.Interrupt).Code, Lines: []string{"this launcher was stopped while it waited; the job goes on"}})
		} else {
			h.stop(*r.Interrupt)
		}
	}
	if h.conductor != nil {
		h.conductor.heard(m)
	}
	h.woken.ring()
}

func (h *head) ordersFor(m *machine) headOrders {
	h.mu.Lock()
	defer h.mu.Unlock()
	o := headOrders{Head: h.instance, Interrupt: h.interrupt, Outcome: h.outcome, Notes: m.notes, Stacks: m.stacks}
	m.notes, m.stacks = nil, nil
	if m.outcome != nil {
		o.Outcome = m.outcome
	}
	var more bool
	if o.History, more = h.records.Read(m.history); more {
		o.Outcome = nil // the worker would leave without the rest
		m.touch()
	}
	if h.reigns && h.conductor.ready() {
		o.Memory = new(h.memory)
		for _, life := range m.lives {
			o.Lives = append(o.Lives, life.lifeOrder)
		}
	}
	return o
}

// Census asks the head of a job about its launchers and their processes. It returns
// nil if the job has none, as when muster run hosts the root, or if that does not answer.
func Census(ctx context.Context, id messages.ID, settings netio.Settings) *jobs.Census {
	dialer, err := uplink.NewDialer(netio.Config{ID: id, Settings: settings, FailureTimeout: limits.FailureTimeout})
	if err != nil {
		return nil
	}
	defer dialer.Close()
	link, err := dialer.Dial(ctx)
	if err != nil {
		return nil
	}
	defer link.Close()
	defer context.AfterFunc(ctx, link.Close)()
	var o headOrders
	if link.Receive(&o) != nil || link.Send(workerReport{Inquiry: true}) != nil || link.Receive(&o) != nil || o.Census == nil {
		return nil
	}
	o.Census.MakeHarmless()
	return o.Census
}
