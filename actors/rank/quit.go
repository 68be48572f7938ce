package rank

import (
	"github.com/muster/muster/internal/wire"
)

// needs fails a collective that needs a rank which has closed.
func (r *run) needs(closed int) {
	if !r.answered {
		r.view.order.doom(&wire.Quit{View: r.view.key, Number: r.seq, Closed: uint32(closed)})
		r.quit()
	}
}

func (o *order) doom(quit *wire.Quit) {
	if o.quit == nil || quit.GetNumber() < o.quit.GetNumber() {
		o.quit = quit
	}
}

// quit fails a doomed collective, and tells the ranks that would wait for this
// one in vain. The group stays healthy: closing is no failure.
func (r *run) quit() {
	e, v := r.epoch, r.view
	for _, rank := range r.plan.Peers() {
		e.sendQuit(v, v.world(rank))
	}
	e.rank.fail(r.request, e.errPeerClosed(int(v.order.quit.GetClosed())))
	for _, p := range v.order.early[r.seq] {
		e.discard(p)
	}
	delete(v.order.early, r.seq)
}

func (e *epoch) sendQuit(v *view, rank int) {
	if c, _ := e.reach(v.group, rank); c != nil {
		c.unflushed = true
		e.tell(c.peer, v.group.key, &wire.Frame{Body: &wire.Frame_Quit{Quit: v.order.quit}})
	}
}

func (e *epoch) onQuit(g *group, quit *wire.Quit) {
	if int(quit.GetClosed()) >= e.size() {
		return
	}
	v := g.view(quit.GetView())
	o := &v.order
	if o.doom(quit); len(o.queue) > 0 && o.queue[0].seq >= quit.GetNumber() {
		o.queue[0].quit()
		e.advance(v)
	}
}
