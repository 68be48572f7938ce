package roster

import (
	"fmt"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/wire"
)

// OnShape turns away every claim, now or later, that is not to a job of this shape.
func (r *Roster) OnShape(shape rootctl.Shape, now time.Time) {
	r.admission.shape = shape
	r.refuseEach(r.admission.misfit)
	r.settle(now)
}

// misfit returns nil unless the job's shape is known, and the claim is to another.
func (r *admission) misfit(c *claim) *wire.Refusal {
	sizes := func(least, most int) string {
		if least == most {
			return fmt.Sprint(most)
		}
		return fmt.Sprintf("%d to %d", least, most)
	}
	switch s := r.shape; {
	case s.Pooled && c.level() == wire.FirstLevel:
		return fault.Refusal(wire.Refusal_REJECTED, blame(c), "%s runs an older release of muster, with protocol level %d, but this job changes its members, which needs level 2",
			fault.Who(c.member()), c.level())
	case s.Size != 0 && (int(c.GetSize()) != s.Size || s.Pooled && c.minSize() != s.MinSize):
		return fault.Refusal(wire.Refusal_REJECTED, blame(c), "two sizes: %s says %s, but this is a muster root --nodes, whose launchers have started a job of %s",
			fault.Who(c.member()), sizes(c.minSize(), int(c.GetSize())), sizes(s.MinSize, s.Size))
	}
	return nil
}
