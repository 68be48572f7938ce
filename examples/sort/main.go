// Sort is a sample sort: each rank starts with random keys, and ends with its range
// of all keys in order. Run it with `muster run -n 4 -- ./sort -keys 1000000`.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"

	"github.com/muster/muster"
)

func main() {
	count := flag.Uint("keys", 100_000, "how many keys each rank starts with")
	flag.Parse()
	cfg, err := muster.FromEnv()
	if err == nil {
		err = muster.Run(context.Background(), cfg, func(ctx context.Context, g *muster.Group) error {
			keys := make([]uint64, *count)
			for i := range keys {
				keys[i] = rand.Uint64()
			}
			sorted, err := sampleSort(ctx, g, keys)
			if err == nil {
				err = check(ctx, g, keys, sorted)
			}
			if err == nil && g.Rank() == 0 {
				fmt.Printf("%d keys are in order across %d ranks\n", len(keys)*g.Size(), g.Size())
			}
			return err
		})
	}
	if err != nil {
		log.Fatal(err)
	}
}

func sampleSort(ctx context.Context, g *muster.Group, keys []uint64) ([]uint64, error) {
	slices.Sort(keys)
	var mine []uint64
	for i := 0; i < g.Size() && len(keys) > 0; i++ {
		mine = append(mine, keys[i*len(keys)/g.Size()])
	}
	all, err := muster.AllGather(ctx, g, mine)
	if err != nil {
		return nil, err
	}
	samples := slices.Sorted(slices.Values(slices.Concat(all...)))

	// Evenly spaced samples cut the keys into a part for each rank.
	parts := make([][]uint64, g.Size())
	for rank := g.Size() - 1; rank >= 0 && len(keys) > 0; rank-- {
		cut, _ := slices.BinarySearch(keys, samples[rank*len(samples)/g.Size()])
		keys, parts[rank] = keys[:cut], keys[cut:]
	}
	if parts, err = muster.AllToAll(ctx, g, parts); err != nil {
		return nil, err
	}
	return slices.Sorted(slices.Values(slices.Concat(parts...))), nil
}

// check fails on every rank unless the keys are in order, and the same as before.
func check(ctx context.Context, g *muster.Group, before, after []uint64) error {
	var ends []uint64
	faults := []uint64{checksum(before) - checksum(after), uint64(len(before) - len(after)), 0}
	if len(after) > 0 {
		ends = []uint64{after[0], after[len(after)-1]}
	}
	if !slices.IsSorted(after) {
		faults[2] = 1
	}
	adding := muster.StartAllReduce(ctx, g, faults, muster.Sum)
	allEnds, err := muster.AllGather(ctx, g, ends)
	if err := errors.Join(err, muster.WaitAll(adding)); err != nil {
		return err
	}
	if slices.Max(faults) > 0 || !slices.IsSorted(slices.Concat(allEnds...)) {
		return errors.New("the keys are out of order, or some have changed")
	}
	return nil
}

func checksum(keys []uint64) (sum uint64) {
	for _, key := range keys {
		sum += rand.NewPCG(key, 0).Uint64()
	}
	return sum
}
