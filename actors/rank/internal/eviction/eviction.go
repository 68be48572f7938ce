// Package eviction loses a member that is alive: one that the program names, or one
// that keeps this rank waiting for too long. The group is poisoned at once. The root
// decides which of an epoch's evictions counts, and vacates that seat.
package eviction

import (
	"fmt"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Level is the protocol level that has evictions.
const Level wire.Level = 2

// Evictor holds this rank's eviction in one epoch, if it has made one.
type Evictor struct {
	groups *groups.Set
	made   *wire.Evict
}

// New returns an evictor that has evicted nobody.
func New(set *groups.Set) *Evictor { return &Evictor{groups: set} }

// Evict loses a member of a view at the program's wish.
func (e *Evictor) Evict(v *groups.View, m messages.Member, reason error) *messages.Error {
	p := e.groups.Peers
	if err := p.NeedLevel(Level, "evict"); err != nil {
		return err
	}
	if !v.Has(m.Rank) || p.Member(m.Rank) != m {
		return fault.Invalid("%s is no member of this group: take one from Group.Member", fault.Who(m))
	}
	e.lose(v.Group, m.Rank, fmt.Sprintf("evicted by %s: %s", p.Who(p.Seat), fault.Reason(reason)))
	return nil
}

func (e *Evictor) lose(g *groups.Group, seat int, why string) {
	if e.made != nil {
		return
	}
	p := e.groups.Peers
	cause := fault.Lost(p.Member(seat), "%s", why)
	e.made = &wire.Evict{Rank: uint32(seat), Epoch: p.Table.Epoch, Text: cause.GetText()}
	e.Report() // ahead of the poison, which would have the member rejoin
	if world := e.groups.World(); world != nil {
		world.Poison(cause)
	}
	g.Poison(cause)
	e.groups.Lose(cause)
}

// Report tells a root, which may be new, of the eviction.
func (e *Evictor) Report() {
	if e.made != nil {
		e.groups.Peers.TellRoot(&wire.Frame{Body: &wire.Frame_Evict{Evict: e.made}})
	}
}
