package api_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/testjob"
)

var stressSeeds = flag.Int("stress", 12, "how many seeds the stress test of shared memory runs")

func init() { programs["stress"] = asRank(stress) }

// stress runs the script of each seed that it is told until a call fails, and rejoins.
func stress(ctx context.Context, c *testjob.Child, cfg muster.Config) error {
	g, err := muster.Join(ctx, cfg)
	for err == nil {
		c.Say("joined", "ok")
		order := <-c.Orders()
		seed, _ := strconv.ParseUint(strings.TrimPrefix(order, "cancel "), 10, 64)
		c.Say("ended", outcome(runScript(ctx, c, g, seed, strings.HasPrefix(order, "cancel"))))
		<-c.Orders() // so that the victim has been dealt with
		g, err = g.Rejoin(ctx)
	}
	return err
}

// runScript makes the same calls on every rank, and checks each result. Ranks dawdle at
// different points, so that polling, parking and running ahead all occur.
func runScript(ctx context.Context, c *testjob.Child, g *muster.Group, seed uint64, cancels bool) error {
	script, own := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, uint64(1+g.Rank())))
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	err := warm(ctx, g)
	for step, ripe := 0, script.IntN(100); err == nil; step++ {
		if step == ripe && cancels {
			time.AfterFunc(time.Duration(own.IntN(2000))*time.Microsecond, cancel)
		} else if step == ripe {
			c.Say("ripe")
		}
		if own.IntN(20) == 0 {
			time.Sleep(time.Duration(own.IntN(600)) * time.Microsecond)
		}
		err = randomCollective(ctx, g, script)
	}
	if e, ok := errors.AsType[*muster.Error](err); ok {
		return e // the checks add to it that the data is missing
	}
	return err
}

func randomCollective(ctx context.Context, g *muster.Group, script *rand.Rand) error {
	n := script.IntN(1 << []int{5, 7, 12, 16, 20}[script.IntN(5)])
	switch root := script.IntN(g.Size()); script.IntN(7) {
	case 0:
		return g.Barrier(ctx)
	case 1:
		return checkBroadcasts(ctx, g, n)
	case 2:
		return checkAllGathers(ctx, g, n/4)
	case 3:
		return checkAllReduce(ctx, g, n)
	case 4:
		return everyTypedCollective[uint32](ctx, g, n%100)
	case 5:
		sum := []int{n}
		started := muster.StartAllReduce(ctx, g, sum, muster.Sum)
		if err := errors.Join(g.Barrier(ctx), muster.WaitAll(started)); err != nil || sum[0] == n*g.Size() {
			return err
		}
		return fmt.Errorf("the started sum of %d is %d", n, sum[0])
	default:
		var err error
		for i := 0; i < 80 && err == nil; i++ {
			err = broadcast(root, (n+i)%kib)(ctx, g)
		}
		return err
	}
}

// A victim is struck at a random point, which is nearly always in the middle of a
// collective. No rank may return wrong data, hang, or blame another.
func TestSharedMemoryUnderStress(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	for seed := range uint64(*stressSeeds) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 99))
			size, fault := 2+random.IntN(4), []string{"kill", "pause", "cancel", "kill", "pause", "freeze"}[seed%6]
			j := newJob(t, size, func(c *muster.Config) {
				if fault == "freeze" {
					c.FailureTimeout = 3 * brief
				}
			})
			ranks, victim := j.spawnAll("stress"), random.IntN(size)
			j.report("joined", "ok", ranks...)
			strike(j, ranks, victim, fault, seed)
			if fault != "cancel" { // the survivors' next epoch must owe nothing to this one's memory
				ranks[victim].Kill()
				tell("rejoin", without(ranks, victim)...)
				ranks[victim] = j.spawn("stress", victim)
				j.report("joined", "ok", ranks...)
				strike(j, ranks, random.IntN(size), "kill", seed+1<<32)
			}
		})
	}
}

func strike(j *job, ranks []*testjob.Process, victim int, fault string, seed uint64) {
	j.t.Helper()
	others := without(ranks, victim)
	tell(fmt.Sprint(seed), others...)
	if fault == "cancel" {
		ranks[victim].Tell(fmt.Sprint("cancel ", seed))
		j.report("ended", "aborted", ranks...)
		return
	}
	ranks[victim].Tell(fmt.Sprint(seed))
	ranks[victim].Expect("ripe")
	switch fault {
	case "freeze":
		ranks[victim].Pause()
	case "pause": // the others come to wait for it, and it then reads what was left for it
		for range 5 {
			ranks[victim].Pause()
			time.Sleep(5 * time.Millisecond)
			ranks[victim].Continue()
			time.Sleep(2 * time.Millisecond)
		}
		fallthrough
	default:
		ranks[victim].Kill()
	}
	j.report("ended", fmt.Sprintf("lost [%d]", victim), others...)
}
