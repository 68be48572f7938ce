package checkpoint_test

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/checkpoint"
)

const dirVariable = "CHECKPOINT_TEST_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(dirVariable); dir != "" {
		log.Fatal(onSockets(3, func(ctx context.Context, g *muster.Group) error { return saveForAWhile(ctx, g, dir) }))
	}
	m.Run()
}

// onSockets runs a group on loopback, in this process.
func onSockets(size int, work func(context.Context, *muster.Group) error) error {
	root, err := muster.NewRoot(muster.RootConfig{Listen: "127.0.0.1:0", System: system})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	errs := make([]error, size)
	var ranks sync.WaitGroup
	for rank := range size {
		ranks.Go(func() {
			if errs[rank] = muster.Run(ctx, muster.Config{ID: root.ID(), Rank: rank, Size: size, System: system}, work); errs[rank] != nil {
				cancel()
			}
		})
	}
	ranks.Wait()
	return errors.Join(append(errs, root.Close())...)
}

func partAt(step uint64, rank int) []byte {
	return bytes.Repeat(fmt.Appendf(nil, "%d/%d ", step, rank), 20_000)
}

// saveForAWhile checks and prints what it has restored, and saves until it is killed.
func saveForAWhile(ctx context.Context, g *muster.Group, dir string) error {
	store := checkpoint.New(checkpoint.Config{Dir: dir})
	step, part, err := store.Restore(ctx, g, nil)
	if err == nil && !bytes.Equal(part, partAt(step, g.Rank())) {
		err = fmt.Errorf("wrong data for step %d", step)
	}
	if err == nil {
		err = g.Barrier(ctx)
	}
	if err == nil && g.Rank() == 0 {
		fmt.Println(step)
	}
	for err == nil {
		step++
		err = store.Save(ctx, g, step, partAt(step, g.Rank()))
	}
	return err
}

func TestKillAtAnyMomentLeavesAWholeCheckpointOnDisk(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	dir := t.TempDir()
	must(t, onSockets(3, func(ctx context.Context, g *muster.Group) error {
		store := checkpoint.New(checkpoint.Config{Dir: dir})
		return errors.Join(store.Save(ctx, g, 1, partAt(1, g.Rank())), store.Close())
	}))
	last := uint64(1)
	for round := 0; round < 12 || last == 1 && round < 100; round++ {
		cmd := exec.CommandContext(t.Context(), os.Args[0])
		cmd.Env, cmd.Stderr = append(os.Environ(), dirVariable+"="+dir), t.Output()
		out, err := cmd.StdoutPipe()
		must(t, err, cmd.Start())
		var step uint64
		_, err = fmt.Fscanln(bufio.NewReader(out), &step)
		time.Sleep(time.Duration(round) * 3 * time.Millisecond) // to choose the moment
		_, _ = cmd.Process.Kill(), cmd.Wait()
		if err != nil || step < last {
			t.Fatalf("after step %d, a new job restored step %d: %v", last, step, err)
		}
		last = step
	}
	if last == 1 {
		t.Error("no later checkpoint reached the disk")
	}
}

func TestSteadySavesHoldTwiceTheCopiesAndAllocateNoParts(t *testing.T) {
	const ranks, copies, size = 3, 2, 4 << 20
	part := make([]byte, size)
	var before, warm, after runtime.MemStats
	must(t, onSockets(ranks, func(ctx context.Context, g *muster.Group) (err error) {
		store := checkpoint.New(checkpoint.Config{Copies: copies})
		for _, stats := range []*runtime.MemStats{&before, &warm, &after} {
			for i := 0; i < 4 && stats != &before; i++ {
				err = errors.Join(err, store.Save(ctx, g, 0, part))
			}
			if err = errors.Join(err, g.Barrier(ctx)); g.Rank() == 0 {
				runtime.GC()
				runtime.ReadMemStats(stats)
			}
			err = errors.Join(err, g.Barrier(ctx))
		}
		return errors.Join(err, store.Close())
	}))
	if held := int64(after.HeapAlloc - before.HeapAlloc); held > ranks*2*copies*size {
		t.Errorf("%d ranks hold %d bytes, for parts of %d", ranks, held, size)
	}
	if allocated := after.TotalAlloc - warm.TotalAlloc; allocated >= size {
		t.Errorf("four Saves allocate %d bytes, for parts of %d", allocated, size)
	}
}
