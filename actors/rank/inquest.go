package rank

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
)

const (
	maxWitnesses = 3
	// Witnesses get less time after a silence, which has taken long already.
	inquestTime        = time.Second
	silenceInquestTime = 500 * time.Millisecond
)

// inquest finds out why the link to a peer failed: it has closed, it is lost, or
// only the link is. The root and a few peers are asked to ping it, as in SWIM.
type inquest struct {
	peer     *peer
	first    *mesh.Down
	began    time.Time
	deadline time.Time
	extended bool
	// refused: nobody listens at its address any more.
	refused bool

	awaitsRoot                 bool
	witnesses                  []int
	rootAgrees, witnessesAgree bool // that it is unreachable
}

// asker is a peer for whom this rank is a witness.
type asker struct {
	peer    *peer
	trouble string
}

func (e *epoch) onDown(down *mesh.Down) {
	var affected []*peer
	for _, p := range e.peers {
		if _, port := e.table.Where(p.rank); p.link == down.Link && (down.Remote == 0 || down.Remote == port) {
			p.link = nil
			affected = append(affected, p)
		}
	}
	for _, p := range affected {
		if e.rank.epoch == e {
			e.onTrouble(p, down)
		}
		// A witness's silence is evidence against this rank, so it stays on the list.
		if e.rank.epoch == e && (down.Reason == mesh.Broken || down.Reason == mesh.Refused) {
			e.witnessesLeft(ranges.Of(p.rank))
		}
	}
}

func (e *epoch) onTrouble(p *peer, down *mesh.Down) {
	e.testify(p, wire.ProbeResult_UNREACHABLE)
	if e.closedAll.Has(p.rank) {
		return
	}
	p.suspect = true
	atStake := false
	for _, g := range e.groups {
		atStake = atStake || g.poison == nil && g.contacts[p.rank] != nil && !g.closed.Has(p.rank)
	}
	switch i := e.inquests[p.rank]; {
	case !atStake && i == nil:
	case down.Reason == mesh.Local:
		e.blameSelf(e.rank.shortage(down.Err))
	case e.ownUpToPause():
	case i != nil:
		i.refused = i.refused || down.Reason == mesh.Refused
		e.judge(i, false)
	default:
		e.openInquest(p, down)
	}
	for _, g := range e.groups {
		if g.contacts[p.rank] != nil {
			e.mend(g)
			e.advanceClose(g)
		}
	}
}

// ownUpToPause takes the blame if this process has just stood still for so long
// that its peers have given it up. It reports whether it did.
func (e *epoch) ownUpToPause() bool {
	paused := e.rank.endpoint.Paused()
	if paused > 0 {
		e.blameSelf(fmt.Sprintf("it was paused for %v", paused.Round(10*time.Millisecond)))
	}
	return paused > 0
}

func (e *epoch) openInquest(p *peer, down *mesh.Down) {
	i := &inquest{peer: p, first: down, began: time.Now(), refused: down.Reason == mesh.Refused, awaitsRoot: e.rank.root.up}
	if i.deadline = time.Now().Add(inquestTime); i.silent() {
		i.deadline = time.Now().Add(silenceInquestTime)
	}
	e.inquests[p.rank] = i
	e.rank.wakeBy(i.deadline)
	e.rank.log.Post(e.rank.log.Debug().Int("peer", p.rank).Err(down.Err), "lost touch")

	ask := &wire.Frame_Probe{Probe: &wire.Probe{Rank: uint32(p.rank), Trouble: i.trouble()}}
	e.toRoot(&wire.Frame{Body: ask})
	mine, _ := e.table.Where(e.rank.cfg.Rank)
	for _, w := range e.peers {
		// Ranks on either endpoint would only see what this one sees.
		independent := w.link != nil && w.link.Peer() != down.Link.Peer() && w.link.Peer() != mine.GetEndpoint()
		if len(i.witnesses) < maxWitnesses && independent && !w.suspect && w.fate == nil && !e.closedAll.Has(w.rank) {
			i.witnesses = append(i.witnesses, w.rank)
			e.tell(w, 0, &wire.Frame{Body: ask})
		}
	}
	if down.Reason == mesh.Broken {
		e.ping(p)
	}
	e.judge(i, false)
}

func (e *epoch) ping(p *peer) {
	e.tell(p, 0, &wire.Frame{Body: &wire.Frame_Ping{Ping: &wire.Ping{Suspected: true}}})
}

func (i *inquest) silent() bool {
	return i.first.Reason == mesh.Silent || i.first.Reason == mesh.Unreachable
}

func (i *inquest) trouble() string { return fault.Text(i.first.Err.Error()) }

