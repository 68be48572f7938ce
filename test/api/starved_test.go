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
	// The order says what to do while it starves: "close", "wait", or a rank to send to.
	programs["starve"] = asRank(func(ctx context.Context, c *testjob.Child, cfg muster.Config) error {
		g, err := muster.Join(ctx, cfg)
		if err != nil {
			return err
		}
		c.Say("barrier", outcome(g.Barrier(ctx)))
		order := <-c.Orders()
		starve(func() {
			if to, notARank := strconv.Atoi(order); notARank == nil {
				err = g.Send(ctx, to, 0, nil)
			} else if order == "close" {
				err = g.Close()
			}
		})
		if order != "close" {
			err = errors.Join(err, g.Barrier(ctx))
		}
		c.Say("starved", outcome(err))
		<-c.Orders()
		return nil
	})
}

// withStarvingRank returns the process of one rank, and the groups of all others.
func withStarvingRank(j *job, rank int) (*testjob.Process, []*muster.Group) {
	if testing.Short() {
		j.t.Skip("takes seconds")
	}
	if raceDetector {
		j.t.Skip("the race detector shuffles the run queue, so that timers starve too: make test-norace runs this")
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
	host.Tell("wait")
	each(t, others, func(g *muster.Group) error { return g.Barrier(j.ctx) })
	j.report("starved", "ok", host)
}

func TestStarvedProcessStillCloses(t *testing.T) {
	j := newJob(t, 2, withStarvedTimeout)
	p, others := withStarvingRank(j, 1)
	p.Tell("close")
	j.report("starved", "ok", p)
	fails(t, recvError(j.ctx, others[0], 1, 0)).is(muster.ErrPeerClosed)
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
