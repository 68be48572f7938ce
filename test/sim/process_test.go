package sim

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/memnet"
)

// machine is an address on the network, and the ranks that run there.
type machine struct {
	name    string
	addr    netip.Addr
	ranks   []int
	process *process // the newest
}

func (m *machine) String() string { return m.name }

// process is what crashes or pauses as one. After a crash its goroutines still
// have to unwind, but nothing that they do or see counts.
type process struct {
	*memnet.Process
	machine  *machine
	system   *actor.ActorSystem
	endpoint *muster.Endpoint // if it runs several ranks
	ctx      context.Context

	// alter, if set, may change each message before an actor gets it.
	alter func(message any)
	// secrecy, if set, hears of what the process sends in clear.
	secrecy *trace

	frozen, starved, logStalled stall
}

func (p *process) dead() bool {
	select {
	case <-p.Crashed():
		return true
	default:
		return false
	}
}

// processOn returns a machine's newest process, and starts it if it has none.
func (j *job) processOn(m *machine) *process {
	j.mu.Lock()
	defer j.mu.Unlock()
	if m.process == nil {
		j.startProcess(m)
	}
	return m.process
}

// startProcess needs j.mu.
func (j *job) startProcess(m *machine) *process {
	ctx, cancel := context.WithCancel(j.ctx)
	p := &process{Process: j.net.Start(m.addr), machine: m, ctx: ctx, alter: j.ageCheckIn}
	if j.encrypted {
		p.secrecy = j.trace
	}
	p.system = j.newSystem(p)
	m.process = p
	if len(m.ranks) > 1 {
		var err error
		if p.endpoint, err = muster.NewEndpoint(j.config(p, m.name)); err != nil {
			panic(fmt.Sprintf("seed %d: %v", j.seed, err))
		}
		j.endpoints = append(j.endpoints, p.endpoint)
	}
	go func() {
		defer cancel()
		select {
		case <-p.Crashed():
			j.note("fault", "%v crashes", m)
			j.locked(func() { j.bury(p) })
		case <-ctx.Done():
		}
	}()
	return p
}

func (j *job) config(p *process, who string) muster.Config {
	return muster.Config{
		ID: j.id, Size: j.size, SplitShare: j.splitShare,
		FailureTimeout: failureTimeout, MaxUnmatched: j.maxUnmatched,
		Logger: p.logger(j.trace, who), System: p.system, Endpoint: p.endpoint,
		Net: muster.NetSettings{Transport: p},
	}
}

// bury ends the lives of a process that has crashed. It needs j.mu.
func (j *job) bury(p *process) {
	for _, l := range j.lives {
		if l.process != p {
			continue
		}
		l.killedAt = min(l.killedAt, now())
		if l.succeeded { // a scheduler sees only that the whole process has failed
			l.succeeded = false
			j.startLifeAfter(time.Millisecond, p.machine, l.rank)
		}
		j.endLife(l, false)
	}
}

// endLife replaces a life that did not succeed, unless its rank has another or
// the life came too late for an aborted job. It needs j.mu.
func (j *job) endLife(l *life, succeeded bool) {
	if !l.alive() {
		return
	}
	l.endedAt, l.succeeded = now(), succeeded
	if !succeeded && !j.abortedBefore(l.bornAt) {
		j.startLifeAfter(j.dice.upTo(failureTimeout/2), l.process.machine, l.rank)
	}
}

// startLifeAfter needs j.mu.
func (j *job) startLifeAfter(wait time.Duration, m *machine, rank int) {
	j.running++
	time.AfterFunc(wait, func() {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.running--
		for _, l := range j.lives {
			if l.rank == rank && (l.alive() || l.succeeded) {
				return
			}
		}
		if j.ctx.Err() == nil {
			j.startLife(m, rank)
		}
	})
}

// startLife needs j.mu.
func (j *job) startLife(m *machine, rank int) {
	if m.process == nil || m.process.dead() {
		j.startProcess(m)
	}
	predecessors := 0
	for _, l := range j.lives {
		if l.rank == rank {
			predecessors++
		}
	}
	l := &life{
		job: j, process: m.process, rank: rank, name: fmt.Sprintf("r%d.%d", rank, predecessors),
		dice: j.dice.fork(), bornAt: now(), askedAt: now(), endedAt: forever, killedAt: forever, interruptedAt: forever,
	}
	l.ctx, l.cancel = context.WithCancel(m.process.ctx)
	j.lives = append(j.lives, l)
	j.running++
	go func() {
		err := l.live()
		j.mu.Lock()
		defer j.mu.Unlock()
		j.running--
		j.endLife(l, err == nil && !l.process.dead())
	}()
}
