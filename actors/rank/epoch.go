package rank

import (
	"cmp"
	"time"

	"github.com/muster/muster/actors/rank/internal/calls"
	"github.com/muster/muster/actors/rank/internal/clock"
	"github.com/muster/muster/actors/rank/internal/collectives"
	"github.com/muster/muster/actors/rank/internal/detection"
	"github.com/muster/muster/actors/rank/internal/eviction"
	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/joining"
	"github.com/muster/muster/actors/rank/internal/matching"
	"github.com/muster/muster/actors/rank/internal/peers"
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/actors/rank/internal/transfer"
	"github.com/muster/muster/internal/logging"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// epoch wires up the parts that last for one epoch. Nothing in them survives a rejoin.
type epoch struct {
	requests *requests.Table
	joiner   *joining.Joiner
	log      *logging.Log

	clock       clock.Clock
	peers       *peers.Set
	groups      *groups.Set
	detector    *detection.Detector
	evictor     *eviction.Evictor
	watchdog    *eviction.Watchdog
	sender      *transfer.Sender
	receiver    *transfer.Receiver
	matcher     *matching.Matcher
	collectives *collectives.Runner
	caller      *calls.Caller
	server      *calls.Server
	proxies     groupProxies

	finished bool // the joiner knows that the collectives are
}

func (r *rank) newEpoch(formed *joining.Epoch) *epoch {
	e := &epoch{requests: r.requests, joiner: r.joiner, log: r.log, proxies: groupProxies{set: r.proxies, shared: r.cfg.SplitShare}}
	e.clock.Set(r.clock.Now())
	e.peers = peers.New(peers.Config{
		Table: formed.Table, EpochID: formed.ID, Seat: r.joiner.Seat,
		Port: r.network.port, Root: &r.joiner.Root, Dial: r.network.dial, Poll: r.network.poll,
	})
	r.network.fitPoller(e.peers)
	endpoint, confirmedAt := r.network.endpoint, r.confirmedAt
	paused := func() time.Duration { return endpoint.PausedAfter(confirmedAt) }
	e.groups = groups.New(groups.Config{Peers: e.peers, Clock: &e.clock, FailureTimeout: r.cfg.FailureTimeout, Paused: paused})
	e.detector = detection.New(e.groups, r.log)
	e.evictor = eviction.New(e.groups)
	e.watchdog = eviction.NewWatchdog(e.evictor, r.requests, r.cfg.StuckTimeout)
	e.sender, e.receiver = transfer.NewSender(e.peers), transfer.NewReceiver(e.peers, r.cfg.MaxMessage, r.cfg.MaxUnmatched)
	parts := transfer.Parts{Peers: e.peers, Requests: r.requests, Sender: e.sender, Receiver: e.receiver, MaxMessage: r.cfg.MaxMessage}
	self := r.self
	e.matcher, e.collectives = matching.New(parts), collectives.New(parts, &e.clock, r.log, func() { self.Post(boardWoke{}) })
	e.caller, e.server = calls.NewCaller(parts), calls.NewServer(parts, &e.proxies)
	return e
}

// outcome is what an epoch's follow-up work means for the rank as a whole.
type outcome struct {
	worldPoison *messages.Error // that the rank's own leaving has not caused
	closeErr    *messages.Error // of the first group to close with one
	allClosed   bool
}

// settle does the work that the parts have noted, until none is left. Each piece is
// called from here and runs to its end, so no part is entered twice.
func (e *epoch) settle() (result outcome) {
	for {
		if e.receiver.FollowUp() || e.sender.FollowUp() || e.collectives.FollowUp() {
			continue
		}
		news, ok := e.groups.Next()
		if !ok {
			break
		}
		e.onGroupNews(news, &result)
	}
	e.server.FollowUp()
	e.receiver.Replenish()
	e.joiner.RelyOn(e.collectives.Needs())
	if e.collectives.Finished() && !e.finished {
		e.finished = true
		e.joiner.OnFinished()
	}
	return result
}

func (e *epoch) onGroupNews(news groups.News, result *outcome) {
	switch g := news.Group; news.What {
	case groups.Unblocked:
		e.route(news.Peer, news.Frame)
	case groups.Rewatch:
		e.requests.Review(g)
	case groups.MembersClosed:
		e.receiver.OnMembersClosed(g)
		e.sender.OnMembersClosed(g)
		e.server.OnMembersClosed(g)
		e.requests.Review(g)
	case groups.Poisoned:
		e.log.Post(e.log.Info().Err(g.Err()).Str("group", g.Whole.Name()), "poisoned")
		if e.stopWork(g, g.Err()); g.IsWorld() && !g.IsClosing() {
			result.worldPoison = g.Err()
		}
	case groups.Closing:
		e.requests.FailGroup(g, groups.ErrClosed(), requests.Send) // sends go on: they count as sent
	case groups.Flushed:
		e.sender.OnFlushed(g, news.Peer)
	case groups.Closed, groups.AllClosed:
		e.onClosed(g, news.What == groups.AllClosed, result)
	case groups.WorkDone:
		e.matcher.OnWorkDone()
		e.collectives.OnWorkDone()
	case groups.PeerLost:
		e.detector.OnLost(news.Peer)
	case groups.PeersLeft:
		e.receiver.OnLeft(news.Seats)
		e.detector.OnLeft(news.Seats)
	}
}

// stopWork fails a group's calls, and frees all that is on its way in or out.
func (e *epoch) stopWork(g *groups.Group, err *messages.Error) {
	e.requests.FailGroup(g, err)
	e.server.Drop(g)
	e.matcher.Drop(g)
	e.collectives.Drop(g)
	e.sender.Drop(g)
	e.receiver.Drop(g)
}

func (e *epoch) onClosed(g *groups.Group, last bool, result *outcome) {
	err := g.CloseErr()
	if err == nil && g.Err() == nil {
		err = e.matcher.Unreceived(g)
	}
	e.stopWork(g, groups.ErrClosed())
	e.proxies.close(g)
	if !last { // the last Close is answered as the actor stops
		e.requests.AnswerAll(g, requests.Close, closeReply(err))
	}
	e.requests.Forget(g)
	result.closeErr, result.allClosed = cmp.Or(result.closeErr, err), last
}

func (e *epoch) sayGoodbye(stranded *wire.Cause) {
	if !e.joiner.Evicted() { // else the seat is another process's, and that has not closed
		e.groups.SayGoodbye(e.joiner.Finished(), stranded)
	}
}

func (e *epoch) inCall() bool { return e.requests.InCall() || e.collectives.OnLoan() }
