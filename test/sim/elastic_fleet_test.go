package sim

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/memnet"
)

// rootName stands for a DNS name: each host's resolver says where it leads.
var rootName = netip.AddrPortFrom(testAddr(99), rootPort).String()

// fleet is one run of an elastic job. It plays the scheduler.
type fleet struct {
	*elasticPlan
	*trace
	net    *memnet.Network
	id     muster.ID
	ctx    context.Context
	cancel context.CancelFunc
	silent atomic.Bool

	mu         sync.Mutex
	dice       dice
	unused     []*actor.ActorSystem
	lastChecks []func()
	machines   []*machine // all that there have been
	hosts      []*machine // those that take new workers
	workers    []*worker
	running    int // goroutines of workers and faults
	// replacing is unset once the job is to finish, and finishing set soon after.
	replacing, finishing bool
	rootSide
	overseer overseer
	ledger   ledger
}

func newFleet(p *elasticPlan, unused []*actor.ActorSystem, log *trace) *fleet {
	f := &fleet{elasticPlan: p, trace: log, unused: unused, net: memnet.New(p.net), dice: newDice(p.seed, 15), replacing: true}
	f.ctx, f.cancel = context.WithCancel(context.Background())
	f.overseer.fleet, f.ledger.fleet = f, f
	var err error
	if f.id, err = muster.NewID(rootName, newSecret()); err != nil {
		panic(err)
	}
	if p.encrypted {
		f.id = f.id.WithEncryption()
	}
	for range p.hosts {
		f.hosts = append(f.hosts, f.newMachine())
	}
	return f
}

func (f *fleet) locked(do func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	do()
}

// after does something later, under f.mu, unless the run is over by then. It needs f.mu.
func (f *fleet) after(wait time.Duration, do func()) {
	f.running++
	go func() {
		nap(f.ctx, wait)
		f.locked(func() {
			if f.running--; f.ctx.Err() == nil {
				do()
			}
		})
	}()
}

func nap(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}

// await reports whether a condition, which runs under f.mu, comes true in time.
func (f *fleet) await(limit time.Duration, condition func() bool) (met bool) {
	for deadline := now() + limit; !met && now() < deadline; time.Sleep(stepTime / 2) {
		f.locked(func() { met = condition() })
	}
	return met
}

func (f *fleet) newMachine() *machine {
	m := &machine{name: fmt.Sprint("m", len(f.machines)), addr: testAddr(len(f.machines))}
	f.machines = append(f.machines, m)
	return m
}

// newProcess returns nil if the run has had too many. It needs f.mu.
func (f *fleet) newProcess(m *machine, hear func(event any)) *process {
	if len(f.unused) == 0 {
		f.violate("recovery", "processes keep failing: %d have been started", f.mostProcesses())
		f.cancel()
		return nil
	}
	p := &process{Process: f.net.Start(m.addr), machine: m, system: f.unused[0]}
	if f.unused = f.unused[1:]; f.encrypted {
		p.secrecy = f.trace
	}
	f.lastChecks = append(f.lastChecks, parent{f.trace, p, p.system, hear}.watch(&f.silent))
	return p
}

// resolver is a process's Transport. It looks the root's name up, and listens on a port
// that tells the process from every other.
type resolver struct {
	*process
	fleet *fleet
	port  int
}

func (r resolver) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if address == rootName {
		r.fleet.locked(func() { address = netip.AddrPortFrom(r.fleet.rootFor(r.machine).addr, rootPort).String() })
	}
	return r.process.Dial(ctx, network, address)
}

func (r resolver) Listen(network, address string) (net.Listener, error) {
	port := r.port
	if address == rootName {
		port = rootPort
	}
	return r.process.Listen(network, netip.AddrPortFrom(r.machine.addr, uint16(port)).String())
}

// living needs f.mu.
func (f *fleet) living() []*worker {
	return slices.DeleteFunc(slices.Clone(f.workers), func(w *worker) bool { return !w.alive() })
}

func (f *fleet) run() {
	f.locked(func() {
		if f.named = f.hosts[0]; !f.hostedRoot {
			f.named = f.newMachine()
			f.after(f.dice.upTo(10*time.Millisecond), func() { f.startRoot(f.named) })
		}
		for slot := range len(f.wants) - f.latecomers {
			f.after(f.dice.upTo(10*time.Millisecond), func() { f.fill(slot) })
		}
	})
	f.inject(f)
	if f.settle() {
		f.finish()
	}
	f.tearDown()
}

// settle fills every slot, and reports whether the job then comes to rest in an epoch.
func (f *fleet) settle() bool {
	f.locked(func() {
		for slot := range f.wants {
			f.fill(slot)
		}
		f.ledger.calmFrom = now()
	})
	var unrest string
	limit := 2 * patience // a seat may back off for a minute
	if f.await(limit, func() bool {
		unrest = f.ledger.unrest()
		return unrest == "" || f.ledger.mayWait() && now() > f.ledger.calmFrom+patience/2 || f.ledger.void || f.failed()
	}) && unrest == "" {
		return true
	}
	var waiter *worker
	f.locked(func() {
		switch {
		case f.ledger.void || f.failed():
		case f.ledger.mayWait():
			waiter = pick(f.dice, f.living()...)
		default:
			f.violate("recovery", "%v after the last fault, %s; calls that have not returned:%s", limit, unrest, f.waiting())
		}
	})
	if waiter != nil {
		f.total.count("jobs that rule 23 keeps waiting")
		waiter.askWhy()
	}
	return false
}

func (f *fleet) finish() {
	f.note("job", "finishing")
	finishes := max(f.runs, 1)
	f.locked(func() {
		f.replacing, f.finishing = false, true
		if f.hostedRoot && !slices.ContainsFunc(f.ledger.latest.workers, (*worker).hostsRoot) {
			finishes = 1 // a spare has no further Run, and takes its root with it
		}
	})
	// A spare may not hear of the end from a root that stops with its rank.
	over := func() bool {
		return !slices.ContainsFunc(f.living(), func(w *worker) bool { return !f.hostedRoot || w.epoch != nil && w.epoch.healthy() }) &&
			f.ledger.finishes >= finishes
	}
	if !f.await(patience, over) {
		f.violate("recovery", "the job does not finish; calls that have not returned:%s", f.waiting())
	}
	f.total.count("jobs finished")
}

func (f *fleet) tearDown() {
	f.note("job", "tearing down")
	f.cancel()
	if !f.await(patience, func() bool { return f.running == 0 }) {
		f.violate("returns", "calls outlast their contexts:%s", f.waiting())
	}
	time.Sleep(2 * failureTimeout)
	for _, open := range f.net.Unclosed() {
		f.violate("leaks", "the %s is still open", open)
	}
	f.silent.Store(true)
	time.Sleep(2 * failureTimeout)
	for _, check := range f.lastChecks {
		check()
	}
}
