package rank

import (
	"container/list"
	"errors"

	"github.com/muster/muster/actors/rank/internal/proxies"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

type callKey struct {
	from   int
	number uint64
}

// serving is a call that a peer has made.
type serving struct {
	epoch  *epoch
	key    callKey
	group  *group
	method string
	// It is in the backlog, then waits for its request, and then runs as job.
	queued  *list.Element
	request *parcel
	job     uint64
}

func (e *epoch) onCall(p *parcel, envelope *wire.Envelope) {
	s := &serving{epoch: e, key: callKey{p.from.rank, envelope.GetNumber()}, group: p.view.group, method: envelope.GetMethod(), request: p}
	if err := e.checkLength(p.length); err != nil {
		e.decline(p)
		s.reply(nil, err.Err)
		return
	}
	if s.group.closing != nil || e.calls.served[s.key] != nil {
		e.discard(p) // the goodbye will end it
		return
	}
	if e.calls.served == nil {
		e.calls.served = map[callKey]*serving{}
	}
	e.calls.served[s.key] = s
	s.queued = e.calls.backlog.PushBack(s)
	if e.admitCalls(); s.queued != nil {
		e.hold(p)
	}
}

func (e *epoch) admitCalls() {
	for e.calls.running < maxServing && e.calls.backlog.Len() > 0 {
		s := e.calls.backlog.Remove(e.calls.backlog.Front()).(*serving)
		s.queued = nil
		e.calls.running++
		if !s.request.ended { // else it was retracted, and its cancel follows
			e.take(s.request, s, nil)
		}
	}
}

func (s *serving) arrived(p *parcel) {
	e := s.epoch
	s.request = nil
	s.job = e.rank.await(e.rank.proxies.Call(s.group.proxy, s.key.from, s.method, e.keep(p)), func(r proxies.Result) {
		wanted := e.calls.served[s.key] == s
		if wanted {
			delete(e.calls.served, s.key)
			s.reply(r.Reply, r.Err)
		}
		e.calls.running--
		e.admitCalls()
	})
}

func (s *serving) retracted(*parcel) { s.epoch.onCancelCall(s.epoch.peer(s.key.from), s.key.number) }

func (s *serving) reply(data []byte, err error) {
	e := s.epoch
	envelope := &wire.Envelope{Kind: wire.Envelope_REPLY, Number: s.key.number}
	if large := e.checkLength(len(data)); err == nil && large != nil {
		err = large.Err
	}
	if err != nil {
		data = nil
		envelope.Error, envelope.TooLarge = fault.Text(fault.Reason(err)), errors.Is(err, messages.ErrTooLarge)
		if envelope.Error == "" {
			envelope.Error = "the handler failed"
		}
	}
	if to, _ := e.reach(s.group, s.key.from); to != nil {
		if shipment := e.ship(s.group, to, envelope, data); shipment != nil {
			shipment.done = func(*messages.Error) {}
		}
		e.advanceClose(s.group)
	}
}

func (e *epoch) onCancelCall(from *peer, number uint64) {
	if s := e.calls.served[callKey{from.rank, number}]; s != nil {
		s.cancel()
		e.admitCalls()
	}
}

func (e *epoch) cancelServing(match func(*serving) bool) {
	for _, s := range e.calls.served {
		if match(s) {
			s.cancel()
		}
	}
	e.admitCalls()
}

func (s *serving) cancel() {
	e := s.epoch
	delete(e.calls.served, s.key)
	switch {
	case s.request == nil:
		e.rank.proxies.Cancel(s.job)
		return
	case s.queued != nil:
		e.calls.backlog.Remove(s.queued)
	default:
		e.calls.running--
	}
	e.discard(s.request)
}
