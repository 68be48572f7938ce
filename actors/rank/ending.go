package rank

import (
	"cmp"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

// ending is the state of a rank on its way to stopping.
type ending struct {
	leaving  bool // the actor stops once it is released
	released bool // its endpoint and port are
	requests []*request
	err      *messages.Error
}

type released struct{ rank *rank }

// note keeps the first error, for the requests.
func (n *ending) note(err *messages.Error) { n.err = cmp.Or(n.err, err) }

// leave closes every group or, with a cause, fails. The request may be nil.
func (r *rank) leave(q *request, cause error) {
	r.ending.leaving = true
	if q != nil {
		q.view = nil
		r.wait(q, idle{})
		r.ending.requests = append(r.ending.requests, q)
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
		r.freePlace() // a shared endpoint stays connected
	}
	if r.port != nil {
		r.port.Detach()
	}
	r.epoch, r.joining, r.port, r.root, r.spares = nil, nil, nil, rootLink{}, spares{}
	if r.alarm != nil {
		r.alarm.Stop()
	}
	r.proxies.StopAll()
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
	if !n.leaving || !n.released || !r.proxies.Idle() {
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
