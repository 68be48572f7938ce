package rank

import (
	"errors"
	"slices"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/messages/wire"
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
	if len(e.gone) <= 2*maxGoneRuns {
		bye.Gone = e.gone
	}
	if !e.poisoned {
		bye.Gone = ranges.Set(bye.Gone).Union(ranges.Of(e.rank.cfg.Rank))
	}
	body := &wire.Frame_Bye{Bye: bye}
	e.reportPoison()
	e.toRoot(&wire.Frame{Body: body})
	for _, p := range e.peers {
		if !e.isMe(p.rank) && !e.left.Has(p.rank) && (p.link != nil || p.fate == nil && !p.suspect) {
			e.tell(p, 0, &wire.Frame{Body: body})
		}
	}
}

func (e *epoch) onBye(p *peer, key uint64, bye *wire.Bye) {
	e.noteLastWord(p, key, bye)
	if bye.GetFinal() {
		e.noteGone(ranges.FromWire(bye.GetGone(), e.size()))
		e.noteLeft(ranges.Of(p.rank))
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
		e.rank.noNextEpoch(fault.OfRefusal(fault.NoNextEpoch(e.table.Members[p.rank]), e.size()))
	}
}

// noteGone takes in ranks that have closed all of their groups in good health.
func (e *epoch) noteGone(ranks ranges.Set) {
	e.gone = e.gone.Union(ranks)
	e.noteLeft(ranks)
}

func (e *epoch) noteLeft(ranks ranges.Set) {
	left := e.left.Union(ranks)
	if slices.Equal(left, e.left) || ranks.Has(e.rank.cfg.Rank) {
		return
	}
	e.left = left
	for _, p := range e.peers {
		if ranks.Has(p.rank) {
			e.budget.Close(&p.account)
			e.closeInquest(p, wire.Testimony_UNKNOWN)
		}
	}
	for _, g := range e.groups {
		e.afterClosures(g)
	}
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

// ending is the state of a rank on its way to stopping.
type ending struct {
	leaving  bool // the actor stops once it is released
	released bool // its endpoint and port are
	requests []*request
	err      *messages.Error
}

type released struct{ rank *rank }

func (n *ending) add(err *messages.Error, requests ...*request) {
	n.leaving = true
	n.requests = append(n.requests, requests...)
	if n.err == nil {
		n.err = err
	}
}

// leave closes every group or, with a cause, fails. The request may be nil.
func (r *rank) leave(q *request, cause error) {
	r.ending.add(nil)
	if q != nil {
		q.view = nil
		r.wait(q, idle{})
		r.ending.add(nil, q)
	}
	switch e := r.epoch; {
	case e != nil && cause == nil:
		for _, g := range e.groups {
			e.close(g, nil)
		}
	case e != nil:
		e.abandon(fault.Lost(r.me(), "%s", fault.Reason(cause)))
		r.end(errClosed())
	default:
		r.toRoot(&wire.Frame{Body: &wire.Frame_Poll{Poll: &wire.Poll{Leaving: true}}}, nil)
		r.end(errClosed())
	}
	r.stopIfDone()
}

// crash is for an actor that is going down at once. Nothing may wait.
func (r *rank) crash(why string) {
	if r.ctx == nil {
		return
	}
	cause := fault.Lost(r.me(), "%s", why)
	err := fault.OfCause(cause, r.cfg.Size)
	// Callers come first: the state may be too broken to get further.
	r.failAll(err, func(*request) bool { return true })
	if r.inHand != nil {
		r.fail(r.inHand, err)
	}
	if r.epoch != nil {
		r.epoch.abandon(cause)
	} else if r.joining != nil {
		r.toRoot(&wire.Frame{Body: &wire.Frame_Poll{Poll: &wire.Poll{Leaving: true}}}, nil)
	}
	r.end(err)
	for _, q := range r.pending {
		r.answer(q, messages.Reply{Err: fault.In(q.op, 0, err), Stopping: r.ending.leaving})
	}
	r.ending = ending{released: true}
}

// end frees all that the rank holds. Requests get err from now on.
func (r *rank) end(err *messages.Error) {
	if r.over != nil {
		return
	}
	r.over = err
	r.failAll(err, func(*request) bool { return true })
	r.dropPrevious()
	if r.epoch != nil {
		tables.release(r, r.epoch.forming)
	} else if r.joining != nil {
		tables.release(r, r.joining.forming)
	}
	if r.port != nil {
		r.port.Detach()
	}
	r.epoch, r.joining, r.port, r.root = nil, nil, nil, rootLink{}
	if r.alarm != nil {
		r.alarm.Stop()
	}
	for _, p := range r.proxies.live {
		p.stop()
	}
	if r.endpoint == nil || r.cfg.Endpoint != nil {
		r.self.Post(released{r})
		return
	}
	endpoint, self := r.endpoint, r.self
	go func() {
		_ = endpoint.Close()
		self.Post(released{r})
	}()
}

func (r *rank) onReleased(m released) {
	if m.rank == r { // else it is from before a restart
		r.ending.released = true
		r.stopIfDone()
	}
}

func (r *rank) stopIfDone() {
	n := &r.ending
	if !n.leaving || !n.released || len(r.proxies.live) > 0 {
		return
	}
	reply := closeReply(n.err)
	reply.Stopping = true
	for _, q := range n.requests {
		r.answer(q, reply)
	}
	n.requests, n.err = nil, nil
	r.ctx.Stop(r.ctx.Self())
}
