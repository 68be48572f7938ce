//go:build compat

package compat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster"
)

// This process is ranks 0 and 1. Rank 2 is of the first release, and waits in a barrier.
func TestNewCollectiveNamesTheProcessOfTheFirstRelease(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	root, err := muster.NewRoot(muster.RootConfig{Listen: "127.0.0.1:0"})
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close() //nolint:errcheck // the test is over
	sh := newShell(t)
	old := sh.command("MUSTER_ID="+root.ID().Token(), "MUSTER_RANK=2", "MUSTER_SIZE=3", first.worker(), "-absent", "0")
	sh.background(old)

	outcomes := make(chan error)
	for rank := range 2 {
		go func() {
			g, err := muster.Join(ctx, muster.Config{ID: root.ID(), Rank: rank, Size: 3})
			if err == nil {
				err = gatherWithOldRank(ctx, g, old.Process.Pid)
				_ = g.Close() // it is poisoned
			}
			outcomes <- err
		}()
	}
	if err := errors.Join(<-outcomes, <-outcomes); err != nil {
		t.Error(err)
	}
}

func gatherWithOldRank(ctx context.Context, world *muster.Group, pid int) error {
	// The epoch runs at the lowest level, even among its newer ranks.
	newer, err := world.Subset([]int{0, 1}, 0)
	if err != nil {
		return err
	}
	groups := []*muster.Group{newer}
	if world.Rank() == 0 {
		groups = append(groups, world)
	}
	for _, g := range groups {
		_, err := muster.Gather(ctx, g, 0, []int32{1})
		e, ok := errors.AsType[*muster.Error](err)
		if !ok || !slices.Equal(e.Ranks, []int{2}) || !strings.Contains(e.Error(), fmt.Sprintf("pid %d) runs an older release", pid)) {
			return errors.Join(errors.New("gather did not name the old process"), err)
		}
		if g == newer {
			// Both have made that call. The poison below may cut this short on rank 1.
			if err := newer.Barrier(ctx); err != nil && world.Rank() == 0 {
				return err
			}
		}
	}
	// The old rank's barrier has met that gather, and must not wait for ever.
	select {
	case <-world.Done():
	case <-ctx.Done():
	}
	if !errors.Is(world.Err(), muster.ErrMismatch) {
		return errors.Join(errors.New("the barrier is no mismatch"), world.Err())
	}
	return nil
}