// judge gives a verdict if the evidence is enough, or the time is up.
func (e *epoch) judge(i *inquest, overdue bool) {
	p := i.peer
	// A stranger may have closed without telling this rank. Only the root is
	// sure to know.
	stranger := i.refused && !p.owesBye
	corroborated := i.rootAgrees || !i.awaitsRoot && !stranger && (i.witnessesAgree || len(i.witnesses) == 0)
	switch {
	case !overdue && (!corroborated || !i.refused && !i.silent()):
	case e.ownUpToPause():
		e.closeInquest(p, wire.ProbeResult_UNKNOWN)
	case stranger && !corroborated && (!i.extended || e.maybeCutOff(i)):
		// Its neighbours may have waited for the root just as long.
		i.extended, i.deadline = true, time.Now().Add(inquestTime)
		e.rank.wakeBy(i.deadline)
	case stranger && !corroborated:
		// Had it failed, its neighbours' poison would be here by now.
		e.noteClosedAll(ranges.Of(p.rank))
	case i.refused && i.first.Remote != 0:
		e.declare(fault.Lost(e.table.Members[p.rank], "it stopped without closing"))
	case i.refused:
		e.declare(fault.Lost(e.table.Members[p.rank], "its process went away without closing"))
	case !i.silent():
		e.declare(fault.Lost(e.table.Members[p.rank], "its link broke, and it does not answer"))
	case !corroborated && len(i.witnesses) > 0:
		e.declare(fault.Lost(e.table.Members[p.rank], "%s (as seen by rank %d, which no witness answered)", i.trouble(), e.rank.cfg.Rank))
	default:
		e.declare(fault.Lost(e.table.Members[p.rank], "%s", i.trouble()))
	}
}

// maybeCutOff reports whether the root neither answers nor refuses, and silent
// links have not yet had time to show. A poison may then be held up too.
func (e *epoch) maybeCutOff(i *inquest) bool {
	dialing := !e.rank.root.up && e.rank.root.retryAt.IsZero()
	return (i.awaitsRoot || dialing) && time.Since(i.began) < e.rank.cfg.FailureTimeout+inquestTime
}

// closeInquest ends all questions about a peer.
func (e *epoch) closeInquest(p *peer, finding wire.ProbeResult_Finding) {
	delete(e.inquests, p.rank)
	e.testify(p, finding)
}

func (e *epoch) rootLost() {
	for _, i := range e.inquests {
		i.awaitsRoot = false
		e.judge(i, false)
	}
}

// witnessesLeft stops waiting for the testimony of ranks that have closed or died.
func (e *epoch) witnessesLeft(ranks ranges.Set) {
	for _, i := range e.inquests {
		i.witnesses = slices.DeleteFunc(i.witnesses, ranks.Has)
		e.judge(i, false)
	}
}

func (e *epoch) onProbeResult(t *wire.ProbeResult, fromRoot bool) {
	e.noteClosedHealthy(ranges.FromWire(t.GetGone(), e.size()))
	i := e.inquests[int(t.GetRank())]
	if i == nil {
		return
	}
	unreachable := t.GetFinding() == wire.ProbeResult_UNREACHABLE
	switch {
	case t.GetFinding() == wire.ProbeResult_ALIVE:
		e.declareBroken(i)
		return
	case fromRoot:
		i.awaitsRoot, i.rootAgrees = false, unreachable
	case unreachable:
		i.witnessesAgree = true
	}
	e.judge(i, false)
}

func (e *epoch) declareBroken(i *inquest) {
	e.declare(fault.BrokenLink(e.rank.me(), e.table.Members[i.peer.rank], i.trouble()))
}

func (e *epoch) onAsk(from *peer, ask *wire.Probe) {
	rank := int(ask.GetRank())
	if rank >= e.size() || e.isMe(rank) {
		return
	}
	p := e.peer(rank)
	p.askers = append(p.askers, asker{from, ask.GetTrouble()})
	switch {
	case e.closedAll.Has(rank):
		e.testify(p, wire.ProbeResult_UNKNOWN)
	case p.fate != nil || e.inquests[rank] != nil:
		e.testify(p, wire.ProbeResult_UNREACHABLE)
	case len(p.askers) == 1:
		e.ping(p)
	}
}

func (e *epoch) onAlive(p *peer) {
	if i := e.inquests[p.rank]; i != nil {
		e.declareBroken(i)
	}
	askers := p.askers
	e.testify(p, wire.ProbeResult_ALIVE)
	// The asker may be deaf, and about to blame the wrong rank.
	if world := e.groups[worldKey]; world != nil && len(askers) > 0 {
		if a := askers[0]; !e.hasClosed(world, a.peer.rank) && !e.hasClosed(world, p.rank) {
			e.poison(world, fault.BrokenLink(e.table.Members[a.peer.rank], e.table.Members[p.rank], a.trouble))
		}
	}
}

func (e *epoch) testify(p *peer, finding wire.ProbeResult_Finding) {
	if e.closedHealthy.Has(p.rank) {
		finding = wire.ProbeResult_CLOSED
	}
	for _, a := range p.askers {
		testimony := &wire.ProbeResult{Rank: uint32(p.rank), Finding: finding, Gone: e.closedHealthy}
		e.tell(a.peer, 0, &wire.Frame{Body: &wire.Frame_ProbeResult{ProbeResult: testimony}})
	}
	p.askers = nil
}
