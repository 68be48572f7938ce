// Package detection finds out why the link to a peer has failed: the peer has closed,
// it is lost, or only the link is. A failure raises a suspicion, the root and a few
// peers probe the suspect as witnesses, and the verdict goes to the groups.
package detection

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/muster/muster/actors/rank/internal/clock"
	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/logging"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/probe"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
)

// Detector holds one epoch's suspicions, and the probes that this rank serves.
type Detector struct {
	groups *groups.Set
	peers  *peers.Set
	clock  *clock.Clock
	log    *logging.Log

	// Both go by the suspect's seat, and are nil until a link fails.
	suspicions map[int]*suspicion
	probes     map[int]*probe.Witness[*peers.Peer]
}

// New returns the detector for a set of groups.
func New(set *groups.Set, log *logging.Log) *Detector {
	return &Detector{groups: set, peers: set.Peers, clock: set.Clock, log: log}
}

// OnDown takes in the failure of a link, or of one port at its far end.
func (d *Detector) OnDown(link peers.Link, down *mesh.Down) {
	affected := d.peers.Disconnect(link, down.Remote)
	for _, p := range affected {
		p.OutOfTouch = p.OutOfTouch || !d.peers.Left.Has(p.Seat)
	}
	for _, p := range affected {
		d.onTrouble(p, down)
		// A witness's silence is evidence against this rank, so a silent one stays listed.
		if down.Reason == mesh.Broken || down.Reason == mesh.Refused {
			d.dropWitnesses(ranges.Of(p.Seat))
		}
	}
}

func (d *Detector) onTrouble(p *peers.Peer, down *mesh.Down) {
	d.answerProbes(p, wire.ProbeResult_UNREACHABLE)
	if d.peers.Left.Has(p.Seat) {
		return
	}
	switch s := d.suspicions[p.Seat]; {
	case s == nil && !d.groups.Needs(p):
	case down.Reason == mesh.Local:
		d.OnExhausted(down.Err)
	case s != nil:
		if down.Reason == mesh.Refused {
			s.refused = true
			s.askWitnesses()
		}
		s.judge(false)
	default:
		d.suspect(p, down)
	}
	d.groups.Troubled(p)
}

// OnExhausted blames this rank, which lacks descriptors or something else that a connection needs.
func (d *Detector) OnExhausted(err error) {
	d.blameSelf(Shortage(err, d.peers.Table.Seats))
}

// Shortage returns the text of such an error. If it is about descriptors, that says
// how many a rank in a job of that size needs.
func Shortage(err error, size int) string {
	if !errors.Is(err, syscall.EMFILE) && !errors.Is(err, syscall.ENFILE) {
		return err.Error()
	}
	const others = 16 // for the root, the listeners and the runtime
	return fmt.Sprintf("%v; a rank needs one connection for each peer that it talks to, so up to %d descriptors", err, size+others)
}

// OnSuspected is for a ping which shows that some rank has lost touch with this one.
// If this process has just stood still, that is why, and it takes the blame.
func (d *Detector) OnSuspected() {
	if paused := d.groups.Paused(); paused > 0 {
		d.blamePause(paused)
	}
}

func (d *Detector) blamePause(paused time.Duration) {
	d.blameSelf(fmt.Sprintf("it was paused for %v", paused.Round(10*time.Millisecond)))
}

func (d *Detector) blameSelf(why string) { d.groups.Lose(fault.Lost(d.peers.Me(), "%s", why)) }

// OnRootLost stops waiting for the root's results.
func (d *Detector) OnRootLost(silent bool) {
	d.rejudge(func(s *suspicion) { s.awaitsRoot, s.rootSilent = false, s.rootSilent || silent })
}

// OnLost ends all questions about a peer that is known to be lost.
func (d *Detector) OnLost(p *peers.Peer) { d.clear(p, wire.ProbeResult_UNREACHABLE) }

// OnLeft does so for seats that have closed all of their groups.
func (d *Detector) OnLeft(seats ranges.Set) {
	for _, seat := range slices.Concat(slices.Sorted(maps.Keys(d.suspicions)), slices.Sorted(maps.Keys(d.probes))) {
		if seats.Has(seat) {
			d.clear(d.peers.Get(seat), wire.ProbeResult_UNKNOWN)
		}
	}
	d.dropWitnesses(seats)
}

// dropWitnesses stops waiting for the results of ranks that have closed or died.
func (d *Detector) dropWitnesses(seats ranges.Set) {
	d.rejudge(func(s *suspicion) { s.witnesses = slices.DeleteFunc(s.witnesses, seats.Has) })
}

func (d *Detector) rejudge(change func(*suspicion)) {
	for _, seat := range slices.Sorted(maps.Keys(d.suspicions)) {
		if s := d.suspicions[seat]; s != nil {
			change(s)
			s.judge(false)
		}
	}
}

// clear ends the suspicion of a peer, if there is one, and the probes of it.
func (d *Detector) clear(p *peers.Peer, finding wire.ProbeResult_Finding) {
	if s := d.suspicions[p.Seat]; s != nil {
		d.clock.Stop(&s.deadline)
		delete(d.suspicions, p.Seat)
	}
	p.Suspected = false
	d.answerProbes(p, finding)
}

// OnResult takes in what a witness has found, which may be the root.
func (d *Detector) OnResult(result *wire.ProbeResult, fromRoot bool) {
	d.groups.NoteLeftHealthy(result.GetGone())
	s := d.suspicions[int(result.GetRank())]
	if s == nil {
		return
	}
	unreachable := result.GetFinding() == wire.ProbeResult_UNREACHABLE
	switch s.answered = true; {
	case result.GetFinding() == wire.ProbeResult_ALIVE:
		s.isAlive()
		return
	case fromRoot:
		s.awaitsRoot, s.rootAgrees = false, unreachable
	case unreachable:
		s.witnessAgrees = true
	}
	s.judge(false)
}
