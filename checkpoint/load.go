package checkpoint

import (
	"context"
	"errors"
	"maps"
)

// collect returns this rank's share of a candidate: what it holds and, if the ranks lack a
// part, what it has loaded from Dir.
func (s *Store) collect(ctx context.Context, c *candidate) (mine *share, err error) {
	mine = &share{parts: map[int][]byte{}}
	if held := s.memory.find(c.Name); held != nil {
		maps.Copy(mine.parts, held.parts)
	}
	if c.inDir && len(c.missing()) > 0 {
		err = s.load(ctx, c, mine)
	}
	mine.label = c.label // only now, since the step may come from a file
	return mine, err
}

// loaded is what one rank has read from Dir.
type loaded struct {
	Parts  []holding `json:",omitempty"`
	Damage []string  `json:",omitempty"`
}

// load has each missing part of a candidate read by its home rank, which adds it to mine.
// All ranks note in c who now holds it, or what is wrong with its file.
func (s *Store) load(ctx context.Context, c *candidate, mine *share) error {
	g, d := s.channel.group, s.disk.dir
	// A part may be missing only because its rank is still writing it.
	if err := s.channel.agree(ctx, s.disk.wait(ctx, g)); err != nil {
		return err
	}
	var report loaded
	var problem error
	for _, part := range c.missing() {
		if problem != nil || s.placement.home(part, c.Parts) != g.Rank() {
			continue
		}
		wanted := c.label // the read may outlive this call
		read, err := await(ctx, g, func() (*share, error) { return d.read(wanted, part) })
		switch {
		case err == nil:
			mine.parts[part] = read.parts[part]
			report.Parts = append(report.Parts, read.describe())
		case errors.Is(err, errDamaged):
			report.Damage = append(report.Damage, err.Error())
		default: // the file may be sound, so nothing is passed over
			problem = err
		}
	}
	if err := s.channel.agree(ctx, problem); err != nil {
		return err
	}
	all, err := allGather(ctx, s.channel, report)
	for rank, theirs := range all {
		for _, h := range theirs.Parts {
			c.add(rank, h)
		}
		for _, text := range theirs.Damage {
			c.damage = append(c.damage, plain(text))
		}
	}
	return err
}
