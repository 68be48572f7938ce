package bench

import (
	"cmp"
	"context"
	"fmt"

	"github.com/muster/muster"
	method "github.com/muster/muster/internal/bench"
)

// group is the Team of a muster group, and makes its workloads.
type group struct {
	ctx context.Context
	g   *muster.Group
}

func (t group) Barrier() error { return t.g.Barrier(t.ctx) }

func (t group) Max(value int64) (int64, error) {
	values := []int64{value}
	err := muster.AllReduce(t.ctx, t.g, values, muster.Max)
	return values[0], err
}

var workloads = map[string]func(t group, bytes int) method.Workload{
	"barrier":       group.barrier,
	"split":         group.split,
	"roundtrip":     group.roundTrip,
	"broadcast":     group.broadcast,
	"allgather":     group.allGather,
	"allgatherv":    group.allGatherValues,
	"gather":        group.gather,
	"scatter":       group.scatter,
	"alltoall":      group.allToAll,
	"allreduce":     group.allReduce,
	"reduce":        group.reduce,
	"reducescatter": group.reduceScatter,
}

func (t group) barrier(int) method.Workload { return method.WithoutData(t.Barrier) }

func (t group) allGather(bytes int) method.Workload {
	me, size := t.g.Rank(), t.g.Size()
	all := make([]byte, bytes*size)
	part := func(rank int) []byte { return all[rank*bytes:][:bytes] }
	return method.Workload{
		Fill: func(salt uint64) { method.Fill(part(me), me, salt) },
		Step: func(stamp uint64) error {
			method.SetStamp(part(me), me, stamp)
			err := t.g.AllGatherInto(t.ctx, all)
			other := int((uint64(me) + 1 + stamp) % uint64(size))
			return cmp.Or(err, method.CheckStamp(part(other), other, stamp))
		},
		Check: func(salt uint64, steps int) (err error) {
			for rank := range size {
				err = cmp.Or(err, method.CheckStamp(part(rank), rank, salt+uint64(steps-1)), method.Check(part(rank), rank, salt))
			}
			return err
		},
	}
}

func (t group) broadcast(bytes int) method.Workload {
	buf := make([]byte, bytes)
	return method.FromRankZero(t.g.Rank(), buf, func(stamp uint64) error {
		return cmp.Or(t.g.BroadcastInto(t.ctx, 0, buf), method.CheckStamp(buf, 0, stamp))
	})
}

// split makes two halves. Freeing them is not timed.
func (t group) split(int) method.Workload {
	me, size := t.g.Rank(), t.g.Size()
	var halves []*muster.Group
	w := method.WithoutData(func() error {
		half, err := t.g.Split(t.ctx, me%2, me)
		if err == nil {
			halves = append(halves, half)
		}
		return err
	})
	w.MaxSteps = 1000 // Open MPI runs out of communicators
	w.Check = func(uint64, int) (err error) {
		for _, half := range halves {
			if half.Rank() != me/2 || half.Size() != (size+1-me%2)/2 {
				err = fmt.Errorf("wrong result: rank %d of %d became %d of %d", me, size, half.Rank(), half.Size())
			}
			err = cmp.Or(err, half.Close())
		}
		halves = nil
		return err
	}
	return w
}

func (t group) roundTrip(bytes int) method.Workload {
	me := t.g.Rank()
	if me > 1 {
		return method.WithoutData(func() error { return nil })
	}
	send := func(buf []byte) error { return t.g.Send(t.ctx, 1-me, 0, buf) }
	recv := func(buf []byte) error {
		_, err := t.g.RecvInto(t.ctx, 1-me, 0, buf)
		return err
	}
	return method.RoundTrip(me, bytes, send, recv)
}
