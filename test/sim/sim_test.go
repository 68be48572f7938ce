package sim

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

var (
	seedsFlag = flag.String("seeds", defaultSeeds, "the seed, or the range `first-last`, to simulate")
	traceFlag = flag.Bool("fulltrace", false, "print every run's whole trace, not just the end of a failed one")
)

const (
	shortSeeds = 60 // under -short
	// A run takes well under a second. One that takes minutes spins, or waits
	// for a mutex, and either keeps the fake clock from advancing.
	realTimeLimit = 3 * time.Minute
)

// scenario is what a seed has decided.
type scenario interface {
	fmt.Stringer
	mostProcesses() int
	// play runs in a bubble, with an actor system for each process.
	play(unused []*actor.ActorSystem, log *trace)
}

func (p *plan) play(unused []*actor.ActorSystem, log *trace) { newJob(p, unused, log).run() }

func TestSimulation(t *testing.T) { simulateSeeds(t, drawFixed) }

func drawFixed(seed uint64) scenario { return newPlan(seed) }

var secretsMade atomic.Uint64

// newSecret keeps a job apart from all others in the test's process, which remembers
// their finishes.
func newSecret() string { return fmt.Sprint("secret-", secretsMade.Add(1)) }

func seedRange(t *testing.T) (first, last uint64) {
	from, to, _ := strings.Cut(*seedsFlag, "-")
	first, errFirst := strconv.ParseUint(from, 10, 32)
	last, errLast := strconv.ParseUint(cmp.Or(to, from), 10, 32)
	if errFirst != nil || errLast != nil || last < first {
		t.Fatalf("-seeds %q: want a number, or a range such as 1-500", *seedsFlag)
	}
	if testing.Short() {
		last = min(last, first+shortSeeds-1)
	}
	return first, last
}

// simulateSeeds runs as many seeds at once as there are threads.
func simulateSeeds(t *testing.T, draw func(seed uint64) scenario) {
	t.Setenv("GODEBUG", "tracebacklabels=1")          // a crash names its seed
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // runs are all garbage, and this saves time
	first, last := seedRange(t)
	var (
		workers         sync.WaitGroup
		taken, failures atomic.Uint64
		total           tally
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			r := newRunner(t, draw, &total)
			for seed := first + taken.Add(1) - 1; seed <= last && failures.Load() < maxFailures; seed = first + taken.Add(1) - 1 {
				if r.run(t, seed).failed() {
					failures.Add(1)
				}
			}
		})
	}
	workers.Wait()
	t.Logf("seeds %d-%d:\n%v", first, last, &total)
}

// A runner runs one seed after another.
type runner struct {
	draw    func(seed uint64) scenario
	total   *tally
	systems systemPool
	// sweeper is set if the process has one thread. It then has one runner, and a seed
	// can govern the process's randomness.
	sweeper *sweeper
}

func newRunner(t *testing.T, draw func(seed uint64) scenario, total *tally) *runner {
	r := &runner{draw: draw, total: total}
	if runtime.GOMAXPROCS(0) == 1 {
		r.sweeper = newSweeper(t)
		startWithDeepStacks(t)
	}
	return r
}

func (r *runner) run(t *testing.T, seed uint64) *trace {
	log := &trace{total: r.total}
	passed := t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
		p := r.draw(seed)
		if r.sweeper != nil {
			r.systems.take(p.mostProcesses()) // making one draws a random name
			r.sweeper.sweep()
			cryptotest.SetGlobalRandom(t, seed)
		}
		simulate(t, seed, p, &r.systems, log)
	})
	if !passed {
		r.systems = nil // they may hold actors of the failed run
	}
	return log
}

func simulate(t *testing.T, seed uint64, p scenario, systems *systemPool, log *trace) {
	defer time.AfterFunc(realTimeLimit, func() {
		panic(fmt.Sprintf("seed %d: the fake clock is stuck\n%s", seed, stacksOf(seed)))
	}).Stop()
	defer func() {
		if r := recover(); r != nil { // synctest found goroutines that can never end
			log.violate("leaks", "%v\n%s", r, stacksOf(seed))
		}
		switch {
		case log.failed():
			t.Errorf("seed %d: %v\n%s\nTo repeat: go test ./test/sim -run %[4]s -seeds %[1]d -cpu 1 -count 10 -failfast -fulltrace", seed, p, log.report(*traceFlag), t.Name())
		case *traceFlag:
			t.Logf("seed %d: %v\n%s", seed, p, log.report(true))
		}
	}()
	unused := systems.take(p.mostProcesses())
	pprof.Do(t.Context(), pprof.Labels("seed", fmt.Sprint(seed)), func(context.Context) {
		synctest.Test(t, func(*testing.T) { p.play(unused, log) })
	})
}

// stacksOf returns the stacks of the goroutines that a run started.
func stacksOf(seed uint64) string {
	var all, out strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&all, 1) // a Builder cannot fail
	for stack := range strings.SplitSeq(all.String(), "\n\n") {
		if strings.Contains(stack, fmt.Sprintf(`"seed":"%d"`, seed)) {
			out.WriteString(stack + "\n\n")
		}
	}
	return out.String()
}
