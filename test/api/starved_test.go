//go:build unix

package api_test

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/testjob"
)

const (
	// starvedTimeout leaves room for heartbeats, which timers send between two busy goroutines.
	starvedTimeout = 2 * time.Second
	starvation     = 4 * time.Second
)

func withStarvedTimeout(c *muster.Config) { c.FailureTimeout = starvedTimeout }

// starve keeps 600 goroutines busy on one thread. One that a socket wakes waits
// for 6 s or more, and so until the end. It calls first just before they start.
func starve(first func()) {
	runtime.GOMAXPROCS(1)
	var busy sync.WaitGroup
	end := time.Now().Add(starvation)
	for range 600 {
		busy.Go(func() {
			for time.Now().Before(end) {
				continue
			}
		})
	}
	first()
	busy.Wait()
}

func init() {
	// An order is the rank to send to while it starves, or its own to send nothing.
	programs["starve"] = asRank(func(ctx context.Context, c *testjob.Child, cfg muster.Config) error {
		g, err := muster.Join(ctx, cfg)
		if err != nil {
			return err
		}
		c.Say("barrier", outcome(g.Barrier(ctx)))
		to, _ := strconv.Atoi(<-c.Orders())
		starve(func() {
			if to != g.Rank() {
				err = g.Send(ctx, to, 0, nil)
			}
		})
		c.Say("starved", outcome(errors.Join(err, g.Barrier(ctx))))
		<-c.Orders()
		return nil
	})
}

// withStarvingRank returns the process of one rank, and the groups of all others.
func withStarvingRank(j *job, rank int) (*testjob.Process, []*muster.Group) {
	if testing.Short() {
		j.t.Skip("takes seconds")
	}
	p := j.spawn("starve", rank)
	others := values(j.joinAll(without(upTo(j.size), rank)...))
	each(j.t, others, func(g *muster.Group) error { return g.Barrier(j.ctx) }) // opens the links that the next needs
	j.report("barrier", "ok", p)
	return p, others
}

func TestStarvedProcessAccusesNobody(t *testing.T) {
	j := rootless(t, 3, hosted, withStarvedTimeout)
	host, others := withStarvingRank(j, 0)
	host.Tell("0")
	each(t, others, func(g *muster.Group) error { return g.Barrier(j.ctx) })
	j.report("starved", "ok", host)
}

func TestStarvedProcessStillDials(t *testing.T) {
	const from, to = 7, 3 // no neighbours
	cable := testjob.NewCable(t)
	j := newJob(t, 10, withStarvedTimeout, func(c *muster.Config) {
		if c.Rank == to {
			c.Net.Transport = cable
		}
	})
	p, others := withStarvingRank(j, from)
	before := cable.Connections()
	p.Tell(strconv.Itoa(to))
	must(t, recvError(j.ctx, others[to], muster.AnyRank, 0))
	each(t, others, func(g *muster.Group) error { return g.Barrier(j.ctx) })
	j.report("starved", "ok", p)
	if cable.Connections() == before {
		t.Error("the send needed no dial")
	}
}
