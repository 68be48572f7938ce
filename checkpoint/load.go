package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"maps"
)

// complete returns this rank's share of a candidate, after loading from Dir what no rank
// holds. If some part is nowhere, it returns that flaw in words instead.
func (s *Store) complete(ctx context.Context, c *candidate) (mine *share, flaw string, err error) {
	mine = &share{parts: map[int][]byte{}}
	if held := s.memory.find(c.Name); held != nil {
		maps.Copy(mine.parts, held.parts)
	}
	var damage []string
	if c.stored && len(c.missing()) > 0 {
		if damage, err = s.load(ctx, c, mine); err != nil {
			return nil, "", err
		}
	}
	mine.label = c.label
	if c.Parts == 0 {
		return nil, fmt.Sprintf("%q has no parts", s.disk.dir.pathOf(c.Name)), nil
	}
	missing := c.missing()
	if len(missing) == 0 {
		return mine, "", nil
	}
	subject := c.Name.directory()
	if c.stepKnown {
		subject = fmt.Sprint("the checkpoint of step ", c.Step)
	}
	flaw = fmt.Sprintf("%s lacks %s of %d", subject, partsNamed(missing), c.Parts)
	if len(damage) > 0 {
		flaw += " (" + listOf(damage, "; ") + ")"
	}
	return nil, flaw, nil
}

// loaded is what one rank has read from Dir.
type loaded struct {
	Parts  []holding `json:",omitempty"`
	Damage []string  `json:",omitempty"`
}

// load has each missing part of a candidate read by one rank, and notes the outcome in c
// and mine. It returns what is wrong with the files that would not do.
func (s *Store) load(ctx context.Context, c *candidate, mine *share) (damage []string, err error) {
	g, dir := s.channel.group, s.disk.dir
	// A part may be missing only because its rank is still writing it.
	if err := s.channel.agree(ctx, s.disk.wait(ctx, g)); err != nil {
		return nil, err
	}
	var report loaded
	var problem error
	for _, part := range c.missing() {
		if problem != nil || s.placement.home(part, c.Parts) != g.Rank() {
			continue
		}
		wanted := c.label
		read, err := await(ctx, g, func() (*share, error) { return dir.read(wanted, part) })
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
		return nil, err
	}
	all, err := gather(ctx, s.channel, report)
	for rank, theirs := range all {
		for _, h := range theirs.Parts {
			c.add(rank, h)
		}
		for _, text := range theirs.Damage {
			damage = append(damage, plain(text))
		}
	}
	return damage, err
}
