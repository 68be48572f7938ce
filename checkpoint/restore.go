package checkpoint

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/muster/muster"
)

// Restore returns the step of the newest whole checkpoint, and the bytes of it that this
// rank wants. All ranks get the same checkpoint, and it then has all its copies again.
// What Restore has passed over is never returned later.
//
// A checkpoint is its parts, joined in the order of the ranks that saved them. The group
// may have had another size then. The function want gets the lengths of the parts, and
// returns a range of bytes, from lo up to but not including hi. Ranges may overlap. A nil
// want asks for this rank's own part, which is an error if the size has changed.
//
// With no whole checkpoint, the error matches [ErrNone] or [ErrGone].
func (s *Store) Restore(ctx context.Context, g *muster.Group, want func(sizes []int) (lo, hi int)) (step uint64, data []byte, err error) {
	err = s.collective(g, "restore", func() error {
		s.listing = nil // so that open lists Dir again
		opened, err := s.open(ctx, g, "Restore", nil)
		if err == nil {
			step, data, err = s.restore(ctx, opened, want)
		}
		return err
	})
	return step, data, err
}

// restore surveys what the ranks and Dir hold, and takes the newest checkpoint that has no
// flaw. A rank drops nothing before commit, so a failure up to there loses nothing.
func (s *Store) restore(ctx context.Context, opened opening, want func([]int) (lo, hi int)) (step uint64, data []byte, err error) {
	inventories, err := allGather(ctx, s.channel, s.inventory())
	if err != nil {
		return 0, nil, err
	}
	found := newSurvey(inventories)
	var flaws []string // of those that are passed over
	for _, c := range found.candidates {
		mine, err := s.collect(ctx, c)
		if err != nil {
			return 0, nil, err
		}
		if flaw := c.flaw(s.disk.dir); flaw != "" {
			flaws = append(flaws, flaw)
			continue
		}
		if data, err = s.distribute(ctx, c, mine, want); err != nil {
			return 0, nil, err
		}
		s.memory.hold(mine, opened.random)
		if err := s.commit(ctx, c.Name.Seq, found.gaps, flaws); err != nil {
			return 0, nil, err
		}
		s.keep(c, mine)
		return c.Step, data, nil
	}

	s.memory.loss = cmp.Or(listOf(flaws, "; "), found.loss)
	if err := s.commit(ctx, 0, found.gaps, flaws); err != nil {
		return 0, nil, err
	}
	s.memory.settle(nil, &s.disk)
	s.memory.trim(0)
	s.disk.queued = nil
	if s.memory.loss == "" {
		return 0, nil, ErrNone
	}
	return 0, nil, fmt.Errorf("%w: %s", ErrGone, s.memory.loss)
}

// commit decides on the checkpoint with the number seq, or on none if that is 0, and passes
// over all that are newer. When it returns nil, every rank holds its share and has noted
// the gap.
func (s *Store) commit(ctx context.Context, seq uint64, earlier gaps, flaws []string) error {
	g, newer := s.channel.group, gap{seq + 1, s.memory.highest}
	s.memory.gaps = earlier.with(newer)
	var problem error
	if g.Rank() == 0 {
		for _, flaw := range flaws {
			s.cfg.Logger.Warn().Str("reason", flaw).Msg("passing over a checkpoint")
		}
		// With nothing restored, Dir stays as it is until the next Save. Somebody may yet
		// put the missing files back, and start the job again.
		if d := s.disk.dir; d != "" && seq > 0 && newer.First <= newer.Last {
			_, problem = await(ctx, g, func() (struct{}, error) { return struct{}{}, d.mark(newer, flaws) })
		}
	}
	return s.channel.agree(ctx, problem)
}

// keep drops all but the restored parts of which this rank is a keeper. If Dir lacks some
// files, as when a rank was lost before it had written, each part's first keeper writes it.
func (s *Store) keep(c *candidate, mine *share) {
	me := s.channel.group.Rank()
	var toWrite []int
	for part := range mine.parts {
		switch slices.Index(s.placement.keepers(part, c.Parts, c.holders[part]), me) {
		case -1:
			delete(mine.parts, part)
		case 0:
			toWrite = append(toWrite, part)
		}
	}
	s.memory.settle(mine, &s.disk)
	s.memory.trim(len(mine.parts))
	s.disk.queued = nil
	if !c.wholeInDir {
		s.disk.queue(mine, toWrite, s.memory.gaps)
		s.disk.start()
	}
}
