package groups

import (
	"errors"

	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// Abort poisons the group at the caller's wish.
func (g *Group) Abort(reason error) {
	me := g.set.Peers.Me()
	g.PoisonBecause(fault.Cause(wire.Cause_ABORTED, []int{me.Rank}, "aborted by %s: %s", fault.Who(me), fault.Reason(reason)), reason)
}

// Poison does nothing to a group that has one.
func (g *Group) Poison(cause *wire.Cause) { g.PoisonBecause(cause, nil) }

// PoisonBecause is Poison with an error that matches reason too, on this rank.
func (g *Group) PoisonBecause(cause *wire.Cause, reason error) {
	if g.poison != nil {
		return
	}
	err := fault.OfCause(cause, g.set.Peers.Table.Seats)
	if reason != nil {
		err = fault.Also(err, opaque{reason})
	}
	g.PoisonAs(cause, err)
}

// opaque lets a poison match its reason, without taking on the kind of a muster
// error that was given as one: an abort is final, and a loss is not.
type opaque struct{ error }

func (o opaque) Is(target error) bool {
	return target != messages.ErrLost && target != messages.ErrResizing && target != messages.ErrMismatch && errors.Is(o.error, target)
}

// PoisonAs floods a poison, and only then announces it, so that calls fail with err.
// That order matters, since a program may exit as soon as a call fails.
func (g *Group) PoisonAs(cause *wire.Cause, err *messages.Error) {
	if g.poison != nil {
		return
	}
	s := g.set
	g.poison, g.err, s.everPoisoned = cause, err, true
	if s.firstLoss == nil && (cause.GetKind() == wire.Cause_LOST || cause.GetKind() == wire.Cause_RESIZING) {
		s.firstLoss = cause
	}
	if g.closer != nil {
		g.closer.onPoison()
	}
	// Any peer may hear this rank's goodbye, so each must hear the poison first.
	if g.IsWorld() {
		if cause != s.relayed {
			s.ReportPoison()
		}
		for _, p := range s.Peers.All() {
			g.meet(p)
		}
	} else {
		for _, m := range g.Whole.Members {
			if p := s.Peers.Known(m.Rank); p != nil {
				g.meet(p)
			}
		}
	}
	for _, c := range ordered.All(g.contacts) {
		g.tellPoison(c)
	}
	g.watchNeighbours()
	g.announce(Poisoned)
	g.note(closing)
}

func (g *Group) tellPoison(c *Contact) {
	// A lost peer that is still connected is told, since it may wake up.
	unreachable := c.Link == nil && (c.Loss != nil || c.OutOfTouch)
	if !c.knowsPoison && !unreachable && !g.set.Peers.IsMe(c.Seat) && g.poisonConcerns(c) {
		c.knowsPoison = true
		g.set.sendPoison(c.Peer, g.Key, g.poison)
	}
}

// poisonConcerns also holds for a peer that has closed the world but still has splits, if a rank
// is lost. Without a root, that peer could take the loss of a member of one for a close.
func (g *Group) poisonConcerns(c *Contact) bool {
	return !g.HasClosed(c.Seat) ||
		g.IsWorld() && g.poison.GetKind() == wire.Cause_LOST && c.Link != nil && !g.set.Peers.Left.Has(c.Seat)
}

func (s *Set) sendPoison(p *peers.Peer, key uint64, cause *wire.Cause) {
	if key != WorldKey {
		s.RetellWorld(p)
	}
	s.Peers.Tell(p, key, PoisonFrame(cause))
}

// PoisonFrame returns a frame that carries a poison.
func PoisonFrame(cause *wire.Cause) *wire.Frame {
	return &wire.Frame{Body: &wire.Frame_Poison{Poison: cause}}
}

// worldPoison returns the world's poison, even after it has closed, or nil.
func (s *Set) worldPoison() *wire.Cause {
	if world := s.World(); world != nil {
		return world.poison
	}
	return s.former.get(WorldKey)
}

// RetellWorld makes sure that a peer hears of the world's poison before any news
// that it might mistake for the cause.
func (s *Set) RetellWorld(p *peers.Peer) {
	if s.worldPoison() != nil {
		s.Admit(p, WorldKey)
	}
}

// ReportPoison tells the root of the world's poison, if it has one.
func (s *Set) ReportPoison() {
	if cause := s.worldPoison(); cause != nil {
		s.Peers.TellRoot(PoisonFrame(cause))
	}
}

// PoisonAll is PoisonAs for every group.
func (s *Set) PoisonAll(cause *wire.Cause, err *messages.Error) {
	s.each(func(g *Group) { g.PoisonAs(cause, err) })
}

// OnPoison takes in a poison from a peer or, if that is nil, from the root.
func (s *Set) OnPoison(from *peers.Peer, key uint64, cause *wire.Cause) {
	cause.Text = fault.Text(cause.GetText())
	if key == WorldKey {
		s.relayed = cause
	}
	lost := s.noteLoss(cause)
	if g := s.open[key]; g != nil {
		if from != nil {
			g.meet(from).knowsPoison = true
		}
		g.Poison(cause)
		g.note(closing)
	}
	s.spreadLoss(lost)
}
