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
// may have had another size then. Want gets the lengths of the parts, and returns a range
// of bytes, from lo up to but not including hi. Ranges may overlap. A nil want asks for
// this rank's own part, which is an error if the size has changed.
//
// With no whole checkpoint, the error matches [ErrNone] or [ErrGone].
func (s *Store) Restore(ctx context.Context, g *muster.Group, want func(sizes []int) (lo, hi int)) (step uint64, data []byte, err error) {
	err = s.collective(g, "restore", func() error {
		s.listing = nil
		all, err := s.open(ctx, g, "Restore", nil)
		if err == nil {
			step, data, err = s.restore(ctx, all, want)
		}
		return err
	})
	return step, data, err
}

func (s *Store) restore(ctx context.Context, all opening, want func([]int) (lo, hi int)) (step uint64, data []byte, err error) {
	inventories, err := gather(ctx, s.channel, s.memory.inventory(s.listing))
	if err != nil {
		return 0, nil, err
	}
	found := newSurvey(inventories)
	var passed []string // why each newer one will not do
	for _, c := range found.candidates {
		mine, flaw, err := s.complete(ctx, c)
		if err != nil {
			return 0, nil, err
		}
		if flaw != "" {
			passed = append(passed, flaw)
			continue
		}
		ranges, err := s.ranges(ctx, c, want)
		if err != nil {
			return 0, nil, err
		}
		if data, err = s.distribute(ctx, c, mine, ranges); err != nil {
			return 0, nil, err
		}
		s.memory.hold(mine, all.random)
		if err := s.passOver(ctx, found, c.Name.Seq, passed); err != nil {
			return 0, nil, err
		}
		s.keep(c, mine)
		return c.Step, data, nil
	}

	s.memory.loss = cmp.Or(listOf(passed, "; "), found.loss)
	if err := s.passOver(ctx, found, 0, passed); err != nil {
		return 0, nil, err
	}
	s.memory.settle(nil, s.disk)
	s.memory.trim(0)
	if s.disk != nil {
		s.disk.forgive()
	}
	if s.memory.loss == "" {
		return 0, nil, ErrNone
	}
	return 0, nil, fmt.Errorf("%w: %s", ErrGone, s.memory.loss)
}

// passOver gives up every checkpoint above a sequence number. When it returns nil, all
// ranks have done so, and hold their shares of the one that has that number.
func (s *Store) passOver(ctx context.Context, found survey, seq uint64, reasons []string) error {
	g, newer := s.channel.group, gap{seq + 1, s.memory.known}
	s.memory.gaps = found.gaps.with(newer)
	var problem error
	if g.Rank() == 0 {
		for _, reason := range reasons {
			s.cfg.Logger.Warn().Str("reason", reason).Msg("passing over a checkpoint")
		}
		// With nothing restored, Dir stays as it is until the next Save. Somebody may yet
		// put the missing files back, and start the job again.
		if s.disk != nil && seq > 0 && newer.First <= newer.Last {
			dir := s.disk.dir
			_, problem = await(ctx, g, func() (struct{}, error) { return struct{}{}, dir.mark(newer, reasons) })
		}
	}
	return s.channel.agree(ctx, problem)
}

// keep drops all but this rank's planned share of the restored checkpoint, and writes
// the parts that a lost rank may not have.
func (s *Store) keep(c *candidate, mine *share) {
	me := s.channel.group.Rank()
	var first []int // the parts of which this rank is the first holder
	for part := range mine.parts {
		switch slices.Index(s.placement.mend(part, c.Parts, c.holders[part]), me) {
		case -1:
			delete(mine.parts, part)
		case 0:
			first = append(first, part)
		}
	}
	s.memory.settle(mine, s.disk)
	s.memory.trim(len(mine.parts))
	if c.written {
		s.disk.forgive()
	} else if s.disk != nil {
		s.disk.owe(mine, first, s.memory.gaps)
		s.disk.start()
	}
}
