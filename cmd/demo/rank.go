package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster"
	"github.com/muster/muster/checkpoint"
)

const (
	generations = 100
	saveEvery   = 10
)

// With one or two ranks both borders come from the same peer, and only the tag
// tells them apart.
const (
	tagUpward = iota
	tagDownward
)

// game is what the launcher tells each process.
type game struct {
	Start  time.Time
	Result string  // the file for the last board
	Faults []fault // one for each epoch
}

type fault struct {
	Rank, Generation int
	What             string
}

const hangs = "hangs"

func (p game) run() error {
	cfg, err := muster.FromEnv()
	if err != nil {
		return err
	}
	cfg.Net = muster.NetSettings{Listen: "127.0.0.1"} // whatever the environment says
	cfg.Logger = cfg.Logger.Level(zerolog.ErrorLevel) // rank 0 tells of each loss

	store := checkpoint.New(checkpoint.Config{})
	// Run calls this again after each loss, with a replacement or without.
	err = muster.Run(context.Background(), cfg, func(ctx context.Context, g *muster.Group) error {
		err := p.play(ctx, g, store)
		if errors.Is(err, muster.ErrLost) && g.Rank() == 0 {
			p.say("rank 0 gets %q", err)
		}
		return err
	})
	return errors.Join(err, store.Close())
}

// play has all of the recovery: one Restore and one Save.
func (p game) play(ctx context.Context, g *muster.Group, store *checkpoint.Store) error {
	lo, hi := shareOf(g.Rank(), g.Size())
	generation, rows, err := store.Restore(ctx, g, func([]int) (int, int) { return lo, hi })
	if errors.Is(err, checkpoint.ErrNone) {
		rows = firstBoard()[lo:hi]
	} else if err != nil {
		return err
	}
	if g.Rank() == 0 {
		p.say("epoch %d: a group of %d shares out the board of generation %d", g.Epoch(), g.Size(), generation)
	}

	for generation < generations {
		if err := p.suffer(g, int(generation)); err != nil {
			return err
		}
		if rows, err = advance(ctx, g, rows); err != nil {
			return err
		}
		if generation++; generation%saveEvery == 0 {
			if err := store.Save(ctx, g, generation, rows); err != nil {
				return err
			}
		}
	}

	// The result is written in here, where the loss of rank 0 can still be made good.
	strips, err := muster.Gather(ctx, g, 0, rows)
	if err != nil || g.Rank() != 0 {
		return err
	}
	p.say("rank 0 gathers the board of generation %d", generation)
	return os.WriteFile(p.Result, slices.Concat(strips...), 0o600)
}

// advance trades borders with both neighbours and computes one generation.
func advance(ctx context.Context, g *muster.Group, rows strip) (strip, error) {
	above, below := (g.Rank()+g.Size()-1)%g.Size(), (g.Rank()+1)%g.Size()
	upper, lower := make([]byte, side), make([]byte, side)
	err := muster.WaitAll(
		g.StartRecvInto(ctx, above, tagDownward, upper), g.StartRecvInto(ctx, below, tagUpward, lower),
		g.StartSend(ctx, above, tagUpward, rows.top()), g.StartSend(ctx, below, tagDownward, rows.bottom()),
	)
	if err != nil {
		return nil, err
	}
	return rows.next(upper, lower), nil
}

// suffer does not return if this epoch's fault is due here.
func (p game) suffer(g *muster.Group, generation int) error {
	if g.Epoch() > uint64(len(p.Faults)) {
		return nil
	}
	f := p.Faults[g.Epoch()-1]
	if f.Rank != g.Rank() || f.Generation != generation {
		return nil
	}
	p.say("rank %d (pid %d) %s, at generation %d", g.Rank(), os.Getpid(), f.What, generation)
	if f.What != hangs {
		self, err := os.FindProcess(os.Getpid())
		if err == nil {
			err = self.Kill() // so that it says goodbye to nobody
		}
		if err != nil {
			return err
		}
	}
	select {}
}

// say prints a line of the account. All processes share this host's clock.
func (p game) say(format string, args ...any) {
	fmt.Printf("%7.1f ms  %s\n", time.Since(p.Start).Seconds()*1000, fmt.Sprintf(format, args...))
}
