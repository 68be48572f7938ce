package sim

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster"
)

// parts returns what each rank sends to each, indexed by sender. They are uneven,
// and some are empty.
func (c participant) parts() [][][]byte {
	size, all := c.g.Size(), make([][][]byte, c.g.Size())
	longest := c.size() / size
	for from := range size {
		for to := range size {
			length := pick(c.shared, 0, longest, c.shared.IntN(longest+1))
			var part []byte
			if from == c.g.Rank() || to == c.g.Rank() {
				part = c.payload(fmt.Sprint(c.label, " from ", from, " to ", to), length)
			}
			all[from] = append(all[from], part)
		}
	}
	return all
}

func column(parts [][][]byte, to int) (received [][]byte) {
	for _, sent := range parts {
		received = append(received, sent[to])
	}
	return received
}

// lend returns a copy of parts for one call, and what wipes it afterwards.
func lend(parts ...[]byte) (lent [][]byte, wipe func()) {
	for _, part := range parts {
		lent = append(lent, bytes.Clone(part))
	}
	return lent, func() {
		for _, part := range lent {
			clear(part)
		}
	}
}

// collect makes a call that returns parts, and checks them.
func (c participant) collect(what string, want [][]byte, call func() ([][]byte, error)) error {
	var got [][]byte
	err := c.do(c.g, what, func() (err error) {
		got, err = call()
		return err
	})
	if err == nil && slices.EqualFunc(got, want, bytes.Equal) {
		return nil
	}
	border := []byte("<border>")
	return c.result(err, what, bytes.Join(append(got, nil), border), bytes.Join(append(slices.Clone(want), nil), border))
}

func (c participant) allToAll() error {
	parts := c.parts()
	return c.collect("all-to-all", column(parts, c.g.Rank()), func() ([][]byte, error) {
		mine, wipe := lend(parts[c.g.Rank()]...)
		defer wipe()
		return muster.AllToAll(c.ctx, c.g.Group, mine)
	})
}

func (c participant) gather() error {
	parts, to := c.parts(), c.shared.IntN(c.g.Size())
	var want [][]byte
	if to == c.g.Rank() {
		want = column(parts, to)
	}
	return c.collect(fmt.Sprint("gather to ", to), want, func() ([][]byte, error) {
		mine, wipe := lend(parts[c.g.Rank()][to])
		defer wipe()
		return muster.Gather(c.ctx, c.g.Group, to, mine[0])
	})
}

func (c participant) scatter() error {
	parts, from := c.parts(), c.shared.IntN(c.g.Size())
	return c.collect(fmt.Sprint("scatter from ", from), [][]byte{parts[from][c.g.Rank()]}, func() ([][]byte, error) {
		mine, wipe := lend(parts[c.g.Rank()]...)
		defer wipe()
		got, err := muster.Scatter(c.ctx, c.g.Group, from, mine)
		return [][]byte{got}, err
	})
}

func (c participant) allGatherTyped() error {
	var want [][]byte
	for rank := range c.g.Size() {
		want = append(want, c.part(rank, c.shared.size()/c.g.Size()/4*4))
	}
	return c.collect("typed all-gather", want, func() (got [][]byte, err error) {
		mine := make([]int32, len(want[c.g.Rank()])/4)
		copy(muster.Bytes(mine), want[c.g.Rank()])
		all, err := muster.AllGather(c.ctx, c.g.Group, mine)
		for _, part := range all {
			got = append(got, muster.Bytes(part))
		}
		return got, err
	})
}

// reduced is size for the reductions, which have other schedules from 128 KiB on.
func (c participant) reduced() int {
	if c.g.Size() <= 8 && c.shared.oneIn(3) {
		return 129<<10 + c.shared.scale(32<<10)
	}
	return c.size()
}

func (c participant) reduce() error {
	op, values, want := c.integers(c.reduced() / 8)
	to := c.shared.IntN(c.g.Size())
	if to != c.g.Rank() {
		want = slices.Clone(values)
	}
	err := c.do(c.g, fmt.Sprintf("reduce %d integers to %d", len(values), to), func() error {
		return muster.Reduce(c.ctx, c.g.Group, to, values, op)
	})
	return c.result(err, "reduce", muster.Bytes(values), muster.Bytes(want))
}

func (c participant) reduceScatter() error {
	each := c.reduced() / 8 / c.g.Size()
	op, values, reduced := c.integers(each * c.g.Size())
	want, first := slices.Clone(values), each*c.g.Rank()
	copy(want[first:], reduced[first:][:each])
	var share []int64
	err := c.do(c.g, fmt.Sprintf("reduce-scatter %d integers each", each), func() (err error) {
		share, err = muster.ReduceScatter(c.ctx, c.g.Group, values, op)
		return err
	})
	return c.result(err, "reduce-scatter", muster.Bytes(slices.Concat(share, values)), muster.Bytes(slices.Concat(want[first:][:each], want)))
}

// playOverlap starts all-reduces of one shape, which only their order tells apart, and
// sends with one tag round a ring. A barrier is under way beside them.
func playOverlap(s *session, g *group, shared dice) error {
	c := newParticipant(s, g, shared)
	const tag = 7                       // which no exchange uses
	if err := c.barrier(); err != nil { // after it, no wildcard is left that could take the messages
		return err
	}
	size, count := c.g.Size(), c.size()/8
	to, from := (c.g.Rank()+1)%size, (c.g.Rank()+size-1)%size
	var requests []*muster.Request
	var got, want [][]byte
	for i := range 1 + c.shared.IntN(3) {
		op, values, reduced := c.integers(count)
		length := c.shared.size()
		message := func(rank int) []byte { return c.payload(fmt.Sprint(c.label, " #", i, " from ", rank), length) }
		buf := make([]byte, length)
		requests = append(requests,
			muster.StartAllReduce(c.ctx, c.g.Group, values, op),
			c.g.StartSend(c.ctx, to, tag, message(c.g.Rank())),
			c.g.StartRecvInto(c.ctx, from, tag, buf))
		got, want = append(got, muster.Bytes(values), buf), append(want, muster.Bytes(reduced), message(from))
	}
	return c.collect("started calls", want, func() ([][]byte, error) {
		err := c.g.Barrier(c.ctx)
		return got, cmp.Or(muster.WaitAll(requests...), err)
	})
}
