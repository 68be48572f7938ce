//go:build unix

// Soaker is a rank of the job that the soak strikes. It keeps its share of the cells in
// checkpoints, reports what it sees, hangs on SIGUSR1 and leaves on SIGTERM.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster"
	"github.com/muster/muster/checkpoint"
	"github.com/muster/muster/test/cluster"
)

const saveEvery = 4

func main() {
	if err := run(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

// run takes the directory that all hosts share.
func run(dir string) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	hang := make(chan os.Signal, 1)
	signal.Notify(hang, syscall.SIGUSR1)
	cfg, err := muster.FromEnv()
	if err != nil {
		return err
	}
	cfg.Logger = watchForSharing(cfg.Logger)
	store := checkpoint.New(checkpoint.Config{Dir: filepath.Join(dir, "state")})
	var last *epoch
	err = muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
		sharing.Store(false)
		last = &epoch{Group: g, store: store, hang: hang, finishFile: filepath.Join(dir, "finish")}
		err := last.work(ctx)
		if poison, ok := errors.AsType[*muster.Error](g.Err()); ok {
			last.say(cluster.Lost, poison)
		}
		return err
	})
	if err == nil {
		last.say(cluster.Finished, nil)
	} else if errors.Is(err, muster.ErrFinished) {
		err = nil // it was a spare
	}
	return errors.Join(err, store.Close())
}

// sharing is set once this epoch has moved to shared memory. Only the log tells of that.
var sharing atomic.Bool

func watchForSharing(logger zerolog.Logger) zerolog.Logger {
	return logger.Level(zerolog.DebugLevel).Hook(zerolog.HookFunc(func(e *zerolog.Event, level zerolog.Level, text string) {
		if text == "collectives use shared memory" {
			sharing.Store(true)
		}
		if level < logger.GetLevel() {
			e.Discard()
		}
	}))
}

// epoch is one call of work.
type epoch struct {
	*muster.Group
	store      *checkpoint.Store
	hang       <-chan os.Signal
	finishFile string

	first                         int // the index of cells[0] among all
	cells                         []uint64
	restored, saved, steps, total uint64
}

func (e *epoch) say(kind cluster.Kind, poison *muster.Error) {
	holder := func(rank int) cluster.Holder {
		return cluster.Holder{Host: e.Member(rank).Host, PID: e.Member(rank).PID}
	}
	r := cluster.SoakReport{Kind: kind, From: holder(e.Rank()), Epoch: e.Epoch(), Restored: e.restored, Saved: e.saved, Steps: e.steps, Sum: e.total}
	if poison != nil {
		r.Err, r.Resizing = poison.Error(), errors.Is(poison, muster.ErrResizing)
		for _, seat := range poison.Ranks {
			r.Holders = append(r.Holders, holder(e.RankOf(seat)))
		}
	} else {
		for rank := range e.Size() {
			r.Holders = append(r.Holders, holder(rank))
		}
	}
	if err := json.NewEncoder(os.Stdout).Encode(r); err != nil {
		log.Fatal(err)
	}
}

func (e *epoch) work(ctx context.Context) error {
	if err := e.restore(ctx); err != nil {
		return err
	}
	for reported := false; ; {
		select {
		case <-e.hang:
			time.Sleep(time.Hour)
		case <-time.After(time.Millisecond):
		}
		if finish, err := e.step(ctx); finish || err != nil {
			return err
		}
		if e.steps%saveEvery != 0 {
			continue
		}
		if err := e.store.Save(ctx, e.Group, e.steps, muster.Bytes(e.cells)); err != nil {
			return err
		}
		e.saved = e.steps
		if err := e.AllowResize(ctx); err != nil {
			return err
		}
		if !reported && (sharing.Load() || e.Local().Size() == 1) {
			reported = true
			e.say(cluster.Formed, nil)
		}
	}
}

// restore starts from the beginning if nothing is left. The test knows whether that is right.
func (e *epoch) restore(ctx context.Context) error {
	lo, hi := cluster.Cells*e.Rank()/e.Size(), cluster.Cells*(e.Rank()+1)/e.Size()
	step, data, err := e.store.Restore(ctx, e.Group, func([]int) (int, int) { return 8 * lo, 8 * hi })
	if err != nil && !errors.Is(err, checkpoint.ErrNone) && !errors.Is(err, checkpoint.ErrGone) {
		return err
	}
	e.first, e.cells, e.restored, e.steps = lo, make([]uint64, hi-lo), step, step
	copy(muster.Bytes(e.cells), data)
	return nil
}

func (e *epoch) step(ctx context.Context) (finish bool, err error) {
	last, left := []uint64{e.cells[len(e.cells)-1]}, make([]uint64, 1)
	halo := []*muster.Request{
		e.StartRecvInto(ctx, (e.Rank()+e.Size()-1)%e.Size(), 0, muster.Bytes(left)),
		e.StartSend(ctx, (e.Rank()+1)%e.Size(), 0, muster.Bytes(last)),
	}
	finish, err = e.addUp(ctx)
	if err = cmp.Or(err, muster.WaitAll(halo...)); err != nil || finish {
		return finish, err
	}
	cluster.Advance(e.cells, e.first, left[0], e.total)
	e.steps++
	return false, e.meetOnHost(ctx)
}

// addUp sums all cells, and has the ranks agree on whether to finish. Now and then it
// takes the long way, for which a collective needs many chunks.
func (e *epoch) addUp(ctx context.Context) (finish bool, err error) {
	values := []uint64{0, cluster.Sum(e.cells)}
	if e.steps%7 == 0 {
		values = make([]uint64, 1+cluster.Cells)
		copy(values[1+e.first:], e.cells)
	}
	if _, err := os.Stat(e.finishFile); err == nil {
		values[0] = 1
	}
	err = muster.AllReduce(ctx, e.Group, values, muster.Sum)
	e.total = cluster.Sum(values[1:])
	return values[0] > 0, err
}

// meetOnHost is a collective that needs nothing but shared memory.
func (e *epoch) meetOnHost(ctx context.Context) error {
	local, steps := e.Local(), []uint64{e.steps}
	if err := muster.AllReduce(ctx, local, steps, muster.Sum); err != nil {
		return err
	}
	if want := e.steps * uint64(local.Size()); steps[0] != want {
		return fmt.Errorf("the steps of this host's ranks add up to %d, not %d", steps[0], want)
	}
	return nil
}
