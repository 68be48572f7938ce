package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster"
)

// broadcastChunk is the most that CatchUp puts in one broadcast.
const broadcastChunk = 8 << 20

// CatchUp gives every rank the step and state of the lowest rank that has the highest
// step. It is the whole recovery of state that every rank has all of, such as the model
// of data-parallel training. Call it at the top of work; state has one length everywhere.
//
// Ranks that are new in this epoch count only if all are, so one that was left out and
// has come back cannot lead the others. A failure changes neither argument, at the cost
// of a second copy of state during the call.
func CatchUp(ctx context.Context, g *muster.Group, step *uint64, state []byte) error {
	return failure("catch-up", catchUp(ctx, g, step, state))
}

func catchUp(ctx context.Context, g *muster.Group, step *uint64, state []byte) error {
	if g == nil {
		return errNoGroup
	}
	c, err := newChannel(g, min(max(len(state), minChunk), broadcastChunk))
	if err != nil {
		return err
	}
	var mine opening
	var problem error
	counts := mayLead(g)
	if step == nil {
		problem = errors.New("step is nil")
	} else if counts {
		mine.highest = *step
	}
	all, err := c.open(ctx, fmt.Sprintf("CatchUp of %d bytes", len(state)), mine, problem)
	if err != nil {
		return err
	}

	leader := []int64{int64(g.Size())}
	if counts && mine.highest == all.highest {
		leader[0] = int64(g.Rank())
	}
	if err := muster.AllReduce(ctx, g, leader, muster.Min); err != nil {
		return err
	}
	from, newest := int(leader[0]), state
	if from != g.Rank() {
		newest = make([]byte, len(state))
	}
	for some := range slices.Chunk(newest, c.chunk) {
		if err := g.BroadcastInto(ctx, from, some); err != nil {
			return err
		}
	}
	if from != g.Rank() {
		*step = all.highest
		copy(state, newest)
	}
	return nil
}

// mayLead reports whether this rank was in the epoch before, or else nobody was.
func mayLead(g *muster.Group) bool {
	for rank := range g.Size() {
		if g.Member(rank).Since < g.Epoch() {
			return g.Member(g.Rank()).Since < g.Epoch()
		}
	}
	return true
}
