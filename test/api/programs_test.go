package api_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/testkit/testjob"
)

// spec is the part of a Config that a test hands to a process.
type spec struct {
	Token             string
	Rank, Size        int
	HostRoot, TCPOnly bool
	Host              string
	FailureTimeout    time.Duration
}

// spawn runs a program as one rank.
func (j *job) spawn(program string, rank int) *testjob.Process {
	j.t.Helper()
	c := j.config(rank)
	return testjob.Start(j.t, program, spec{c.ID.Token(), c.Rank, c.Size, c.HostRoot, c.Net.TCPOnly, c.Host, c.FailureTimeout})
}

func (j *job) spawnAll(program string) (all []*testjob.Process) {
	for rank := range j.size {
		all = append(all, j.spawn(program, rank))
	}
	return all
}

// asRank makes a program for spawn.
func asRank(run func(context.Context, *testjob.Child, muster.Config) error) func(*testjob.Child) error {
	return func(c *testjob.Child) error {
		var s spec
		if err := c.Arg(&s); err != nil {
			return err
		}
		id, err := muster.ParseID(s.Token)
		if err != nil {
			return err
		}
		return run(context.Background(), c, muster.Config{
			ID: id, Rank: s.Rank, Size: s.Size, HostRoot: s.HostRoot, Host: s.Host, FailureTimeout: s.FailureTimeout,
			Net: muster.NetSettings{TCPOnly: s.TCPOnly}, Logger: zerolog.New(os.Stderr).Level(zerolog.WarnLevel),
		})
	}
}

// outcome puts an error on one line, as "ok" or as in "lost [2] text".
func outcome(err error) string {
	if err == nil {
		return "ok"
	}
	if e, ok := errors.AsType[*muster.Error](err); ok {
		for _, kind := range []struct {
			name string
			err  error
		}{{"evicted", muster.ErrEvicted}, {"finished", muster.ErrFinished}, {"lost", muster.ErrLost}, {"aborted", muster.ErrAborted}} {
			if errors.Is(err, kind.err) {
				return fmt.Sprint(kind.name, " ", e.Ranks, " ", err)
			}
		}
	}
	return fmt.Sprintf("failed %q", err)
}

// obey joins, and then answers each order with its outcome.
func obey(ctx context.Context, c *testjob.Child, cfg muster.Config) error {
	g, err := muster.Join(ctx, cfg)
	c.Say("join", outcome(err))
	for order := range c.Orders() {
		switch order {
		case "collectives":
			err = everyCollective(ctx, g, 300*kib)
		case "barrier":
			err = g.Barrier(ctx)
		case "health":
			err = g.Err()
		case "split by parity":
			_, err = g.Split(ctx, parity(g.Rank()), 0)
		case "abort":
			g.Abort(errors.New("told to"))
			err = g.Close()
		case "close":
			err = g.Close()
		case "rejoin":
			g, err = g.Rejoin(ctx)
		}
		c.Say(order, outcome(err))
	}
	return nil
}

func tell(order string, processes ...*testjob.Process) {
	for _, p := range processes {
		p.Tell(order)
	}
}

// report checks how each process says that something went.
func (j *job) report(what, want string, processes ...*testjob.Process) {
	j.t.Helper()
	for _, p := range processes {
		if got := p.Expect(what + " "); got != want && !strings.HasPrefix(got, want+" ") {
			j.t.Fatalf("pid %d: %s: got %q, want %q", p.PID(), what, got, want)
		}
	}
}

func (j *job) order(order, want string, processes ...*testjob.Process) {
	j.t.Helper()
	tell(order, processes...)
	j.report(order, want, processes...)
}

// finalRound sends a message, takes part in one collective and closes at once.
func finalRound(ctx context.Context, g *muster.Group, round int) error {
	next, previous := (g.Rank()+1)%g.Size(), (g.Rank()+g.Size()-1)%g.Size()
	n := []int{0, 17, kib, 20 * kib, 140 * kib}[round%5]
	last := []collective{barrier, broadcast(round%g.Size(), n), func(ctx context.Context, g *muster.Group) error {
		return checkAllGathers(ctx, g, n)
	}, func(ctx context.Context, g *muster.Group) error {
		return checkAllReduce(ctx, g, n/8)
	}}[round%4]
	return errors.Join(g.Send(ctx, next, 0, pattern(round, n)), recvExactly(ctx, g, previous, 0, pattern(round, n)), last(ctx, g), g.Close())
}

const closingRounds = 100

// joinAndClose runs many short jobs under one ID. With dropRoot, rank 0 runs a
// root for each and stops it as soon as the group has formed.
func joinAndClose(dropRoot bool) func(context.Context, *testjob.Child, muster.Config) error {
	return func(ctx context.Context, c *testjob.Child, cfg muster.Config) (err error) {
		for round := range closingRounds {
			var root *muster.Root
			if dropRoot && cfg.Rank == 0 {
				if root, err = muster.NewRoot(muster.RootConfig{ID: cfg.ID}); err != nil {
					return err
				}
			}
			g, err := muster.Join(ctx, cfg)
			if err == nil && dropRoot {
				err = g.Barrier(ctx)
			}
			if err == nil && root != nil {
				err = root.Close()
			}
			if err == nil {
				err = finalRound(ctx, g, round)
			}
			if err != nil {
				return fmt.Errorf("round %d: %w", round, err)
			}
			c.Say("round", "ok")
		}
		return nil
	}
}

func init() {
	programs["obey"] = asRank(obey)
	programs["join and close"] = asRank(joinAndClose(false))
	programs["join, drop the root and close"] = asRank(joinAndClose(true))
}
