package launch

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/cmd/muster/internal/uplink"
	"github.com/muster/muster/internal/environ"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/netio"
)

const (
	// probeGap is the time between two probes of a worker that is away.
	probeGap = 250 * time.Millisecond
	// farewellWait is how long a head stays for its workers to take the outcome.
	farewellWait = 2 * time.Second
)

// head leads a job whose machines come and go. It decides whether it may have the job
// at all, and leaves the running of it to a conductor.
type head struct {
	instance string
	nodes    Span
	port     *uplink.Port
	root     root.Config
	say      func(lines ...string)
	records  *records
	began    time.Time
	woken    bell
	done     chan struct{}

	mu        sync.Mutex
	fleet     fleet
	terms     terms
	termsFrom identity
	memory    memory
	reigns    bool // it has the job
	conductor conductor
	story     chronicle
	// waitsFor completes "waiting for …", which has been so since waitingAt.
	waitsFor  string
	waitingAt time.Time
	interrupt *interrupt
	cancel    context.CancelCauseFunc // ends the running supervisor; nil without one
	// outcome is for the workers too, and ending for this process.
	outcome, ending *outcome
}

// A conductor runs the job on a head's machines. Its methods get the head's lock.
type conductor interface {
	// step follows any change, and each tick.
	step(now time.Time)
	// heard follows a worker's report.
	heard(*machine)
	// ready reports whether it has adopted the processes of an earlier head.
	ready() bool
}

func openHead(id messages.ID, listen string, nodes Span, s environ.Settings, log zerolog.Logger, say func(...string), records *records) (*head, error) {
	net := netio.Settings{Family: s.Net.Family}
	port, err := uplink.Listen(netio.Config{ID: id, Settings: net, Logger: log}, listen)
	if err != nil {
		return nil, err
	}
	net.Transport = port.Ranks()
	return &head{
		instance: rand.Text(), nodes: nodes, port: port, root: root.Config{ID: id, Net: net, Logger: rootLogger(log)}, say: say, records: records,
		began: time.Now(), woken: newBell(), done: make(chan struct{}), fleet: fleet{byInstance: map[string]*machine{}},
	}, nil
}

// run returns the job's outcome, or why this head has given the job up.
func (h *head) run() outcome {
	defer close(h.done)
	defer h.port.Close()
	go h.accept()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	var endedAt time.Time
	for {
		h.mu.Lock()
		now := time.Now()
		if h.ending == nil {
			h.step(now)
			endedAt = now
		}
		ending := h.ending
		owed := h.outcome != nil && slices.ContainsFunc(h.fleet.machines, func(m *machine) bool { return m.link != nil })
		h.mu.Unlock()
		if ending != nil && (!owed || now.Sub(endedAt) >= farewellWait) {
			return *ending
		}
		select {
		case <-h.woken:
		case <-ticker.C:
		}
	}
}

// awaitFarewells is for a worker that hosts the head, and is about to exit.
func (h *head) awaitFarewells() {
	select {
	case <-h.done:
	case <-time.After(farewellWait):
	}
}

func (h *head) step(now time.Time) {
	h.tendMachines(now)
	if h.interrupt != nil && h.cancel == nil {
		h.end(cancelled(*h.interrupt))
		return
	}
	if !h.reigns && h.mayTakeOver(now) {
		h.takeOver()
	}
	if h.watchWait(now); h.reigns && h.ending == nil {
		h.conductor.step(now)
	}
	h.fleet.prune()
}

// tendMachines probes those that are new or away, and lets go of those that are leaving.
func (h *head) tendMachines(now time.Time) {
	staying := slices.ContainsFunc(h.fleet.machines, func(m *machine) bool { return m.present() || m.link == nil && m.working && !m.gone })
	for _, m := range h.fleet.machines {
		if !m.probing && (m.probedAt.IsZero() || m.link == nil && m.Reachable && !m.gone && now.Sub(m.probedAt) >= probeGap) {
			m.probing = true
			go h.probe(m)
		}
		switch {
		case m.link == nil || !m.report.Leaving || m.outcome != nil || h.interrupt != nil:
		case m.working && !staying:
			h.stop(interrupt{Signal: syscall.SIGTERM, Node: -1, On: "every host"})
		case !m.busy():
			m.dismiss(departed())
		}
	}
}

func (h *head) probe(m *machine) {
	answered, refused := h.port.Probe(m.Address)
	h.mu.Lock()
	defer h.mu.Unlock()
	m.probing, m.probedAt = false, time.Now()
	switch {
	case refused && m.Reachable && m.link == nil:
		m.gone, m.why = true, "its process is gone"
		h.woken.ring()
	case answered && !m.Reachable:
		if m.Reachable = true; h.reigns && slices.Contains(h.fleet.roster, m) {
			h.memory.Roster = identities(h.fleet.roster)
			h.remember()
		}
	}
}

// mayTakeOver needs every worker of the roster. If none of them is here, workers that
// know better may be on their way, and get the time to notice that their head has gone.
// A new job, which shuts out those of any other, also needs MIN workers.
func (h *head) mayTakeOver(now time.Time) bool {
	if h.memory.Job == "" && (len(h.fleet.machines) == 0 || h.shortfall() > 0) || len(h.fleet.unheard()) > 0 {
		return false
	}
	return slices.ContainsFunc(h.fleet.roster, func(m *machine) bool { return m.link != nil }) || now.Sub(h.began) >= h.terms.FailureTimeout
}

