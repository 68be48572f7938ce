package bench

import (
	"cmp"
	"context"
	"fmt"

	"github.com/muster/muster"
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

func (t group) workload(c Case) Workload {
	switch c.Op {
	case "allgather":
		return t.allGather(c.Bytes)
	case "broadcast":
		return t.broadcast(c.Bytes)
	case "allreduce":
		return t.allReduce(c.Bytes)
	case "split":
		return t.split()
	case "roundtrip":
		return t.roundTrip(c.Bytes)
	}
	return WithoutData(t.Barrier)
}

// WithoutData is a workload that has nothing to fill or check.
func WithoutData(step func() error) Workload {
	return Workload{
		Fill:  func(uint64) {},
		Step:  func(uint64) error { return step() },
		Check: func(uint64, int) error { return nil },
	}
}

func (t group) allGather(bytes int) Workload {
	me, size := t.g.Rank(), t.g.Size()
	all := make([]byte, bytes*size)
	part := func(rank int) []byte { return all[rank*bytes:][:bytes] }
	return Workload{
		Fill: func(salt uint64) { fill(part(me), me, salt) },
		Step: func(stamp uint64) error {
			setStamp(part(me), me, stamp)
			err := t.g.AllGatherInto(t.ctx, all)
			other := int((uint64(me) + 1 + stamp) % uint64(size))
			return cmp.Or(err, checkStamp(part(other), other, stamp))
		},
		Check: func(salt uint64, steps int) (err error) {
			for rank := range size {
				err = cmp.Or(err, checkStamp(part(rank), rank, salt+uint64(steps-1)), check(part(rank), rank, salt))
			}
			return err
		},
	}
}

func (t group) broadcast(bytes int) Workload {
	buf := make([]byte, bytes)
	return fromRankZero(t.g.Rank(), buf, func(stamp uint64) error {
		return cmp.Or(t.g.BroadcastInto(t.ctx, 0, buf), checkStamp(buf, 0, stamp))
	})
}

// fromRankZero is a workload whose step spreads rank 0's buf.
func fromRankZero(me int, buf []byte, step func(stamp uint64) error) Workload {
	return Workload{
		Fill: func(salt uint64) {
			if me == 0 {
				fill(buf, 0, salt)
			}
		},
		Step: func(stamp uint64) error {
			if me == 0 {
				setStamp(buf, 0, stamp)
			}
			return step(stamp)
		},
		Check: func(salt uint64, _ int) error { return check(buf, 0, salt) },
	}
}

func (t group) allReduce(bytes int) Workload {
	me, size := t.g.Rank(), uint64(t.g.Size())
	values := make([]uint64, bytes/wordSize)
	sum := func(n uint64) uint64 { return pattern(0, 0)*(size*(size+1)/2) + size*n }
	return Workload{
		Fill: func(salt uint64) {
			for j := range values {
				values[j] = pattern(me, salt+uint64(j))
			}
		},
		Step: func(stamp uint64) error {
			values[0] = pattern(me, stamp)
			if err := muster.AllReduce(t.ctx, t.g, values, muster.Sum); err != nil || values[0] == sum(stamp) {
				return err
			}
			return wrong(0, values[0], sum(stamp))
		},
		Check: func(salt uint64, steps int) error {
			factor := uint64(1) // each step after the first sums equal values
			for range steps - 1 {
				factor *= size
			}
			for j := 1; j < len(values); j++ {
				if want := sum(salt+uint64(j)) * factor; values[j] != want {
					return wrong(j, values[j], want)
				}
			}
			return nil
		},
	}
}

// split makes two halves. Freeing them is not timed.
func (t group) split() Workload {
	me, size := t.g.Rank(), t.g.Size()
	var halves []*muster.Group
	w := WithoutData(func() error {
		half, err := t.g.Split(t.ctx, me%2, me)
		if err == nil {
			halves = append(halves, half)
		}
		return err
	})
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

func (t group) roundTrip(bytes int) Workload {
	me := t.g.Rank()
	if me > 1 {
		return WithoutData(func() error { return nil })
	}
	send := func(buf []byte) error { return t.g.Send(t.ctx, 1-me, 0, buf) }
	recv := func(buf []byte) error {
		_, err := t.g.RecvInto(t.ctx, 1-me, 0, buf)
		return err
	}
	return RoundTrip(me, bytes, send, recv)
}

// RoundTrip is the workload of rank 0 or 1 in sending data there and back.
func RoundTrip(me, bytes int, send, recv func([]byte) error) Workload {
	buf := make([]byte, bytes)
	return fromRankZero(me, buf, func(stamp uint64) error {
		if me == 0 {
			if err := send(buf); err != nil {
				return err
			}
			return cmp.Or(recv(buf), checkStamp(buf, 1, stamp))
		}
		if err := cmp.Or(recv(buf), checkStamp(buf, 0, stamp)); err != nil {
			return err
		}
		setStamp(buf, 1, stamp)
		return send(buf)
	})
}
