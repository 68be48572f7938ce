package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/bench/internal/markdown"
	"github.com/muster/muster/checkpoint"
	"github.com/muster/muster/internal/bench"
)

const copies = 2

// rank is one process's measurements. Only rank 0 prints.
type rank struct {
	options
	ctx  context.Context
	g    *muster.Group
	part []byte
}

func (o options) measure(ctx context.Context) error {
	cfg, err := muster.FromEnv()
	if err != nil {
		return err
	}
	cfg.Net, cfg.FailureTimeout = muster.NetSettings{Listen: "127.0.0.1"}, time.Minute
	part := bytes.Repeat([]byte{byte(1 + cfg.Rank)}, o.mib<<20)
	if cfg.Rank == 0 {
		markdown.Table(fmt.Sprintf("Checkpoints: %d ranks with %d MiB each, and %d copies", o.ranks, o.mib, copies),
			"What", "Measured", "Against", "Ratio", "Target")
	}
	err = muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
		r := rank{o, ctx, g, part}
		return cmp.Or(r.saving(), r.writing())
	})
	if err != nil {
		return err
	}
	// Counting needs a transport, and that rules out the faster sockets of the timings.
	sockets := &counter{}
	cfg.Net.Transport = sockets
	return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
		return rank{o, ctx, g, part}.restoring(sockets)
	})
}

func (r rank) row(what, measured, against string, ratio, limit float64) {
	if r.g.Rank() == 0 {
		markdown.Row(what, measured, against, markdown.Number(ratio), markdown.Target(markdown.Number(limit), ratio <= limit))
	}
}

func mib(bytes int64) string { return markdown.Number(float64(bytes)/(1<<20)) + " MiB" }

// race returns the median time of each of two calls, which take turns. A call lasts until
// its slowest rank is through. The first rounds only warm up.
func (r rank) race(warmUp int, a, b func() error) (medians [2]time.Duration, err error) {
	var times [2][]time.Duration
	for range warmUp + r.rounds {
		for i, call := range []func() error{a, b} {
			if err := r.g.Barrier(r.ctx); err != nil {
				return medians, err
			}
			start := time.Now()
			if err := call(); err != nil {
				return medians, err
			}
			times[i] = append(times[i], time.Since(start))
		}
	}
	for i, all := range times {
		err = cmp.Or(err, muster.AllReduce(r.ctx, r.g, all, muster.Max))
		medians[i] = slices.Sorted(slices.Values(all[warmUp:]))[r.rounds/2]
	}
	return medians, err
}

// saving compares Save with the least that it could cost, and notes the memory that it takes.
func (r rank) saving() error {
	g, arrived := r.g, bytes.Clone(r.part)
	ring := func() error {
		arrival := g.StartRecvInto(r.ctx, (g.Rank()+g.Size()-1)%g.Size(), 0, arrived)
		// After the barrier each message goes straight into its buffer.
		return cmp.Or(g.Barrier(r.ctx), g.Send(r.ctx, (g.Rank()+1)%g.Size(), 0, r.part), muster.WaitAll(arrival))
	}
	if err := ring(); err != nil {
		return err
	}
	before, err := bench.ResourcesOf(os.Getpid())
	if err != nil {
		return err
	}
	store := checkpoint.New(checkpoint.Config{Copies: copies})
	times, err := r.race(2, func() error { return store.Save(r.ctx, g, 0, r.part) }, ring)
	after, unknown := bench.ResourcesOf(os.Getpid())
	grown := []int64{after.PeakRSS - before.PeakRSS}
	if err := cmp.Or(err, unknown, muster.AllReduce(r.ctx, g, grown, muster.Max), store.Close()); err != nil {
		return err
	}
	r.row("`Save`", markdown.Duration(times[0]), "a ring exchange: "+markdown.Duration(times[1]), times[0].Seconds()/times[1].Seconds(), 1.5)
	r.row("Peak memory of a `Store`", mib(grown[0]), "a part", float64(grown[0])/float64(len(r.part)), 2*copies)
	return nil
}

// compute is a fixed amount of work for the processor, with which the disk's writer competes.
func (r rank) compute(units int) {
	for range units {
		sha256.Sum256(r.part[:64<<10])
	}
}

// writing compares a loop of saving and computing, with a Dir and without.
func (r rank) writing() error {
	units := []int{0}
	if err := r.g.Barrier(r.ctx); err != nil {
		return err
	}
	for start := time.Now(); time.Since(start) < r.step; units[0]++ {
		r.compute(1)
	}
	if err := muster.AllReduce(r.ctx, r.g, units, muster.Min); err != nil {
		return err
	}
	written := map[string]bool{}
	loop := func(store *checkpoint.Store) func() error {
		return func() error {
			err := store.Save(r.ctx, r.g, 0, r.part)
			r.compute(units[0])
			entries, unlisted := os.ReadDir(r.dir)
			for _, entry := range entries {
				written[entry.Name()] = true
			}
			return cmp.Or(err, unlisted)
		}
	}
	const warmUp = 2
	with, without := checkpoint.New(checkpoint.Config{Copies: copies, Dir: r.dir}), checkpoint.New(checkpoint.Config{Copies: copies})
	times, err := r.race(warmUp, loop(with), loop(without))
	if err := errors.Join(err, with.Close(), without.Close()); err != nil {
		return err
	}
	r.row(fmt.Sprintf("A step with `Dir`, which wrote %d of %d", len(written), warmUp+r.rounds),
		markdown.Duration(times[0]), "without: "+markdown.Duration(times[1]), times[0].Seconds()/times[1].Seconds(), 1.1)
	return nil
}

// restoring counts the bytes that move when one rank has lost its Store.
func (r rank) restoring(sockets *counter) error {
	store := checkpoint.New(checkpoint.Config{Copies: copies})
	if err := store.Save(r.ctx, r.g, 0, r.part); err != nil {
		return err
	}
	if r.g.Rank() == 1 {
		store = checkpoint.New(checkpoint.Config{Copies: copies})
	}
	before := sockets.read.Load()
	_, part, err := store.Restore(r.ctx, r.g, nil)
	moved := []int64{sockets.read.Load() - before}
	if err == nil && !bytes.Equal(part, r.part) {
		err = errors.New("the wrong bytes were restored")
	}
	if err := cmp.Or(err, muster.AllReduce(r.ctx, r.g, moved, muster.Sum), store.Close()); err != nil {
		return err
	}
	missing := int64(copies * len(r.part))
	r.row("Moved by `Restore` after one loss", mib(moved[0]), "what is missing: "+mib(missing), float64(moved[0])/float64(missing), 1.01)
	return nil
}