func (h *head) takeOver() {
	h.reigns, h.memory.Job = true, cmp.Or(h.memory.Job, history.NewName())
	h.records.SetJob(h.memory.Job)
	h.beginStory()
	if h.memory.Reign++; h.memory.Reign > 1 {
		h.notify("a new root has taken the job over")
	}
	h.fleet.enrol(h.fleet.roster)
	if h.remember(); h.terms.pooled() {
		h.conductor = newHeadPool(h)
	} else {
		h.conductor = newAttempts(h)
	}
}

// doubts returns the workers that keep this head from going on, since they may have
// another by now.
func (h *head) doubts() []*machine {
	if h.reigns && h.fleet.hasLoyal() {
		return nil
	}
	unheard := h.fleet.unheard()
	if len(unheard) == 0 {
		h.fleet.enrol(h.fleet.roster)
	}
	return unheard
}

// shortfall returns how many more workers the job needs. Spares count towards it.
func (h *head) shortfall() int {
	have := len(h.fleet.those(func(m *machine) bool { return m.present() || m.link != nil && h.terms.pooled() && m.busy() }))
	need := (h.nodes.Min*h.terms.Ranks + h.terms.slots() - 1) / h.terms.slots()
	return max(need-have, 0)
}

// watchWait says what the job waits for, and ends it if that lasts for NodeTimeout.
func (h *head) watchWait(now time.Time) {
	var why string
	switch doubts := h.doubts(); {
	case len(h.fleet.machines) == 0 && !h.reigns, h.interrupt != nil, h.memory.Finished && h.reigns && len(doubts) == 0:
	case len(doubts) > 0:
		why = launchersOn(doubts) + ", where the job may be going on"
	case h.shortfall() > 0 && (h.cancel == nil || h.terms.pooled()): // an attempt first comes to its end
		why = fmt.Sprintf("%d more of the launchers that --nodes %s needs", h.shortfall(), &h.nodes)
	case !h.reigns:
		why = fmt.Sprintf("any launchers of an earlier root to check in, which may take %v", h.terms.FailureTimeout)
	}
	if why != h.waitsFor && why != "" {
		h.notify("waiting for " + why)
	}
	if h.waitsFor == "" {
		h.waitingAt = now
	}
	h.waitsFor = why
	if quiet := !h.reigns && now.Sub(h.began) < h.terms.FailureTimeout; why != "" && !quiet && now.Sub(h.waitingAt) >= h.terms.NodeTimeout {
		end := failure("the job failed: it has waited %v for %s", h.terms.NodeTimeout, why)
		end.Lines = append(end.Lines, h.memory.Lost...)
		h.end(end)
	}
}

// supervise runs a supervisor. Observe and then get the head's lock.
func (h *head) supervise(cfg supervisor.Config, observe func(event any), then func(messages.Verdict)) {
	cfg.Root, cfg.Grace, cfg.Drain = h.root, h.terms.Grace, true
	cfg.Root.LastEpoch, cfg.PriorFinish = h.memory.Epoch, h.memory.Finished
	ctx, cancel := context.WithCancelCause(context.Background())
	h.cancel = cancel
	go func() {
		defer cancel(nil)
		verdict := supervisor.Run(ctx, nil, cfg, func(event any) {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.story.observe(event)
			observe(event)
			h.observe(event)
		})
		h.mu.Lock()
		defer h.mu.Unlock()
		h.cancel = nil
		then(verdict)
		h.woken.ring()
	}()
}

func (h *head) observe(event any) {
	switch e := event.(type) {
	case messages.Formed:
		h.memory.Epoch = e.Epoch
		h.remember()
	case messages.Finished:
		h.memory.Finished = true
		h.remember()
	case messages.MemberEvicted:
		h.announce(evictionLines(e)...)
		for _, m := range h.fleet.machines {
			for _, life := range m.lives {
				if life.StartID == e.StartID || e.Member.Rank >= 0 && life.Rank == e.Member.Rank && life.Attempt == h.memory.Attempt {
					m.stacks = append(m.stacks, stacks{e.Member.Rank, life.Attempt, stacksOf(e).Text})
					m.touch()
				}
			}
		}
	}
}

// remember passes a change of the memory on to the workers.
func (h *head) remember() {
	h.memory.Version++
	h.fleet.touchAll()
}

func (h *head) noteLost(line string) {
	h.memory.Lost = lastLost(append(slices.Clip(h.memory.Lost), line))
	h.remember()
}

// stop has the job stop on every host.
func (h *head) stop(i interrupt) {
	if h.interrupt == nil {
		if h.interrupt = &i; h.cancel != nil {
			h.cancel(i)
		}
		h.fleet.touchAll()
	}
}

func (h *head) end(o outcome) {
	if h.ending == nil {
		o = h.records.seal(o)
		h.outcome, h.ending = &o, &o
		h.fleet.touchAll()
	}
}

// abdicate ends this head, but not the job, which the workers keep for the next.
func (h *head) abdicate(o outcome) {
	h.ending = cmp.Or(h.ending, new(o.leaving()))
	h.woken.ring()
}
