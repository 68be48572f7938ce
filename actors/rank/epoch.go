package rank

import (
	"time"

	"github.com/muster/muster/actors/rank/internal/flow"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/table"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// epoch is all of a rank's state within one forming. Nothing in it survives a
// rejoin.
type epoch struct {
	rank    *rank
	port    *mesh.Port
	forming uint64
	table   *table.Table

	peers  map[int]*peer // by world rank: all that it has had to do with
	groups map[uint64]*group
	views  map[messages.GroupID]*view
	// unborn holds frames for the groups that a split under way will make.
	unborn map[uint64][]*mesh.Frame
	// tombs remembers the poison of groups that are closed.
	tombs map[uint64]*wire.Cause

	stationery stationery
	budget     flow.Budget
	shipments  map[streamKey]*shipment
	parcels    map[streamKey]*parcel // those whose body has not arrived
	offers     offerQueue
	calls      calls

	// closedAll are taken to have closed all of their groups. ClosedHealthy are
	// those of them that it may tell others about.
	closedAll, closedHealthy ranges.Set
	inquests                 map[int]*inquest
	loss                     *wire.Cause // the first that poisoned a group
	hearsay                  *wire.Cause // a poison of the world that another has told the root of
	poisoned                 bool
	// farewell is set once the rank has left the epoch without closing.
	farewell *wire.Cause
}

// peer is another rank, or this one.
type peer struct {
	rank int
	link *mesh.Link // nil until needed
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
		unborn: map[uint64][]*mesh.Frame{}, tombs: map[uint64]*wire.Cause{},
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
func (e *epoch) address(p *peer, group uint64, frame *wire.Frame) *mesh.Link {
	if p.link == nil {
		place, _ := e.table.Where(p.rank)
		p.link = e.rank.endpoint.Link(mesh.Address{Endpoint: place.GetEndpoint(), HostPort: place.GetAddr(), BesideRoot: place.GetBesideRoot()})
	}
	e.stamp(p, group, frame)
	return p.link
}

func (e *epoch) stamp(p *peer, group uint64, frame *wire.Frame) {
	_, frame.To = e.table.Where(p.rank)
	frame.From, frame.Rank = e.port.Number(), uint32(e.rank.cfg.Rank)
	frame.EpochId, frame.Group = e.forming, group
}

// tell sends a frame ahead of all data.
func (e *epoch) tell(p *peer, group uint64, frame *wire.Frame) {
	e.address(p, group, frame).Send(mesh.Urgent, frame, nil)
}

// tend does whatever waits for a time.
func (e *epoch) tend(now time.Time) {
	for _, i := range e.inquests {
		if e.rank.dueOrWake(i.deadline, now) {
			e.judge(i, true)
		}
	}
	for _, g := range e.groups {
		if g.closing != nil && e.rank.dueOrWake(g.closing.deadline, now) {
			e.closeOverdue(g)
		}
		if e.groups[g.key] != nil && e.rank.dueOrWake(g.mendAt, now) {
			e.mend(g)
		}
		if g.healthy() {
			for _, v := range g.views {
				e.tendRollCalls(v, now)
			}
		}
	}
}
