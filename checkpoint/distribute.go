package checkpoint

import (
	"context"
	"fmt"
	"slices"
)

// byteRange is what a rank wants of a checkpoint.
type byteRange struct {
	Lo, Hi int
	Own    bool `json:",omitempty"` // it asks for its own part instead
}

// ranges returns what each rank wants. One that is wrong fails all.
func (s *Store) ranges(ctx context.Context, c *candidate, want func([]int) (lo, hi int)) ([]byteRange, error) {
	mine := byteRange{Own: want == nil}
	if want != nil {
		mine.Lo, mine.Hi = want(slices.Clone(c.lengths))
	}
	all, err := allGather(ctx, s.channel, mine)
	if err != nil {
		return nil, err
	}
	g, starts := s.channel.group, offsets(c.lengths)
	for rank, r := range all {
		switch total := starts[c.Parts]; {
		case r.Own && c.Parts != g.Size():
			return nil, blame(g, rank, fmt.Errorf("want is nil, but step %d was saved by %d ranks and the group now has %d", c.Step, c.Parts, g.Size()))
		case r.Own:
			all[rank] = byteRange{Lo: starts[rank], Hi: starts[rank+1]}
		case r.Lo < 0 || r.Lo > r.Hi || r.Hi > total:
			return nil, blame(g, rank, fmt.Errorf("it wants the range [%d, %d), but the checkpoint of step %d is [0, %d)", r.Lo, r.Hi, c.Step, total))
		}
	}
	return all, nil
}

// distribute returns the bytes that this rank wants. A part's keepers get all of it, and add
// it to mine. Other ranks get only what they want, and no byte goes to one that has it.
func (s *Store) distribute(ctx context.Context, c *candidate, mine *share, want func([]int) (lo, hi int)) ([]byte, error) {
	ranges, err := s.ranges(ctx, c, want)
	if err != nil {
		return nil, err
	}
	me, starts := s.channel.group.Rank(), offsets(c.lengths)
	// within returns the piece of a part that a rank wants, counted from the part's start.
	within := func(part, rank int) (lo, hi int) {
		clamp := func(at int) int { return min(max(at-starts[part], 0), c.lengths[part]) }
		return clamp(ranges[rank].Lo), clamp(ranges[rank].Hi)
	}
	data, t := make([]byte, ranges[me].Hi-ranges[me].Lo), newTransfer()
	placeOf := func(part, lo, hi int) []byte { return data[starts[part]+lo-ranges[me].Lo:][:hi-lo] }

	for part, holders := range c.holders {
		keepers := s.placement.keepers(part, c.Parts, holders)
		if slices.Contains(holders, me) {
			for rank := range ranges {
				if slices.Contains(holders, rank) || s.placement.source(rank, holders) != me {
					continue
				}
				lo, hi := within(part, rank)
				if slices.Contains(keepers, rank) {
					lo, hi = 0, c.lengths[part]
				}
				if lo < hi {
					t.send(rank, mine.parts[part][lo:hi])
				}
			}
		} else if slices.Contains(keepers, me) {
			mine.parts[part] = s.memory.buffer(c.lengths[part])
			t.receive(s.placement.source(me, holders), mine.parts[part])
		} else if lo, hi := within(part, me); lo < hi {
			t.receive(s.placement.source(me, holders), placeOf(part, lo, hi))
		}
	}
	if err := s.channel.move(ctx, t); err != nil {
		return nil, err
	}
	for part, held := range mine.parts {
		if lo, hi := within(part, me); lo < hi {
			copy(placeOf(part, lo, hi), held[lo:hi])
		}
	}
	return data, nil
}
