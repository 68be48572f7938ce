package api_test

import (
	"context"
	"errors"
	"testing"

	"github.com/muster/muster"
)

// In each case the work of all ranks but the last returns at once.
func TestCallsThatWaitForFinishedWorkEnd(t *testing.T) {
	const size, waiter = 20, 19 // so that the waiter is no neighbour of rank 1
	send := func(ctx context.Context, g *muster.Group) error { return g.Send(ctx, 1, 0, make([]byte, 2*mib)) }
	recv := func(from int) collective {
		return func(ctx context.Context, g *muster.Group) error { return recvError(ctx, g, from, 0) }
	}
	twice := func(c collective) collective {
		return func(ctx context.Context, g *muster.Group) error {
			_ = c(ctx, g) // the second time, the news is there before the call
			return c(ctx, g)
		}
	}
	inSubset := func(ctx context.Context, g *muster.Group) error {
		pair, err := g.Subset([]int{1, waiter}, 0)
		if err != nil {
			return err
		}
		return pair.Barrier(ctx)
	}
	for name, c := range map[string]struct {
		call  collective
		split bool
	}{
		"receive":              {call: twice(recv(1))},
		"receive from any":     {call: twice(recv(muster.AnyRank))},
		"send":                 {call: twice(send)},
		"barrier of a subset":  {call: twice(inSubset)},
		"receive in a split":   {call: recv(1), split: true},
		"broadcast in a split": {call: broadcast(1, 8), split: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, size, budget(mib)).sharing(2)
			got := make(chan error, 1)
			runs := j.run(func(ctx context.Context, g *muster.Group) (err error) {
				if c.split {
					g, err = g.Split(ctx, 0, 0)
				}
				if err == nil && g.Rank() == waiter {
					got <- c.call(ctx, g)
				}
				return err
			}, upTo(size)...)
			fails(t, receive(t, "the call to end", got)).is(muster.ErrPeerClosed).says("work", "has returned")
			values(runs)
		})
	}
}

func TestFinishedWorkStillDeliversAndServes(t *testing.T) {
	t.Parallel()
	j := newJob(t, 2, serving(echoing))
	data := pattern(1, 300*kib)
	values(j.run(func(ctx context.Context, g *muster.Group) error {
		if g.Rank() == 0 {
			return g.Send(ctx, 1, 0, data)
		}
		if err := recvError(ctx, g, 0, 1); !errors.Is(err, muster.ErrPeerClosed) {
			return errors.Join(errors.New("a receive with no message did not end as it should"), err)
		}
		return errors.Join(recvExactly(ctx, g, 0, 0, data), callExactly(ctx, g, 0, "echo", data, data))
	}, 0, 1))
}
