package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/rs/zerolog"

	"github.com/muster/muster"
)

// params describe the job. Rank 0 reads them from stdin and broadcasts them.
type params struct {
	Seed        uint64
	Generations int
	// Rank Victim is killed when it first reaches generation KillAt.
	Victim, KillAt int
}

const never = -1

type result struct {
	Board      strip
	Population int
}

// With one or two ranks both borders come from the same peer, and only the tag
// tells them apart.
const (
	tagUpward = iota
	tagDownward
	tagCheckpoint
)

// player is what a process remembers from one epoch to the next.
type player struct {
	input []byte
	saved checkpoints // its own rows
	held  vault       // those of the rank above, in case that dies
}

func runRank() error {
	cfg, err := muster.FromEnv()
	if err != nil {
		return err
	}
	p := player{saved: checkpoints{}, held: vault{copies: checkpoints{}}}
	if cfg.Rank == 0 {
		if p.input, err = io.ReadAll(os.Stdin); err != nil {
			return err
		}
	}
	cfg.Handlers = map[string]muster.Handler{"checkpoints": p.held.serve}
	cfg.Net = muster.NetSettings{Listen: "127.0.0.1"} // whatever the environment says
	cfg.Logger = cfg.Logger.Level(zerolog.ErrorLevel) // the account tells of the rejoin

	// Run calls this again whenever a lost rank has been replaced. The result is
	// reported from inside it, where the loss of rank 0 can still be made good.
	return muster.Run(context.Background(), cfg, func(ctx context.Context, g *muster.Group) error {
		err := p.play(ctx, g)
		if errors.Is(err, muster.ErrLost) && g.Rank() == 0 {
			noted("rank 0 gets %q, and rejoins", err).send()
		}
		return err
	})
}

func (p *player) play(ctx context.Context, g *muster.Group) error {
	if isReplacement(g) {
		step("the new process has started and joined: epoch %d", g.Epoch()).send()
	}
	encoded, err := g.Broadcast(ctx, 0, p.input)
	if err != nil {
		return err
	}
	var job params
	if err := json.Unmarshal(encoded, &job); err != nil {
		return err
	}
	if g.Rank() == 0 && g.Epoch() == 1 {
		noted("all have joined; rank 0 broadcasts the parameters, and borders go by tag").send()
	}

	start, rows, err := p.resume(ctx, g)
	if err != nil {
		return err
	}
	if start == 0 {
		rows = randomBoard(job.Seed).part(g.Rank(), g.Size())
	}
	for generation := start; generation < job.Generations; generation++ {
		if generation%checkpointEvery == 0 {
			if err := p.checkpoint(ctx, g, generation, rows); err != nil {
				return err
			}
		}
		if g.Epoch() == 1 && g.Rank() == job.Victim && generation == job.KillAt {
			step("rank %d (pid %d) is killed at generation %d", g.Rank(), os.Getpid(), generation).send()
			return die()
		}
		if rows, err = advance(ctx, g, rows); err != nil {
			return err
		}
	}
	return report(ctx, g, rows)
}

// advance trades borders with both neighbours and computes one generation.
func advance(ctx context.Context, g *muster.Group, rows strip) (strip, error) {
	if err := g.Send(ctx, above(g), tagUpward, rows.top()); err != nil {
		return nil, err
	}
	if err := g.Send(ctx, below(g), tagDownward, rows.bottom()); err != nil {
		return nil, err
	}
	upper, err := g.Recv(ctx, above(g), tagDownward)
	if err != nil {
		return nil, err
	}
	lower, err := g.Recv(ctx, below(g), tagUpward)
	if err != nil {
		return nil, err
	}
	return rows.next(upper.Data, lower.Data), nil
}

func report(ctx context.Context, g *muster.Group, rows strip) error {
	population, err := census(ctx, g, rows)
	if err != nil {
		return err
	}
	parts, err := g.AllGather(ctx, rows)
	if err != nil || g.Rank() != 0 {
		return err
	}
	last := noted("all-reduce counts %d live cells in all, and all-gather assembles the board", population)
	last.Result = &result{slices.Concat(parts...), population}
	last.send()

	copies, err := fetch(ctx, g)
	if err == nil {
		noted("rank 0 calls rank %d's proxy, which holds %d of its checkpoints", below(g), len(copies)).send()
	}
	return err
}

// census counts each half of the board in a group of its own, then adds the two.
func census(ctx context.Context, g *muster.Group, rows strip) (int, error) {
	color := 2 * g.Rank() / g.Size()
	half, err := g.Split(ctx, color, g.Rank())
	if err != nil {
		return 0, err
	}
	count := []int{rows.population()}
	err = muster.AllReduce(ctx, half, count, muster.Sum)
	if err := errors.Join(err, half.Close()); err != nil {
		return 0, err
	}
	if half.Rank() == 0 {
		noted("the %s ranks split off as a group of %d, and count %d live cells", []string{"upper", "lower"}[color], half.Size(), count[0]).send()
	} else {
		count[0] = 0 // one rank speaks for each half
	}
	err = muster.AllReduce(ctx, g, count, muster.Sum)
	return count[0], err
}

func above(g *muster.Group) int { return (g.Rank() + g.Size() - 1) % g.Size() }
func below(g *muster.Group) int { return (g.Rank() + 1) % g.Size() }

func isReplacement(g *muster.Group) bool {
	return g.Epoch() > 1 && g.Member(g.Rank()).Since == g.Epoch()
}

// die sends this process SIGKILL, so that it says goodbye to nobody.
func die() error {
	self, err := os.FindProcess(os.Getpid())
	if err == nil {
		err = self.Kill()
	}
	if err == nil {
		select {} // until the signal lands
	}
	return err
}
