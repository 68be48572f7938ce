package rank

import (
	"errors"
	"slices"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// maxGoneRuns keeps a goodbye short. Its news of other ranks only saves dials.
const maxGoneRuns = 64

// sayGoodbye tells the root, and every peer that knows of this rank, that it has
// closed all of its groups.
func (e *epoch) sayGoodbye() {
	if word := e.rank.lastWord; word != nil && errors.Is(word, messages.ErrEvicted) {
		return // the rank is another process's, and that has not closed
	}
	bye := &wire.Bye{Final: true, Finished: e.rank.finished()}
	if len(e.closedHealthy) <= 2*maxGoneRuns {
		bye.Gone = e.closedHealthy
	}
	if !e.poisoned {
		bye.Gone = ranges.Set(bye.Gone).Union(ranges.Of(e.rank.cfg.Rank))
	}
	body := &wire.Frame_Bye{Bye: bye}
	e.toRoot(&wire.Frame{Body: body})
	for _, p := range e.peers {
		if !e.isMe(p.rank) && !e.closedAll.Has(p.rank) && (p.link != nil || p.fate == nil && !p.suspect) {
			e.tell(p, 0, &wire.Frame{Body: body})
		}
	}
}

func (e *epoch) onBye(p *peer, key uint64, bye *wire.Bye) {
	e.noteLastWord(p, key, bye)
	if bye.GetFinal() {
		e.noteClosedHealthy(ranges.FromWire(bye.GetGone(), e.size()))
		e.noteClosedAll(ranges.Of(p.rank))
	} else if g := e.groups[key]; g != nil {
		g.closed = g.closed.Union(ranges.Of(p.rank))
		e.afterClosures(g)
	}
}

// noteLastWord notes what a goodbye means for any further epoch.
func (e *epoch) noteLastWord(p *peer, key uint64, bye *wire.Bye) {
	switch {
	case bye.GetFinished():
		e.rank.noNextEpoch(fault.OfRefusal(fault.Finished(), e.size()))
	case p.fate != nil: // it may have been replaced, which only the root knows
	case e.rank.lastWord == nil && (bye.GetFinal() || key == worldKey):
		e.rank.peerHasClosed(fault.OfRefusal(fault.NoNextEpoch(e.table.Members[p.rank]), e.size()))
	}
}

// noteClosedHealthy takes in ranks that have closed all of their groups in good health.
func (e *epoch) noteClosedHealthy(ranks ranges.Set) {
	e.closedHealthy = e.closedHealthy.Union(ranks)
	e.noteClosedAll(ranks)
}

func (e *epoch) noteClosedAll(ranks ranges.Set) {
	if e.closedAll.Covers(ranks) || ranks.Has(e.rank.cfg.Rank) {
		return
	}
	e.closedAll = e.closedAll.Union(ranks)
	for _, p := range e.peers {
		if ranks.Has(p.rank) {
			e.budget.Close(&p.account)
			e.closeInquest(p, wire.ProbeResult_UNKNOWN)
		}
	}
	for _, g := range e.groups {
		e.afterClosures(g)
	}
	e.witnessesLeft(ranks)
}

// afterClosures ends whatever needs a rank that has closed the group.
func (e *epoch) afterClosures(g *group) {
	for key, p := range e.parcels {
		if p.view.group == g && e.hasClosed(g, p.from.rank) {
			e.onRetract(key)
		}
	}
	for _, s := range e.shipments {
		if s.group == g && e.hasClosed(g, s.to.rank) {
			s.abort(e.errPeerClosed(s.to.rank))
		}
	}
	e.cancelServing(func(s *serving) bool { return s.group == g && e.hasClosed(g, s.key.from) })
	for _, q := range e.rank.pending {
		if q.view == nil || q.view.group != g {
			continue
		}
		switch t := q.task.(type) {
		case *receive:
			t.watchSender()
		case *call:
			if e.hasClosed(g, t.peer) {
				e.rank.fail(q, e.errPeerClosed(t.peer))
			}
		case *run:
			awaited := t.awaited()
			if i := slices.IndexFunc(awaited, func(rank int) bool { return e.hasClosed(g, rank) }); i >= 0 {
				t.needs(awaited[i])
				e.advance(t.view)
			}
		}
	}
	if g.poison != nil {
		e.mend(g)
	} else {
		e.mendSoon(g)
	}
	e.advanceClose(g)
}
