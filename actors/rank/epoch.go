package rank

import (
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/flow"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/table"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/messages/wire"
	"github.com/muster/muster/netio"
)

// epoch is all of a rank's state within one forming. Nothing in it survives a
// rejoin.
type epoch struct {
	rank    *rank
	port    *netio.Port
	forming uint64
	table   *table.Table

	peers  map[int]*peer // by world rank: all that it has had to do with
	groups map[uint64]*group
	views  map[messages.GroupID]*view
	// unborn holds frames for the groups that a split under way will make.
	unborn map[uint64][]*netio.Frame
	// tombs remembers the poison of groups that are closed.
	tombs map[uint64]*wire.Cause

	budget    flow.Budget
	shipments map[streamKey]*shipment
	parcels   map[streamKey]*parcel // those whose body has not arrived
	offers    offerQueue
	calls     calls

	// left are the ranks taken to have closed all of their groups. Gone are
	// those of them that it may tell others about.
	left, gone ranges.Set
	inquests   map[int]*inquest
	loss       *wire.Cause // the first that poisoned a group
	poisoned   bool
	// farewell is set once the rank has left the epoch without closing.
	farewell *wire.Cause
}

// peer is another rank, or this one.
type peer struct {
	rank int
	link *netio.Link // nil until needed
	// owesBye: it knows of this rank, so cannot close without saying so.
	owesBye bool
	heard   bool // from it, in this epoch
	// suspect: its link has failed, and nothing has come from it since.
	suspect bool
	// fate is set once it, or the link to it, is known to be lost.
	fate    *wire.Cause
	askers  []asker
	credit  flow.Credit
	account flow.Account
}

func newEpoch(r *rank, forming uint64, t *table.Table) *epoch {
	e := &epoch{
		rank: r, port: r.port, forming: forming, table: t,
		peers: map[int]*peer{}, groups: map[uint64]*group{}, views: map[messages.GroupID]*view{},
		unborn: map[uint64][]*netio.Frame{}, tombs: map[uint64]*wire.Cause{},
		budget:    flow.NewBudget(r.cfg.MaxUnmatched, len(t.Members)),
		shipments: map[streamKey]*shipment{}, parcels: map[streamKey]*parcel{},
		inquests: map[int]*inquest{},
	}
	world := e.newGroup(worldKey, t.Members, r.cfg.Rank, t.Layout)
	// These get the table at the same time, and contact this rank at once.
	for _, neighbour := range t.Layout.Neighbours(r.cfg.Rank, func(int) bool { return false }) {
		e.peer(neighbour).owesBye = true
	}
	e.views[messages.World] = world.whole
	return e
}

func (e *epoch) size() int                      { return len(e.table.Members) }
func (e *epoch) who(rank int) string            { return fault.Who(e.table.Members[rank]) }
func (e *epoch) isMe(rank int) bool             { return rank == e.rank.cfg.Rank }
func (e *epoch) view(id messages.GroupID) *view { return e.views[id] }

func (e *epoch) peer(rank int) *peer {
	p := e.peers[rank]
	if p == nil {
		p = &peer{rank: rank}
		e.peers[rank] = p
	}
	return p
}

// address fills in a frame for a peer, and returns the link to send it on.
func (e *epoch) address(p *peer, group uint64, frame *wire.Frame) *netio.Link {
	if p.link == nil {
		place, _ := e.table.Where(p.rank)
		p.link = e.rank.endpoint.Link(netio.Address{Endpoint: place.GetEndpoint(), HostPort: place.GetAddr(), BesideRoot: place.GetBesideRoot()})
	}
	e.stamp(p, group, frame)
	return p.link
}

func (e *epoch) stamp(p *peer, group uint64, frame *wire.Frame) {
	_, frame.To = e.table.Where(p.rank)
	frame.From, frame.Rank = e.port.Number(), uint32(e.rank.cfg.Rank)
	frame.Forming, frame.Group = e.forming, group
}

// tell sends a frame ahead of all data.
func (e *epoch) tell(p *peer, group uint64, frame *wire.Frame) {
	e.address(p, group, frame).Send(netio.Urgent, frame, nil)
}

// sender returns the peer that sent a frame, or nil unless the frame belongs to
// this epoch.
func (e *epoch) sender(f *netio.Frame) *peer {
	rank := int(f.Header.GetRank())
	if f.Header.GetForming() != e.forming || rank >= e.size() {
		return nil
	}
	if place, port := e.table.Where(rank); place.GetEndpoint() != f.Link.Peer() || port != f.Header.GetFrom() {
		return nil
	}
	return e.peer(rank)
}

func (e *epoch) onFrame(f *netio.Frame) {
	p := e.sender(f)
	if p == nil {
		e.turnAway(f)
		return
	}
	if p.link != nil && p.link != f.Link {
		if down := p.link.Down(); down != nil {
			e.onDown(down) // its news is still in the mailbox
		}
	}
	if p.link == nil {
		p.link = f.Link
	}
	if f.Header.GetWantTable() == nil { // else it is not in the epoch yet
		p.heard, p.owesBye, p.suspect = true, true, e.inquests[p.rank] != nil
	}
	if e.rank.epoch == e {
		e.route(p, f)
	}
}

// turnAway answers a frame of another forming, in which a restarted root has put
// this port as well.
func (e *epoch) turnAway(f *netio.Frame) {
	if expectsAnswer(&f.Header) {
		cause := fault.Lost(e.rank.me(), "it is in another epoch")
		e.rank.reply(f, &wire.Frame{Group: f.Header.GetGroup(), Body: &wire.Frame_Poison{Poison: cause}})
	}
}

