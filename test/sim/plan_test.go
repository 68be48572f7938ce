package sim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/muster/muster/internal/testkit/memnet"
)

const failureTimeout = 4 * time.Second

// plan is all that a seed decides, but for the scripts.
type plan struct {
	seed     uint64
	size     int
	machines [][]int  // the ranks of each; several share an endpoint
	hosts    []string // Config.Host by rank, which need not follow the machines

	oldRank      int // the one that is of the first release, or noRank
	encrypted    bool
	hostedRoot   bool
	useRun       bool // Run, or else Join and Rejoin
	stages       int  // how often each rank calls Run
	splitShare   bool
	maxUnmatched int
	net          memnet.Config

	faults     []fault
	rootAborts bool // instead of letting the job finish
	lateCrash  bool // one more, or an interruption, as the job finishes
}

func newPlan(seed uint64) *plan {
	d := newDice(seed)
	p := &plan{
		seed:         seed,
		size:         pick(d, 1, 2, 2, 3, 3, 3, 4, 4, 4, 5, 5, 6, 7, 8),
		encrypted:    encrypts(seed),
		hostedRoot:   d.oneIn(4),
		useRun:       d.oneIn(3),
		splitShare:   d.oneIn(2),
		maxUnmatched: pick(d, 0, 1, 4<<10, 64<<10),
		lateCrash:    d.oneIn(5),
		net: memnet.Config{
			Seed:    seed,
			Delay:   pick(d, 0, 50*time.Microsecond, 2*time.Millisecond, 2*time.Millisecond),
			Buffer:  pick(d, 16<<10, 64<<10, 1<<20),
			Backlog: pick(d, 2, 128),
		},
	}
	var domain string
	switch { // by number, because these take most of the time
	case seed%300 == 64: // a table so long that ranks pass it on
		p.size, domain = 64, strings.Repeat(".x", 125)
	case seed%50 == 20: // two levels of the tree
		p.size = 20
	}
	shared, hosts := d.oneIn(4), 1+d.IntN(p.size)
	for rank := range p.size {
		p.hosts = append(p.hosts, fmt.Sprint("h", d.IntN(hosts), domain))
		if shared && rank > 0 && d.oneIn(2) {
			m := d.IntN(len(p.machines))
			p.machines[m] = append(p.machines[m], rank)
		} else {
			p.machines = append(p.machines, []int{rank})
		}
	}
	for range d.IntN(maxFaults + 1) {
		p.faults = append(p.faults, newFault(d, p))
	}
	p.rootAborts = !p.hostedRoot && d.oneIn(6)
	p.stages = pick(d, 1, 1, 2, 3)
	if p.oldRank = noRank; d.oneIn(8) || shared && d.oneIn(4) {
		p.oldRank = d.IntN(p.size)
	}
	return p
}

// encrypts has dice of its own, so that a seed's plan is otherwise the same either way.
func encrypts(seed uint64) bool { return newDice(seed, 33).oneIn(5) }

// mostProcesses counts the first processes and root, and one for each fault.
func (p *plan) mostProcesses() int { return len(p.machines) + 1 + len(p.faults) + 1 }

func (p *plan) String() string {
	return fmt.Sprintf("machines %v, hosts %.3s, old rank %d, encrypted %t, hosted root %t, Run %t (%d times), SplitShare %t, MaxUnmatched %d, network %+v",
		p.machines, p.hosts, p.oldRank, p.encrypted, p.hostedRoot, p.useRun, p.stages, p.splitShare, p.maxUnmatched, p.net)
}

// dice are for one goroutine.
type dice struct{ *rand.Rand }

func newDice(seeds ...uint64) dice {
	var mixed uint64
	for _, s := range seeds {
		mixed = rand.NewPCG(mixed, s).Uint64()
	}
	return dice{rand.New(rand.NewPCG(mixed, 0))}
}

func (d dice) fork() dice       { return newDice(d.Uint64()) }
func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

// scale returns 1 to limit, with each order of magnitude as likely as the next.
func (d dice) scale(limit int) int { return int(math.Pow(float64(limit), d.Float64())) }

// upTo is scale for times, from a microsecond. Two are hardly ever equal, since timers
// that are due together fire in random order.
func (d dice) upTo(limit time.Duration) time.Duration {
	return time.Duration(d.scale(int(limit/time.Microsecond)))*time.Microsecond + time.Duration(d.IntN(1000))
}

// size returns the length of a payload: mostly small, now and then many chunks.
func (d dice) size() int {
	switch {
	case d.oneIn(8):
		return 0
	case d.oneIn(80):
		return 64<<10 + d.IntN(1<<20)
	case d.oneIn(6):
		return d.IntN(80 << 10)
	}
	return d.scale(2 << 10)
}

// bulk is size for a collective, whose data now and then takes several segments.
func (d dice) bulk(ranks int) int {
	if ranks > 1 && ranks <= 6 && d.oneIn(50) {
		return 1<<20 + d.IntN(3<<19)
	}
	return d.size()
}

func pick[T any](d dice, options ...T) T { return options[d.IntN(len(options))] }
