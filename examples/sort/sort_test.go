package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/mustertest"
)

func run(t *testing.T, size int, work func(context.Context, *muster.Group) error) {
	t.Helper()
	job := mustertest.Start(t, mustertest.Config{Size: size, Main: func(ctx context.Context, cfg muster.Config) error {
		err := muster.Run(ctx, cfg, work)
		if err != nil { // which a replacement would hide
			t.Errorf("rank %d: %v", cfg.Rank, err)
		}
		return err
	}})
	if err := job.Wait(); err != nil {
		t.Fatal(err)
	}
}

func TestSortGivesAllKeysInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, counts := range [][]int{{5}, {0, 0}, {1, 0, 2}, {9000, 0, 20_000, 3, 7000}} {
		for _, distinct := range []uint64{3, 1 << 60} {
			keys, sorted := make([][]uint64, len(counts)), make([][]uint64, len(counts))
			for rank, count := range counts {
				for range count {
					keys[rank] = append(keys[rank], random.Uint64N(distinct))
				}
			}
			want := slices.Sorted(slices.Values(slices.Concat(keys...)))
			run(t, len(counts), func(ctx context.Context, g *muster.Group) (err error) {
				if sorted[g.Rank()], err = sampleSort(ctx, g, keys[g.Rank()]); err != nil {
					return err
				}
				return check(ctx, g, keys[g.Rank()], sorted[g.Rank()])
			})
			if !slices.Equal(slices.Concat(sorted...), want) {
				t.Errorf("%v keys below %d are not sorted", counts, distinct)
			}
		}
	}
}

func TestCheckFindsEachFault(t *testing.T) {
	before := [][]uint64{{4, 1, 5}, {3, 2}}
	run(t, 2, func(ctx context.Context, g *muster.Group) error {
		for _, after := range [][][]uint64{
			{{1, 3, 2, 4}, {5}}, {{1, 3}, {2, 4, 5}}, {{1, 2}, {3, 4}}, {{1, 3}, {3, 3, 5}},
		} {
			if check(ctx, g, before[g.Rank()], after[g.Rank()]) == nil {
				t.Errorf("%v passes", after)
			}
		}
		return g.Err()
	})
}
