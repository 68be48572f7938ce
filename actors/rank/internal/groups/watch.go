package groups

import (
	"time"

	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// watchDelay saves the dials and frames that would be wasted on a group that is
// about to close, or on a peer that is about to send.
const watchDelay = 50 * time.Millisecond

// Contact is a peer that this rank has exchanged frames with in a group. Each tells
// the other when it closes the group or learns of a poison, and takes the loss of
// their link for a failure.
type Contact struct {
	*peers.Peer
	Group *Group

	knowsPoison bool
	// unflushed is set while the peer has not acknowledged all that was sent to it,
	// and userData if some of that is the user's messages.
	unflushed, userData bool
	flushing            bool // a Flush awaits its answer
	transfers           int  // to the peer, and under way
}

// NoteSent records a frame that Close must see acknowledged.
func (c *Contact) NoteSent(userData bool) {
	c.unflushed, c.userData = true, c.userData || userData
	c.Group.note(closing)
}

// BeginTransfer makes Close wait until EndTransfer.
func (c *Contact) BeginTransfer() { c.transfers++ }

// EndTransfer undoes BeginTransfer.
func (c *Contact) EndTransfer() {
	c.transfers--
	c.NoteSent(false)
}

// meet records a contact, for a frame that has come or is about to go.
func (g *Group) meet(p *peers.Peer) *Contact {
	c := g.contacts[p.Seat]
	if c == nil {
		c = &Contact{Peer: p, Group: g}
		g.contacts[p.Seat] = c
	}
	return c
}

// Reach returns the contact for a frame to a seat, or else why the frame cannot go.
// Reaching for a lost rank poisons the group.
func (g *Group) Reach(seat int) (*Contact, *messages.Error) {
	if g.HasClosed(seat) {
		return nil, g.ErrPeerClosed(seat)
	}
	if c := g.contacts[seat]; c != nil && c.Loss == nil {
		return c, nil
	}
	p := g.set.Peers.Get(seat)
	if p.Loss != nil {
		g.Poison(p.Loss)
		return nil, g.err
	}
	return g.meet(p), nil
}

// Watches reports whether this rank will hear what becomes of the member in a seat.
func (g *Group) Watches(seat int) bool { return g.contacts[seat] != nil || g.set.Peers.IsMe(seat) }

// Watch makes sure of that.
func (g *Group) Watch(seat int) {
	if g.Watches(seat) || g.poison != nil {
		return
	}
	if c, _ := g.Reach(seat); c != nil {
		g.set.Peers.Tell(c.Peer, g.Key, &wire.Frame{Body: &wire.Frame_Watch{Watch: &wire.Watch{}}})
	}
}

// WatchNow watches the neighbours, and asks calls to Rewatch.
func (g *Group) WatchNow() { g.note(watching) }

// WatchSoon does so after a short delay.
func (g *Group) WatchSoon() {
	if !g.watchTimer.IsSet() {
		g.set.Clock.After(&g.watchTimer, watchDelay)
	}
}

// Doubtful reports whether a member has closed or may be gone, so that nothing
// should depend on it.
func (g *Group) Doubtful(seat int) bool {
	p := g.set.Peers.Known(seat)
	// A link that failed while no group needed it has raised no suspicion. Such a
	// peer is not passed over, because watching it is what raises one.
	return g.HasClosed(seat) || p != nil && p.OutOfTouch && p.Loss == nil && (g.poison != nil || p.Suspected)
}

// neighbours returns seats. A poison has to pass round lost ranks as well.
func (g *Group) neighbours() []int {
	v := g.Whole
	return v.Seats(v.Layout.Neighbours(v.Rank, func(rank int) bool {
		p := g.set.Peers.Known(v.Seat(rank))
		return g.Doubtful(v.Seat(rank)) || g.poison != nil && p != nil && p.Loss != nil
	}))
}

// watchNeighbours keeps the group connected round the ranks that have gone. In a
// poisoned group it passes the poison on instead.
func (g *Group) watchNeighbours() {
	g.set.Clock.Stop(&g.watchTimer)
	switch {
	case g.poison != nil:
		for _, seat := range g.neighbours() {
			g.tellPoison(g.meet(g.set.Peers.Get(seat)))
		}
	case g.closer == nil:
		for _, seat := range g.neighbours() {
			g.Watch(seat)
		}
		g.announce(Rewatch)
	}
}
