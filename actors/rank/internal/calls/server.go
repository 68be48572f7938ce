package calls

import (
	"cmp"
	"container/list"
	"errors"
	"math"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/transfer"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/ordered"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// maxRunning bounds the handlers that run at once. Further calls wait their turn, as
// unexpected messages do. Each request of this rank that waits for a peer may be a
// handler's, and so adds a place: otherwise handlers that call back would deadlock.
const maxRunning = 1024

// Proxies run handlers. Each job ends with one call of [Server.OnResult].
type Proxies interface {
	Call(g *groups.Group, from int, method string, request []byte) (job uint64)
	Cancel(job uint64)
}

// Server holds the calls that peers have made in one epoch.
type Server struct {
	transfer.Parts
	proxies Proxies

	wanted  map[*groups.Group]map[callKey]*serving // until answered or cancelled
	jobs    map[uint64]*serving                    // until the handler returns
	backlog list.List                              // of *serving
	running int                                    // admitted, and not over
}

type callKey struct {
	seat   int
	number uint64
}

// place orders calls by seat, and then by the low bits of their numbers.
func (k callKey) place() uint64 { return uint64(k.seat)<<32 | k.number&math.MaxUint32 }

// serving is in the backlog, then waits for the body of its request, and then runs.
type serving struct {
	*Server
	key     callKey
	group   *groups.Group
	method  string
	queued  *list.Element
	request *transfer.Incoming
	job     uint64
}

// NewServer returns a server with no calls.
func NewServer(parts transfer.Parts, proxies Proxies) *Server {
	return &Server{Parts: parts, proxies: proxies}
}

// OnCall takes in a peer's call.
func (s *Server) OnCall(in *transfer.Incoming, envelope *wire.Envelope) {
	g := in.View.Group
	call := &serving{Server: s, key: callKey{in.From.Seat, envelope.GetNumber()}, group: g, method: envelope.GetMethod(), request: in}
	if err := s.CheckLength(in.Length); err != nil {
		s.Receiver.Decline(in)
		call.reply(nil, err.Err)
		return
	}
	if g.IsClosing() || s.wanted[g][call.key] != nil {
		s.Receiver.Discard(in) // the goodbye will end it
		return
	}
	if s.wanted == nil {
		s.wanted, s.jobs = map[*groups.Group]map[callKey]*serving{}, map[uint64]*serving{}
	}
	if s.wanted[g] == nil {
		s.wanted[g] = map[callKey]*serving{}
	}
	s.wanted[g][call.key] = call
	if s.backlog.Len() == 0 && s.hasRoom() {
		call.admit()
	} else {
		call.queued = s.backlog.PushBack(call)
		s.Receiver.Hold(in, call)
	}
}

func (s *Server) hasRoom() bool { return s.running < maxRunning+s.Requests.Blocked() }

// FollowUp admits calls from the backlog while there is room.
func (s *Server) FollowUp() {
	for s.backlog.Len() > 0 && s.hasRoom() {
		s.backlog.Remove(s.backlog.Front()).(*serving).admit()
	}
}

func (c *serving) admit() {
	c.queued = nil
	if c.running++; c.Receiver.Take(c.request, c, nil) {
		c.Arrived(c.request)
	}
}

func (c *serving) Arrived(in *transfer.Incoming) {
	if c.queued == nil {
		c.request = nil
		c.job = c.proxies.Call(c.group, c.key.seat, c.method, c.Receiver.Keep(in))
		c.jobs[c.job] = c
	}
}

func (c *serving) Retracted(*transfer.Incoming) { c.OnCancel(c.group, c.key.seat, c.key.number) }

// OnResult answers the call that a job has served, unless that was cancelled.
func (s *Server) OnResult(job uint64, data []byte, err error) {
	c := s.jobs[job]
	if c == nil {
		return
	}
	delete(s.jobs, job)
	if s.running--; s.wanted[c.group][c.key] == c {
		delete(s.wanted[c.group], c.key)
		c.reply(data, err)
	}
}

func (c *serving) reply(data []byte, err error) {
	envelope := &wire.Envelope{Kind: wire.Envelope_REPLY, Number: c.key.number}
	if large := c.CheckLength(len(data)); err == nil && large != nil {
		err = large.Err
	}
	if err != nil {
		data = nil
		envelope.Error = cmp.Or(fault.Text(fault.Reason(err)), "the handler failed")
		envelope.TooLarge = errors.Is(err, messages.ErrTooLarge)
	}
	if to, _ := c.group.Reach(c.key.seat); to != nil {
		c.Sender.Send(to, envelope, data)
	}
}

// OnCancel takes in that a peer no longer wants its call. The group may be nil.
func (s *Server) OnCancel(g *groups.Group, seat int, number uint64) {
	if c := s.wanted[g][callKey{seat, number}]; c != nil {
		c.cancel()
	}
}

// OnMembersClosed cancels the calls of members that have closed a group.
func (s *Server) OnMembersClosed(g *groups.Group) {
	for key, c := range ordered.By(s.wanted[g], callKey.place) {
		if g.HasClosed(key.seat) {
			c.cancel()
		}
	}
}

// Drop cancels the calls in a group that has ended.
func (s *Server) Drop(g *groups.Group) {
	for _, c := range ordered.By(s.wanted[g], callKey.place) {
		c.cancel()
	}
	delete(s.wanted, g)
}

func (c *serving) cancel() {
	delete(c.wanted[c.group], c.key)
	switch {
	case c.request == nil:
		c.proxies.Cancel(c.job)
		return
	case c.queued != nil:
		c.backlog.Remove(c.queued)
	default:
		c.running--
	}
	c.Receiver.Discard(c.request)
}
