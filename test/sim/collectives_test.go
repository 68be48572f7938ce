package sim

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/muster/muster"
)

func playCollective(s *session, g *group, shared dice) error {
	c := newParticipant(s, g, shared)
	first := []func() error{c.barrier, c.localBarrier, c.broadcast, c.broadcastInto, c.allGather, c.allGatherInto, c.reduceInts, c.reduceFloats}
	if s.job.oldRank != noRank {
		return pick(shared, append(first, c.tooNew, c.tooNew)...)()
	}
	return pick(shared, append(first, c.allToAll, c.gather, c.scatter, c.allGatherTyped, c.reduce, c.reduceScatter)...)()
}

func newParticipant(s *session, g *group, shared dice) participant {
	return participant{session: s, g: g, shared: shared, label: fmt.Sprintf("%s %08x", g.name, shared.Uint32())}
}

// participant is one member in one collective.
type participant struct {
	*session
	g      *group
	shared dice
	label  string
}

func (c participant) size() int { return c.shared.bulk(c.g.Size()) }

// part returns what a rank of the group contributes.
func (c participant) part(rank, size int) []byte {
	return c.payload(fmt.Sprint(c.label, " from ", rank), size)
}

func (c participant) barrier() error { return c.meet("barrier", c.g.Group) }

func (c participant) localBarrier() error {
	local := c.g.Local()
	want := slices.DeleteFunc(slices.Clone(c.g.ranks), func(r int) bool { return c.job.hosts[r] != c.job.hosts[c.rank] })
	if got := membersOf(local); !slices.Equal(got, want) && c.g.Err() == nil {
		c.violate("collectives", "%s: Local has ranks %v, want %v", c.g.name, got, want)
		return errViolated
	}
	return c.meet("local barrier", local)
}

// meet checks that nobody leaves a barrier before all have entered it.
func (c participant) meet(what string, g *muster.Group) error {
	key := func(rank int) string { return fmt.Sprint(c.stamp, c.label, " entered by ", rank) }
	c.job.remember(key(c.rank), "")
	if err := c.do(c.g, what, func() error { return g.Barrier(c.ctx) }); err != nil {
		return err
	}
	for _, rank := range membersOf(g) {
		if _, entered := c.job.remember(key(rank), ""); !entered {
			c.violate("collectives", "%s: the %s ended before rank %d entered it", c.g.name, what, rank)
			return errViolated
		}
	}
	return nil
}

func (c participant) broadcast() error {
	from, size := c.shared.IntN(c.g.Size()), c.size()
	var got []byte
	err := c.do(c.g, fmt.Sprintf("broadcast %d bytes from %d", size, from), func() (err error) {
		got, err = c.g.Broadcast(c.ctx, from, c.part(c.g.Rank(), size))
		return err
	})
	return c.result(err, "broadcast", got, c.part(from, size))
}

func (c participant) broadcastInto() error {
	from, size := c.shared.IntN(c.g.Size()), c.size()
	buf := c.part(c.g.Rank(), size)
	err := c.do(c.g, fmt.Sprintf("broadcast %d bytes in place from %d", size, from), func() error {
		return c.g.BroadcastInto(c.ctx, from, buf)
	})
	return c.result(err, "broadcast in place", buf, c.part(from, size))
}

func (c participant) allGather() error {
	var want, got [][]byte
	for rank := range c.g.Size() {
		want = append(want, c.part(rank, c.shared.size()/c.g.Size()))
	}
	err := c.do(c.g, "all-gather", func() (err error) {
		got, err = c.g.AllGather(c.ctx, bytes.Clone(want[c.g.Rank()]))
		return err
	})
	border := []byte("<border>")
	return c.result(err, "all-gather", bytes.Join(got, border), bytes.Join(want, border))
}

func (c participant) allGatherInto() error {
	each := c.size() / c.g.Size()
	want := make([]byte, 0, each*c.g.Size())
	for rank := range c.g.Size() {
		want = append(want, c.part(rank, each)...)
	}
	all := make([]byte, len(want))
	copy(all[each*c.g.Rank():], want[each*c.g.Rank():][:each])
	err := c.do(c.g, fmt.Sprintf("all-gather %d bytes each in place", each), func() error { return c.g.AllGatherInto(c.ctx, all) })
	return c.result(err, "all-gather in place", all, want)
}

// integers returns a reduction, this rank's values for it, and its result.
func (c participant) integers(count int) (op muster.ReduceOp, values, want []int64) {
	op, salt := pick(c.shared, muster.Sum, muster.Min, muster.Max), c.shared.Int64()
	values, want = make([]int64, count), make([]int64, count)
	for rank := range c.g.Size() {
		stride := salt * int64(rank+1)
		if rank == c.g.Rank() {
			fold(muster.Sum, values, stride*int64(rank+1), stride)
		}
		if rank == 0 {
			fold(muster.Sum, want, stride, stride)
		} else {
			fold(op, want, stride*int64(rank+1), stride)
		}
	}
	return op, values, want
}

// fold combines each element with one of a series that starts at value.
func fold(op muster.ReduceOp, into []int64, value, stride int64) {
	for i, old := range into {
		switch op {
		case muster.Sum:
			into[i] = old + value
		case muster.Min:
			into[i] = min(old, value)
		case muster.Max:
			into[i] = max(old, value)
		}
		value += stride
	}
}

func (c participant) reduceInts() error {
	op, values, want := c.integers(c.size() / 8)
	err := c.do(c.g, fmt.Sprintf("all-reduce %d integers", len(values)), func() error { return muster.AllReduce(c.ctx, c.g.Group, values, op) })
	return c.result(err, "all-reduce", muster.Bytes(values), muster.Bytes(want))
}

// reduceFloats adds numbers whose sum depends on the order. It must have the same
// bits on every rank, and whenever these ranks add them again.
func (c participant) reduceFloats() error {
	value := func(rank, i int) float64 { return math.Pow(1.7, float64((rank*7+i)%23)) }
	values := make([]float64, 16)
	for i := range values {
		values[i] = value(c.g.Rank(), i)
	}
	if err := c.do(c.g, "all-reduce floats", func() error { return muster.AllReduce(c.ctx, c.g.Group, values, muster.Sum) }); err != nil {
		return err
	}
	for i, got := range values {
		var want float64
		for rank := range c.g.Size() {
			want += value(rank, i)
		}
		if math.Abs(got-want) > want*1e-12 {
			c.violate("collectives", "%s: all-reduce: element %d is %v, want %v", c.g.name, i, got, want)
			return errViolated
		}
	}
	first, _ := c.job.remember(fmt.Sprint("sum over ", c.g.ranks), fmt.Sprintf("%x", values))
	return c.expect("collectives", c.g.name+": the bits of a sum", fmt.Appendf(nil, "%x", values), []byte(first))
}

func (c participant) result(err error, what string, got, want []byte) error {
	defer clear(got) // it is ours again
	if err != nil {
		return err
	}
	return c.expect("collectives", c.g.name+": "+what, got, want)
}

func membersOf(g *muster.Group) []int {
	ranks := make([]int, g.Size())
	for i := range ranks {
		ranks[i] = g.Member(i).Rank
	}
	return ranks
}
