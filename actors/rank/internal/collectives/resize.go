package collectives

import (
	"cmp"

	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// AllowResize is a vote. The root tells the members when the next epoch would differ,
// but not all of them hear at once, so one vote for it is enough.

// OnResizeWanted takes in why the next epoch would differ, or "" if it would not.
func (c *Runner) OnResizeWanted(why string) { c.resizeWanted = fault.Text(why) }

func (r *run) castVote(call *collective.Call) *messages.Error {
	if !r.order.isWorld() {
		return fault.Invalid("only the world group can resize")
	}
	if r.ballot = call.Ballot(); r.order.resizeWanted != "" {
		r.ballot[0] = 1
	}
	return nil
}

// resize poisons the group if the vote was for it, and reports whether it was.
func (r *run) resize() bool {
	if r.ballot == nil || r.ballot[0] == 0 {
		return false
	}
	why := cmp.Or(r.order.resizeWanted, "ranks wait to join or leave")
	r.order.view.Group.Poison(fault.Cause(wire.Cause_RESIZING, nil, "the group is resizing: %s", why))
	return true
}
