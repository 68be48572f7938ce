package bench

import (
	"cmp"

	"github.com/muster/muster"
	method "github.com/muster/muster/internal/bench"
)

// sum returns the sum of every rank's pattern for n.
func (t group) sum(n uint64) uint64 {
	size := uint64(t.g.Size())
	return method.Pattern(0, 0)*(size*(size+1)/2) + size*n
}

func (t group) filling(values []uint64) func(salt uint64) {
	return func(salt uint64) { method.Fill(muster.Bytes(values), t.g.Rank(), salt) }
}

func (t group) allReduce(bytes int) method.Workload {
	values := make([]uint64, bytes/method.WordSize)
	return t.summing(values, func() error { return muster.AllReduce(t.ctx, t.g, values, muster.Sum) })
}

// summing is a workload whose step leaves the sum of the values on every rank.
func (t group) summing(values []uint64, allReduce func() error) method.Workload {
	return method.Workload{
		Fill: t.filling(values),
		Step: func(stamp uint64) error {
			values[0] = method.Pattern(t.g.Rank(), stamp)
			err := allReduce()
			return cmp.Or(err, method.Compare(0, values[0], t.sum(stamp)))
		},
		Check: func(salt uint64, steps int) (err error) {
			factor := uint64(1) // each step after the first sums equal values
			for range steps - 1 {
				factor *= uint64(t.g.Size())
			}
			for j := 1; j < len(values) && err == nil; j++ {
				err = method.Compare(j, values[j], t.sum(salt+uint64(j))*factor)
			}
			return err
		},
	}
}

// checkAdded verifies values to which each step has added the other ranks'. They
// begin at word first of the buffer.
func (t group) checkAdded(values []uint64, first int, salt uint64, steps int) (err error) {
	for j := 1; j < len(values) && err == nil; j++ {
		n := salt + uint64(first+j)
		own := method.Pattern(t.g.Rank(), n)
		err = method.Compare(j, values[j], own+uint64(steps)*(t.sum(n)-own))
	}
	return err
}

func (t group) reduce(bytes int) method.Workload {
	me, values := t.g.Rank(), make([]uint64, bytes/method.WordSize)
	return method.Workload{
		Fill: t.filling(values),
		Step: func(stamp uint64) error {
			values[0] = method.Pattern(me, stamp)
			if err := muster.Reduce(t.ctx, t.g, 0, values, muster.Sum); err != nil || me != 0 {
				return err
			}
			return method.Compare(0, values[0], t.sum(stamp))
		},
		Check: func(salt uint64, steps int) error {
			if me != 0 {
				return method.Check(muster.Bytes(values), me, salt)
			}
			return t.checkAdded(values, 0, salt, steps)
		},
	}
}

// reduceScatter rounds the buffer up to equal shares.
func (t group) reduceScatter(bytes int) method.Workload {
	me, size := t.g.Rank(), t.g.Size()
	each := (bytes/method.WordSize + size - 1) / size
	values := make([]uint64, each*size)
	var share []uint64
	return method.Workload{
		Fill: t.filling(values),
		Step: func(stamp uint64) (err error) {
			for rank := range size {
				values[rank*each] = method.Pattern(me, stamp)
			}
			if share, err = muster.ReduceScatter(t.ctx, t.g, values, muster.Sum); err != nil {
				return err
			}
			return method.Compare(0, share[0], t.sum(stamp))
		},
		Check: func(salt uint64, steps int) error { return t.checkAdded(share, me*each, salt, steps) },
	}
}
