package sim

import (
	"errors"
	"slices"
	"strings"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/wire"
)

// noRank is the plan's oldRank in a job of one release.
const noRank = -1

// ageCheckIn has a root take the process of the plan's old rank for one of the first release.
// Every epoch then runs at that level, though on this code: test/compat has the real one.
func (j *job) ageCheckIn(message any) {
	f, isFrame := message.(*mesh.Frame)
	if !isFrame || j.oldRank == noRank {
		return
	}
	if in := f.Header.GetCheckIn(); in != nil && j.isOld(int(f.Header.GetRank())) {
		in.Place.Level = uint32(wire.FirstLevel)
	}
}

func (p *plan) isOld(rank int) bool {
	return slices.ContainsFunc(p.machines, func(ranks []int) bool { return slices.Contains(ranks, rank) && slices.Contains(ranks, p.oldRank) })
}

// tooNew calls a collective that the old rank's level lacks. It must fail on every
// member, naming that rank, and the group must go on.
func (c participant) tooNew() error {
	g, values := c.g, make([]int32, c.g.Size())
	err := c.try(g, "a collective of a later level", pick(c.shared,
		func() error { return muster.Reduce(c.ctx, g.Group, 0, values, muster.Sum) },
		func() error { _, err := muster.ReduceScatter(c.ctx, g.Group, values, muster.Sum); return err },
		func() error { _, err := muster.AllGather(c.ctx, g.Group, values); return err },
		func() error { _, err := muster.Gather(c.ctx, g.Group, 0, values); return err },
		func() error { _, err := muster.Scatter(c.ctx, g.Group, 0, make([][]byte, g.Size())); return err },
		func() error { _, err := muster.AllToAll(c.ctx, g.Group, make([][]byte, g.Size())); return err },
	))
	e, typed := errors.AsType[*muster.Error](err)
	switch {
	case typed && !strings.Contains(e.Error(), "older release"):
		return c.explain(g, err)
	case !typed || len(e.Ranks) != 1 || !c.job.isOld(e.Ranks[0]):
		c.violate("levels", "%s: a collective that rank %d lacks returns %v", g.name, c.job.oldRank, err)
		return errViolated
	}
	c.job.total.count("collectives refused for their level")
	return c.barrier()
}
