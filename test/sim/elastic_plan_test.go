package sim

import (
	"fmt"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/memnet"
)

func TestElasticSimulation(t *testing.T) { simulateSeeds(t, drawElastic) }

func drawElastic(seed uint64) scenario { return newElasticPlan(seed) }

// elasticPlan is what a seed decides about a job that changes size.
type elasticPlan struct {
	seed                 uint64
	size, minSize, hosts int
	// wants has the Config.Rank of each first worker. Those beyond size are spares, and
	// the last latecomers arrive only as a fault.
	wants      []int
	latecomers int

	vacancyTimeout, stuckTimeout time.Duration
	hostedRoot, encrypted        bool
	runs                         int // how often each worker calls Run; 0 for Join and Rejoin
	allowsResize                 bool
	startsCalls                  bool // where it could make blocking ones
	copies                       int  // of each checkpoint, or 0 for none

	// A supervisor always tells the root who has died. It may also know who lives, and
	// tell a new root the last epoch.
	supervised, knowsLiving, knowsEpoch bool

	net    memnet.Config
	faults []elasticFault
	inject func(*fleet) // returns once the faults are over
}

func newElasticPlan(seed uint64) *elasticPlan {
	d := newDice(seed, 14)
	p := &elasticPlan{
		seed:           seed,
		inject:         (*fleet).injectFaults,
		size:           pick(d, 2, 3, 3, 4, 4, 5, 6),
		hosts:          1 + d.IntN(4),
		vacancyTimeout: pick(d, time.Nanosecond, time.Second, 5*time.Second),
		stuckTimeout:   pick(d, 0, failureTimeout/4, 3*failureTimeout/2),
		encrypted:      encrypts(seed),
		hostedRoot:     d.oneIn(6),
		runs:           pick(d, 0, 1, 1, 2),
		allowsResize:   !d.oneIn(4),
		startsCalls:    d.oneIn(3),
		copies:         pick(d, 0, 0, 0, 0, 1, 2, 2, 3),
		knowsLiving:    d.oneIn(2),
		knowsEpoch:     d.oneIn(2),
		net:            memnet.Config{Seed: seed, Delay: pick(d, 0, 50*time.Microsecond, 2*time.Millisecond)},
	}
	p.minSize = 1 + d.IntN(p.size)
	p.supervised = !p.hostedRoot && d.oneIn(2)
	numbered := pick(d, 0, 0, p.size, d.IntN(p.size+1))
	for seat := range p.size + pick(d, 0, 0, 1, 2, 3) {
		if p.wants = append(p.wants, muster.AnyRank); seat < numbered {
			p.wants[seat] = seat
		}
	}
	if d.oneIn(3) {
		p.latecomers = d.IntN(len(p.wants) - p.minSize + 1)
	}
	for range 1 + d.IntN(5) {
		p.faults = append(p.faults, pick(d, elasticFaults...))
	}
	if p.copies > 1 { // first, while there is still something to lose
		p.hosts = pick(d, p.copies, p.copies, p.hosts)
		p.faults = append([]elasticFault{pick(d, stateFaults...), pick(d, stateFaults...)}, p.faults...)
	}
	return p
}

func (p *elasticPlan) String() string {
	return fmt.Sprintf("%d to %d ranks on %d hosts, wanting %v of which %d late; vacancy %v, stuck %v; hosted root %t, %d runs, resizes %t, "+
		"starts calls %t, %d copies; "+
		"supervised %t (knows the living %t, the epoch %t); delay %v, encrypted %t",
		p.minSize, p.size, p.hosts, p.wants, p.latecomers, p.vacancyTimeout, p.stuckTimeout, p.hostedRoot, p.runs, p.allowsResize,
		p.startsCalls, p.copies, p.supervised, p.knowsLiving, p.knowsEpoch, p.net.Delay, p.encrypted)
}

// mostProcesses allows for each fault to cost every worker, and the root twice.
func (p *elasticPlan) mostProcesses() int { return (len(p.faults) + 2) * (len(p.wants) + 3) }

func (p *elasticPlan) play(unused []*actor.ActorSystem, log *trace) { newFleet(p, unused, log).run() }
