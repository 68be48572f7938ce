package groups

import (
	"fmt"

	"github.com/muster/muster/actors/rank/internal/clock"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Group is the world group or a split: a set of ranks that share a fate.
type Group struct {
	Key uint64
	// Whole is the view of all of its members.
	Whole *View

	set      *Set
	subsets  map[uint64]*View
	contacts map[int]*Contact // by seat
	closed   ranges.Set       // the seats that have closed just this group

	poison *wire.Cause
	err    *messages.Error
	closer *closer // set from Close on

	due        chores
	watchTimer clock.Timer
}

// chores is the upkeep that a group needs.
type chores uint8

const (
	watching chores = 1 << iota
	closing
)

// add opens a group. Its layout is worked out if nil.
func (s *Set) add(key uint64, members []messages.Member, me int, layout *schedule.Layout) *Group {
	g := &Group{Key: key, set: s, contacts: map[int]*Contact{}}
	g.Whole = &View{Group: g}
	g.Whole.populate(members, me, layout)
	g.watchTimer.Fire = g.WatchNow
	s.open[key] = g
	return g
}

// note asks for upkeep at the end of the message in hand.
func (g *Group) note(due chores) {
	if g.closer == nil {
		due &^= closing
	}
	if g.due == 0 && due != 0 {
		g.set.stale.Push(g)
	}
	g.due |= due
}

func (g *Group) upkeep() {
	due := g.due
	if g.due = 0; g.set.open[g.Key] != g {
		return
	}
	if due&watching != 0 {
		g.watchNeighbours()
	}
	if due&closing != 0 {
		g.closer.advance()
	}
}

func (g *Group) announce(what Event) { g.set.news.Push(News{What: what, Group: g}) }

// IsWorld reports whether the group is the world, and no split.
func (g *Group) IsWorld() bool { return g.Key == WorldKey }

// Healthy reports whether the group is neither poisoned nor closing.
func (g *Group) Healthy() bool { return g.poison == nil && g.closer == nil }

// IsClosing reports whether Close has been called.
func (g *Group) IsClosing() bool { return g.closer != nil }

// Cause returns the group's poison, or nil.
func (g *Group) Cause() *wire.Cause { return g.poison }

// Err returns the group's poison as an error, or nil.
func (g *Group) Err() *messages.Error { return g.err }

// HasClosed reports whether the member in a seat has closed the group.
func (g *Group) HasClosed(seat int) bool { return g.closed.Has(seat) || g.set.Peers.Left.Has(seat) }

// errClosedPeer is the kind of ErrPeerClosed that names one member, which has closed.
var errClosedPeer = fmt.Errorf("a %w", messages.ErrPeerClosed)

// ErrPeerClosed returns the error of a call that needs a member which has closed.
func (g *Group) ErrPeerClosed(seat int) *messages.Error {
	return fault.New(errClosedPeer, []int{seat}, "%s has closed", g.set.Peers.Who(seat))
}

// ErrClosed returns the error of a call on a group that this rank has closed.
func ErrClosed() *messages.Error { return fault.New(messages.ErrClosed, nil, "the group is closed") }