func expectsAnswer(f *wire.Frame) bool {
	switch f.GetBody().(type) {
	case *wire.Frame_Envelope, *wire.Frame_Watch, *wire.Frame_Flush, *wire.Frame_RollCall, *wire.Frame_Quit,
		*wire.Frame_Ping, *wire.Frame_Ask:
		return true
	}
	return false
}

func (e *epoch) route(p *peer, f *netio.Frame) {
	key := f.Header.GetGroup()
	g := e.groups[key]
	if held, coming := e.unborn[key]; g == nil && coming {
		e.unborn[key] = append(held, f)
		return
	}
	switch body := f.Header.GetBody().(type) {
	case *wire.Frame_Envelope:
		e.onEnvelope(p, e.answerFor(p, key), body.Envelope, f)
	case *wire.Frame_Payload:
		e.onBody(f)
	case *wire.Frame_Pull:
		e.onPull(f.Link, body.Pull)
	case *wire.Frame_Retract:
		e.onRetract(streamKey{f.Link, body.Retract.GetStream()})
	case *wire.Frame_Credit:
		p.credit.Add(int(body.Credit.GetUser()), int(body.Credit.GetCollective()))
	case *wire.Frame_CancelCall:
		e.onCancelCall(p, body.CancelCall.GetNumber())
	case *wire.Frame_Watch:
		e.answerFor(p, key)
	case *wire.Frame_Flush:
		e.answerFor(p, key)
		e.tell(p, key, &wire.Frame{Body: &wire.Frame_Flushed{Flushed: &wire.Flushed{}}})
	case *wire.Frame_Flushed:
		e.onFlushed(p, g)
	case *wire.Frame_Bye:
		e.onBye(p, key, body.Bye)
	case *wire.Frame_Poison:
		if g != nil {
			e.meet(g, p).told = true
			defer e.advanceClose(g)
		}
		e.onPoison(key, body.Poison)
	case *wire.Frame_RollCall:
		if g := e.answerFor(p, key); g != nil {
			e.onRollCall(g, body.RollCall)
		}
	case *wire.Frame_Quit:
		if g := e.answerFor(p, key); g != nil {
			e.onQuit(g, body.Quit)
		}
	case *wire.Frame_Ping:
		e.ownUpToPause()
		e.retellWorld(p)
		e.tell(p, 0, &wire.Frame{Body: &wire.Frame_Pong{Pong: &wire.Pong{}}})
	case *wire.Frame_Pong:
		e.onAlive(p)
	case *wire.Frame_Ask:
		e.retellWorld(p)
		e.onAsk(p, body.Ask)
	case *wire.Frame_Testimony:
		e.onTestimony(body.Testimony, false)
	case *wire.Frame_WantTable:
		e.sendTable(p)
	}
}

func (e *epoch) sendTable(p *peer) {
	frame := &wire.Frame{Body: &wire.Frame_Table{Table: &wire.Formed{Epoch: e.table.Epoch}}}
	e.address(p, 0, frame).Send(netio.Urgent, frame, e.table.Encoded)
}

// answerFor returns the group that a peer's frame is about, if it is open and
// healthy. Otherwise it tells the peer what has become of it.
func (e *epoch) answerFor(p *peer, key uint64) *group {
	g := e.groups[key]
	switch {
	case g != nil && g.poison == nil:
		e.meet(g, p)
		return g
	case g != nil:
		e.tellPoison(g, e.meet(g, p))
	case e.tombs[key] != nil:
		if key != worldKey {
			e.retellWorld(p)
		}
		e.tell(p, key, &wire.Frame{Body: &wire.Frame_Poison{Poison: e.tombs[key]}})
	default:
		// A peer can only know of a split that this rank has entered, so an
		// unknown group is a closed one.
		e.tell(p, key, &wire.Frame{Body: &wire.Frame_Bye{Bye: &wire.Bye{}}})
	}
	return nil
}

// answerLate serves the peers that are still in an epoch which this rank has left.
func (e *epoch) answerLate(f *netio.Frame) {
	p := e.sender(f)
	if p == nil {
		e.turnAway(f)
		return
	}
	p.link = f.Link
	switch key := f.Header.GetGroup(); {
	case f.Header.GetBye() != nil:
		e.noteLastWord(p, key, f.Header.GetBye())
	case f.Header.GetWantTable() != nil:
		e.sendTable(p)
	case expectsAnswer(&f.Header):
		if key > worldKey {
			e.retellWorld(p)
		}
		cause := e.tombs[max(key, worldKey)]
		if cause == nil {
			cause = e.farewell
		}
		e.tell(p, max(key, worldKey), &wire.Frame{Body: &wire.Frame_Poison{Poison: cause}})
	}
}

// tend does whatever waits for a time.
func (e *epoch) tend(now time.Time) {
	for _, i := range e.inquests {
		if e.rank.due(i.deadline, now) {
			e.judge(i, true)
		}
	}
	for _, g := range e.groups {
		if g.closing != nil && e.rank.due(g.closing.deadline, now) {
			e.closeOverdue(g)
		}
		if e.groups[g.key] != nil && e.rank.due(g.mendAt, now) {
			e.mend(g)
		}
		if g.healthy() {
			for _, v := range g.views {
				e.tendRollCalls(v, now)
			}
		}
	}
}
