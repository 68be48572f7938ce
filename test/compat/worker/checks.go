package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/muster/muster"
)

// These lengths travel inside a frame, as a stream, by the schedules for large
// data, and in several segments.
var lengths = []int{0, 24, 40 << 10, 200 << 10, 2<<20 + 4096}

// A check makes one kind of call with about n bytes, and compares the result.
var checks = []struct {
	name string
	run  func(ctx context.Context, g *muster.Group, n int) error
}{
	{"broadcast", checkBroadcast},
	{"all-gather", checkAllGather},
	{"all-reduce of int32", checkAllReduce[int32]},
	{"all-reduce of float64", checkAllReduce[float64]},
	{"send", checkSend},
	{"call", checkCall},
}

var handlers = map[string]muster.Handler{
	"sign": func(_ context.Context, from int, request []byte) ([]byte, error) {
		return append(slices.Clone(request), byte(from)), nil
	},
	"fail": func(context.Context, int, []byte) ([]byte, error) { return nil, errors.New("out of paper") },
}

// checkAll runs every check on the world, on a split and on a subset.
func checkAll(ctx context.Context, world *muster.Group) error {
	if err := checkGroup(ctx, world); err != nil {
		return err
	}
	half := world.Size() / 2
	split, err := world.Split(ctx, world.Rank()/half, -world.Rank())
	if err != nil {
		return err
	}
	if split.Size() != half || split.Rank() != half-1-world.Rank()%half {
		return fmt.Errorf("split: rank %d became %d of %d", world.Rank(), split.Rank(), split.Size())
	}
	if err := errors.Join(checkGroup(ctx, split), split.Close()); err != nil {
		return fmt.Errorf("in a split: %w", err)
	}
	if err := checkGroup(ctx, world.Local()); err != nil {
		return fmt.Errorf("in a subset: %w", err)
	}
	return nil
}

func checkGroup(ctx context.Context, g *muster.Group) error {
	for _, n := range lengths {
		for _, check := range checks {
			if err := check.run(ctx, g, n); err != nil {
				return fmt.Errorf("%s, %d bytes: %w", check.name, n, err)
			}
		}
	}
	return g.Barrier(ctx)
}

// dataOf returns the n bytes that a rank contributes.
func dataOf(rank, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(rank)}).Read(data) // never fails
	return data
}

func compare(got, want []byte, err error) error {
	if err == nil && !bytes.Equal(got, want) {
		return fmt.Errorf("got %d wrong bytes in place of %d", len(got), len(want))
	}
	return err
}

func checkBroadcast(ctx context.Context, g *muster.Group, n int) error {
	for _, from := range []int{0, g.Size() - 1} {
		want, buf := dataOf(from, n), dataOf(g.Rank(), n)
		got, err := g.Broadcast(ctx, from, buf)
		if err := compare(got, want, err); err != nil {
			return err
		}
		if err := compare(buf, want, g.BroadcastInto(ctx, from, buf)); err != nil {
			return err
		}
	}
	return nil
}

func checkAllGather(ctx context.Context, g *muster.Group, n int) error {
	part := n / g.Size()
	var equal, unequal [][]byte
	for rank := range g.Size() {
		equal, unequal = append(equal, dataOf(rank, part)), append(unequal, dataOf(rank, part+rank))
	}
	got, err := g.AllGather(ctx, unequal[g.Rank()])
	if err != nil {
		return err
	}
	if !slices.EqualFunc(got, unequal, bytes.Equal) {
		return errors.New("got wrong parts")
	}
	all := make([]byte, part*g.Size())
	copy(all[part*g.Rank():], equal[g.Rank()])
	return compare(all, slices.Concat(equal...), g.AllGatherInto(ctx, all))
}

func checkAllReduce[T muster.Number](ctx context.Context, g *muster.Group, n int) error {
	size := g.Size()
	for _, c := range []struct {
		op            muster.ReduceOp
		times, offset int // element i of the result is i*times + offset
	}{{muster.Sum, size, size * (size - 1) / 2}, {muster.Min, 1, 0}, {muster.Max, 1, size - 1}} {
		values := make([]T, n/8)
		for i := range values {
			values[i] = T(i + (i+g.Rank())%size)
		}
		if err := muster.AllReduce(ctx, g, values, c.op); err != nil {
			return err
		}
		for i, got := range values {
			if want := T(i*c.times + c.offset); got != want {
				return fmt.Errorf("%v: element %d is %v, want %v", c.op, i, got, want)
			}
		}
	}
	return nil
}

// checkSend passes two messages round the ring, and receives the second first.
func checkSend(ctx context.Context, g *muster.Group, n int) error {
	next, previous := (g.Rank()+1)%g.Size(), (g.Rank()+g.Size()-1)%g.Size()
	for tag := range 2 {
		if err := g.Send(ctx, next, tag, dataOf(g.Rank(), n+tag)); err != nil {
			return err
		}
	}
	m, err := g.RecvInto(ctx, previous, 1, make([]byte, n+1))
	if err := compare(m.Data, dataOf(previous, n+1), err); err != nil {
		return err
	}
	m, err = g.Recv(ctx, muster.AnyRank, muster.AnyTag)
	if err == nil && (m.From != previous || m.Tag != 0) {
		return fmt.Errorf("got tag %d from rank %d, want tag 0 from rank %d", m.Tag, m.From, previous)
	}
	return compare(m.Data, dataOf(previous, n), err)
}

func checkCall(ctx context.Context, g *muster.Group, n int) error {
	next, request := (g.Rank()+1)%g.Size(), dataOf(g.Rank(), n)
	reply, err := g.Call(ctx, next, "sign", request)
	if err := compare(reply, append(request, byte(g.Member(g.Rank()).Rank)), err); err != nil {
		return err
	}
	if _, err := g.Call(ctx, next, "fail", nil); err == nil || !strings.Contains(err.Error(), "out of paper") {
		return errors.Join(errors.New("the handler's error did not come back"), err)
	}
	return nil
}
