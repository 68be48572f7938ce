package bench

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster"
	method "github.com/muster/muster/internal/bench"
)

// atRoot returns the group's size on rank 0, and otherwise 0.
func (t group) atRoot() int {
	if t.g.Rank() == 0 {
		return t.g.Size()
	}
	return 0
}

func (t group) allGatherValues(bytes int) method.Workload {
	return t.parts(1, t.g.Size(), 0, bytes, func(given [][]byte) ([][]byte, error) { return muster.AllGather(t.ctx, t.g, given[0]) })
}

func (t group) gather(bytes int) method.Workload {
	return t.parts(1, t.atRoot(), 0, bytes, func(given [][]byte) ([][]byte, error) { return muster.Gather(t.ctx, t.g, 0, given[0]) })
}

func (t group) scatter(bytes int) method.Workload {
	got := make([][]byte, 1)
	return t.parts(t.atRoot(), 1, t.g.Rank(), bytes, func(given [][]byte) (_ [][]byte, err error) {
		got[0] = nil
		got[0], err = muster.Scatter(t.ctx, t.g, 0, given)
		return got, err
	})
}

func (t group) allToAll(bytes int) method.Workload {
	size := t.g.Size()
	return t.parts(size, size, t.g.Rank(), bytes, func(given [][]byte) ([][]byte, error) { return muster.AllToAll(t.ctx, t.g, given) })
}

// parts is a workload in which this rank gives some parts, and gets one from each of
// the first few ranks: its part number slot.
func (t group) parts(gives, gets, slot, bytes int, move func(given [][]byte) ([][]byte, error)) method.Workload {
	var given, got [][]byte
	for range gives {
		given = append(given, make([]byte, bytes))
	}
	seed := func(rank, part int) int { return rank*t.g.Size() + part }
	return method.Workload{
		Fill: func(salt uint64) {
			for i, part := range given {
				method.Fill(part, seed(t.g.Rank(), i), salt)
			}
		},
		Step: func(stamp uint64) (err error) {
			for i, part := range given {
				method.SetStamp(part, seed(t.g.Rank(), i), stamp)
			}
			got = nil // as in a program, which is through with one result before it asks for the next
			if got, err = move(given); err != nil {
				return err
			}
			if len(got) != gets || slices.ContainsFunc(got, func(part []byte) bool { return len(part) != bytes }) {
				return fmt.Errorf("wrong result: it is not %d parts of %d bytes", gets, bytes)
			}
			for rank, part := range got {
				err = cmp.Or(err, method.CheckStamp(part, seed(rank, slot), stamp))
			}
			return err
		},
		Check: func(salt uint64, _ int) (err error) {
			for rank, part := range got {
				err = cmp.Or(err, method.Check(part, seed(rank, slot), salt))
			}
			return err
		},
	}
}
