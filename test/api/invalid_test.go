package api_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/muster/muster"
)

// broadcastStep checks that the data is that of this step, and not of an earlier one.
func broadcastStep(ctx context.Context, g *muster.Group, from, step int) error {
	got, err := g.Broadcast(ctx, from, pattern(step, 100))
	if err != nil {
		return err
	}
	return sameBytes(fmt.Sprint("broadcast ", step), got, pattern(step, 100))
}

func invalidBroadcast(ctx context.Context, g *muster.Group) error {
	if _, err := g.Broadcast(ctx, g.Size(), nil); err == nil {
		return errors.New("a broadcast from no rank succeeded")
	}
	return nil
}

// onWorldAndSubset runs a test on four ranks of each kind of group.
func onWorldAndSubset(t *testing.T, test func(context.Context, *testing.T, []*muster.Group)) {
	t.Run("world", func(t *testing.T) {
		ctx, groups := form(t, 4, onHosts("aab"))
		test(ctx, t, groups)
	})
	t.Run("subset", func(t *testing.T) {
		ctx, world := form(t, 5, onHosts("aab"))
		ranks := []int{4, 2, 0, 3}
		var groups []*muster.Group
		for _, rank := range ranks {
			subset, err := world[rank].Subset(ranks, 0)
			must(t, err)
			groups = append(groups, subset)
		}
		test(ctx, t, groups)
	})
}

func TestRankThatCarriesOnAfterInvalidCallsGetsNoStaleData(t *testing.T) {
	for _, from := range []int{0, 1, 3} { // rank 1 errs, so it is also the true root once
		for _, mistakes := range []int{1, 20} {
			t.Run(fmt.Sprintf("root %d, %d mistakes", from, mistakes), func(t *testing.T) {
				onWorldAndSubset(t, func(ctx context.Context, t *testing.T, groups []*muster.Group) {
					calls := startEach(t, groups, func(g *muster.Group) (err error) {
						for step := 0; step < mistakes+2 && err == nil; step++ {
							if g.Rank() == 1 && step < mistakes {
								err = invalidBroadcast(ctx, g)
							} else {
								err = broadcastStep(ctx, g, from, step)
							}
						}
						if err != nil {
							return err
						}
						return g.Barrier(ctx)
					})
					for _, call := range calls {
						fails(t, call.err()).is(muster.ErrMismatch).says(fmt.Sprintf("rank %d (", groups[0].Member(1).Rank))
					}
				})
			})
		}
	}
}

func TestCallsThatAreInvalidOnEveryRankHarmNothing(t *testing.T) {
	// The most use up the credit for collective data that arrives early.
	for _, mistakes := range []int{1, 20, 2000} {
		onWorldAndSubset(t, func(ctx context.Context, t *testing.T, groups []*muster.Group) {
			for _, g := range groups { // one by one, so that the first runs far ahead
				for range mistakes {
					must(t, invalidBroadcast(ctx, g))
				}
			}
			each(t, groups, func(g *muster.Group) error { return broadcastStep(ctx, g, 1, mistakes) })
			healthy(ctx, t, groups...)
			each(t, groups, (*muster.Group).Close)
		})
	}
}
