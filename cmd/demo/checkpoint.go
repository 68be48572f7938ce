package main

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

	"github.com/muster/muster"
)

const checkpointEvery = 10 // generations

// checkpoint saves rows here and on the rank below.
func (p *player) checkpoint(ctx context.Context, g *muster.Group, generation int, rows strip) error {
	if err := g.Send(ctx, below(g), tagCheckpoint, rows); err != nil {
		return err
	}
	theirs, err := g.Recv(ctx, above(g), tagCheckpoint)
	if err != nil {
		return err
	}
	p.saved[generation] = rows
	maps.DeleteFunc(p.saved, obsolete(generation))
	p.held.put(generation, theirs.Data)
	return g.Barrier(ctx)
}

// obsolete leaves out the checkpoint before the newest. A failure can leave some
// ranks one behind the others, and thanks to the barrier never two.
func obsolete(newest int) func(int, strip) bool {
	return func(generation int, _ strip) bool {
		return generation != newest && generation != newest-checkpointEvery
	}
}

// resume agrees on the newest checkpoint that every rank has. That is generation
// 0 at first, and again if a rank died together with the holder of its copies.
func (p *player) resume(ctx context.Context, g *muster.Group) (generation int, rows strip, err error) {
	if len(p.saved) == 0 && g.Epoch() > 1 {
		if p.saved, err = fetch(ctx, g); err != nil {
			return 0, nil, err
		}
		step("it fetches its checkpoints from rank %d's proxy: generations %v", below(g), slices.Sorted(maps.Keys(p.saved))).send()
	}
	newest := []int{0}
	for generation := range p.saved {
		newest[0] = max(newest[0], generation)
	}
	if err := muster.AllReduce(ctx, g, newest, muster.Min); err != nil {
		return 0, nil, err
	}
	if isReplacement(g) {
		step("all agree to resume at generation %d", newest[0]).send()
	}
	return newest[0], p.saved[newest[0]], nil
}

// fetch asks the rank below for the copies that it holds.
func fetch(ctx context.Context, g *muster.Group) (checkpoints, error) {
	copies := checkpoints{}
	reply, err := g.Call(ctx, below(g), "checkpoints", nil)
	if err == nil {
		err = json.Unmarshal(reply, &copies)
	}
	return copies, err
}

// checkpoints are one rank's rows, by generation.
type checkpoints map[int]strip

// vault needs a lock because handlers run beside the rank's own code.
type vault struct {
	mu     sync.Mutex
	copies checkpoints
}

func (v *vault) put(generation int, rows strip) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.copies[generation] = rows
	maps.DeleteFunc(v.copies, obsolete(generation))
}

func (v *vault) serve(context.Context, int, []byte) ([]byte, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return json.Marshal(v.copies)
}
