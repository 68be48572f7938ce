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
	"testing/synctest"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

var (
	seedsFlag = flag.String("seeds", defaultSeeds, "the seed, or the range `first-last`, to simulate")
	traceFlag = flag.Bool("trace", false, "print every run's whole trace, not just the end of a failed one")
)

const (
	maxFailures = 10
	shortSeeds  = 60 // under -short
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

func TestSimulation(t *testing.T) {
	simulateSeeds(t, func(seed uint64) scenario { return newPlan(seed) })
}

func simulateSeeds(t *testing.T, draw func(seed uint64) scenario) {
	t.Setenv("GODEBUG", "tracebacklabels=1")          // a crash names its seed
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // runs are all garbage, and this saves time
	from, to, _ := strings.Cut(*seedsFlag, "-")
	first, errFirst := strconv.ParseUint(from, 10, 32)
	last, errLast := strconv.ParseUint(cmp.Or(to, from), 10, 32)
	if errFirst != nil || errLast != nil || last < first {
		t.Fatalf("-seeds %q: want a number, or a range such as 1-500", *seedsFlag)
	}
	if testing.Short() {
		last = min(last, first+shortSeeds-1)
	}
	var (
		workers         sync.WaitGroup
		taken, failures atomic.Uint64
		total           tally
	)
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			var systems systemPool
			for failures.Load() < maxFailures {
				seed := first + taken.Add(1) - 1
				if seed > last {
					return
				}
				if !t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { simulate(t, seed, draw(seed), &systems, &total) }) {
					failures.Add(1)
					systems = systemPool{} // they may hold actors of the failed run
				}
			}
		})
	}
	workers.Wait()
	t.Logf("seeds %d-%d:\n%v", first, last, &total)
}

func simulate(t *testing.T, seed uint64, p scenario, systems *systemPool, total *tally) {
	defer time.AfterFunc(realTimeLimit, func() {
		panic(fmt.Sprintf("seed %d: the fake clock is stuck\n%s", seed, stacksOf(seed)))
	}).Stop()
	log := &trace{total: total}
	defer func() {
		if r := recover(); r != nil { // synctest found goroutines that can never end
			log.violate("leaks", "%v\n%s", r, stacksOf(seed))
		}
		switch {
		case log.failed():
			t.Errorf("seed %d: %v\n%s\nTo repeat: go test ./test/sim -run %[4]s -seeds %[1]d -trace", seed, p, log.report(*traceFlag), t.Name())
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
