package sim

import (
	"context"
	"fmt"
	"math"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/memnet"
)

const (
	rootPort = 7000
	// lastRound ends with every rank closing.
	lastRound = math.MaxInt32
	// patience bounds each wait for the job as a whole. It outlasts several
	// epochs that each need a time-out to fail.
	patience = 20 * failureTimeout
	// maxFormings is far more than the faults and the sabotage of a run can cause.
	maxFormings = 100
)

// job is one run. It plays the scheduler, and keeps the history to judge by.
type job struct {
	*plan
	*trace
	net         *memnet.Network
	id          muster.ID
	machines    []*machine
	rootMachine *machine // among the machines only if the root is hosted
	root        *muster.Root
	rootDown    atomic.Bool
	ctx         context.Context
	cancel      context.CancelFunc
	abortedAt   atomic.Int64 // a time.Duration
	silent      atomic.Bool  // everything has been closed for some time

	mu         sync.Mutex
	dice       dice
	unused     []*actor.ActorSystem
	round      int
	roundEnded chan struct{}
	running    int // lives that have not returned, or are about to start
	endpoints  []*muster.Endpoint
	lastChecks []func()
	memory     map[string]string
	history
}

func newJob(p *plan, unused []*actor.ActorSystem, log *trace) *job {
	j := &job{
		plan: p, trace: log, unused: unused,
		net:        memnet.New(p.net),
		dice:       newDice(p.seed, 1),
		roundEnded: make(chan struct{}),
		memory:     map[string]string{},
	}
	j.abortedAt.Store(int64(forever))
	j.ctx, j.cancel = context.WithCancel(context.Background())
	for i, ranks := range p.machines {
		j.machines = append(j.machines, &machine{name: fmt.Sprint("m", i), addr: testAddr(i), ranks: ranks})
	}
	j.rootMachine = j.machines[0]
	if !p.hostedRoot {
		j.rootMachine = &machine{name: "root", addr: testAddr(100)}
	}
	var err error
	if j.id, err = muster.NewID(netip.AddrPortFrom(j.rootMachine.addr, rootPort).String(), newSecret()); err != nil {
		panic(err)
	}
	if p.encrypted {
		j.id = j.id.WithEncryption()
	}
	return j
}

// testAddr returns an address from the range that RFC 5737 keeps for examples.
func testAddr(i int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(100 + i)}) }

func (j *job) locked(f func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	f()
}

// remember lets ranks compare notes behind muster's back. It returns the first
// value given for a key, and whether there was an earlier one.
func (j *job) remember(key, value string) (first string, known bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if first, known = j.memory[key]; known {
		return first, true
	}
	j.memory[key] = value
	return value, false
}

func (j *job) run() {
	rootDelay := j.dice.upTo(10 * time.Millisecond)
	j.locked(func() {
		for _, m := range j.machines {
			for _, rank := range m.ranks {
				j.startLifeAfter(j.dice.upTo(10*time.Millisecond), m, rank)
			}
		}
	})
	if !j.hostedRoot {
		time.Sleep(rootDelay)
		j.startRoot()
	}
	j.injectFaults()
	switch {
	case !j.settle():
	case j.rootAborts:
		j.abort()
	default:
		j.finish()
	}
	j.locked(referee{j}.judge)
	j.tearDown()
}

// settle waits for an epoch that outlives every time-out that a fault has started.
func (j *job) settle() bool {
	for deadline := now() + patience; j.await(deadline-now(), j.idle); {
		var sessions int
		j.locked(func() { sessions = len(j.sessions) })
		if !j.await(failureTimeout+time.Second, func() bool { return !j.idle() || len(j.sessions) != sessions }) {
			return true
		}
	}
	if !j.failed() {
		j.violate("recovery", "no healthy epoch %v after the last fault; calls that have not returned:%s", patience, j.waiting())
	}
	return false
}

