//go:build unix

package supervisor_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"go.uber.org/goleak"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/internal/testkit/testjob"
	"github.com/muster/muster/messages"
)

const failureTimeout = 2 * time.Second

func TestMain(m *testing.M) {
	testjob.Main(map[string]func(*testjob.Child) error{"sleeper": sleeper, "counter": counter})
	goleak.VerifyTestMain(m)
}

func sleeper(c *testjob.Child) error {
	var token string
	if err := c.Arg(&token); err != nil {
		return err
	}
	id, err := muster.ParseID(token)
	if err != nil {
		return err
	}
	err = muster.Run(context.Background(), muster.Config{ID: id, Rank: 1, Size: 2, FailureTimeout: failureTimeout}, func(ctx context.Context, _ *muster.Group) error {
		c.Say("up", os.Getpid())
		<-ctx.Done()
		return context.Cause(ctx)
	})
	c.Say("evicted", errors.Is(err, muster.ErrEvicted))
	return nil
}

// unreachable is a member whose first rank 1 runs where no kill can reach it.
type unreachable struct{ supervisor.Func }

type forgotten func(error)

func (forgotten) Stop()      {}
func (exit forgotten) Kill() { exit(errBroken) }

func (u unreachable) Start(ctx actor.Context, seat supervisor.Seat, exit func(error)) supervisor.Handle {
	if seat.Rank == 1 && seat.Attempt == 0 {
		return forgotten(exit)
	}
	return u.Func.Start(ctx, seat, exit)
}

func TestAProcessThatWakesInTheNextEpochIsEvicted(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	recovered, evicted := make(chan uint64, 8), make(chan struct{})
	g := spawn(t, supervisor.Config{Size: 2, Policy: supervisor.RestartFailed, Member: unreachable{func(ctx context.Context, seat supervisor.Seat) error {
		cfg := config(seat)
		cfg.FailureTimeout = failureTimeout
		return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
			if g.Epoch() > 1 {
				recovered <- g.Epoch()
			}
			select {
			case <-evicted:
			case <-ctx.Done():
			}
			return g.Barrier(ctx)
		})
	}}})
	p := testjob.Start(t, "sleeper", next[messages.Listening](g).ID.Token())
	p.Expect("up")
	p.Pause()
	receive(t, recovered)
	receive(t, recovered)
	p.Continue()
	if p.Expect("evicted") != "true" {
		t.Error("the process did not get ErrEvicted")
	}
	close(evicted)
	g.succeeds(1)
	if len(recovered) != 0 {
		t.Error("it disturbed the second epoch")
	}
}