// finish plays the last round, and checks that every rank comes to a good end.
func (j *job) finish() {
	j.startRound(lastRound)
	switch d := newDice(j.seed, 2); {
	case j.lateCrash && j.useRun && d.oneIn(2):
		select {
		case <-j.net.AfterWrites(1 + d.IntN(30*j.size*j.stages)):
			j.interrupt(d)
		case <-time.After(promptly):
		}
	case j.lateCrash:
		j.processOn(pick(d, j.machines...)).CrashAtWrite(1 + d.IntN(30*j.stages))
	}
	// Who arrives after some ranks have closed waits for a supervisor to end the
	// job, unless a root that outlives the ranks knows that Run has finished.
	// So does a further Run that has lost a rank, which nobody may replace.
	mayWait := j.lateCrash && (!j.useRun || j.hostedRoot || j.stages > 1)
	if mayWait && j.await(patience, func() bool { return j.closing }) {
		j.await(2*failureTimeout, func() bool { return j.running == 0 })
		return
	}
	// Each life that fails is replaced, so none is left only when all ranks succeed.
	if !j.await(patience, func() bool { return j.running == 0 }) {
		j.violate("recovery", "the job does not finish; calls that have not returned:%s", j.waiting())
	}
}

func (j *job) tearDown() {
	j.note("job", "tearing down")
	j.cancel()
	if !j.await(patience, func() bool { return j.running == 0 }) {
		j.violate("returns", "calls outlast their contexts:%s", j.waiting())
	}
	for _, endpoint := range j.endpoints {
		if err := j.call("job", "close an endpoint", endpoint.Close); err != nil {
			j.violate("errors", "closing an endpoint: %v", err)
		}
	}
	if !j.hostedRoot {
		j.closeRoot()
	}
	for _, open := range j.net.Unclosed() {
		j.violate("leaks", "the %s is still open", open)
	}
	time.Sleep(2 * failureTimeout)
	j.silent.Store(true)
	time.Sleep(2 * failureTimeout)
	for _, check := range j.lastChecks {
		check()
	}
}

// await reports whether a condition, which runs under j.mu, comes true in time.
func (j *job) await(limit time.Duration, condition func() bool) (met bool) {
	for deadline := now() + limit; ; time.Sleep(50 * time.Millisecond) {
		j.locked(func() { met = condition() })
		if met || now() >= deadline {
			return met
		}
	}
}

// idle reports whether all ranks are in one healthy epoch and have played the
// current round, with no process left outside.
func (j *job) idle() bool {
	formings := map[*forming]int{}
	for _, l := range j.lives {
		if !l.alive() {
			continue
		}
		s := l.session
		if s == nil || s.played != j.round || s.world.Err() != nil {
			return false
		}
		formings[s.forming]++
	}
	for _, ranks := range formings {
		return len(formings) == 1 && ranks == j.size
	}
	return false
}

// noteForming stops a job that forms again and again, for which the fake clock
// would hardly move. It needs j.mu.
func (j *job) noteForming(epoch uint64) {
	j.formings = append(j.formings, &forming{serial: len(j.formings), epoch: epoch, at: now()})
	if len(j.formings) == maxFormings {
		j.violate("recovery", "the group has formed %d times", maxFormings)
		j.cancel()
	}
}

func (j *job) startRound(round int) {
	j.locked(func() {
		j.round = round
		close(j.roundEnded)
		j.roundEnded = make(chan struct{})
	})
}

func (j *job) startRoot() {
	var p *process
	j.locked(func() { p = j.startProcess(j.rootMachine) })
	var err error
	j.root, err = muster.NewRoot(muster.RootConfig{
		ID: j.id, Logger: p.logger(j.trace, "root"), System: p.system,
		Net: muster.NetSettings{Transport: p},
	})
	if err != nil {
		panic(fmt.Sprintf("seed %d: %v", j.seed, err))
	}
}

func (j *job) closeRoot() {
	if err := j.call("root", "close", j.root.Close); err != nil {
		j.violate("errors", "closing the root: %v", err)
	}
}
