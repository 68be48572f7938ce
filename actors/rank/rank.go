// Package rank provides the rank actor: one member of a job, with all of its
// groups.
//
// The actor starts joining when it is spawned, and sends its parent
// messages.Ready for each epoch and messages.Aborted for each poison of the world
// group. It answers each request of the package messages exactly once. Until
// Ready, only Join, Rejoin, Stats and Leave succeed.
//
// Poison closes all of its groups and then stops it. Stop, or a panic, is an
// immediate loss to its peers, and after a restart it joins the next epoch as a
// new member. If joining fails, it answers with that error until it is stopped.
package rank

import (
	"cmp"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/rank/internal/clock"
	"github.com/muster/muster/actors/rank/internal/joining"
	"github.com/muster/muster/actors/rank/internal/proxies"
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/logging"
	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/rankctl"
	"github.com/muster/muster/internal/starts"
	"github.com/muster/muster/messages"
)

// Props returns the props of a rank actor. A bad Config shows as a failed join.
func Props(cfg Config) *actor.Props {
	return mailbox.Props(func() actor.Actor { return &rank{cfg: cfg} }, bounce)
}

// rank is wiring. It turns each message into a call on one of the parts under
// internal/, and then carries out what they have noted: see followUp.
type rank struct {
	cfg     Config
	ctx     actor.Context
	self    mailbox.Address
	outbox  *mailbox.Outbox
	log     *logging.Log
	network network
	alarm   alarm

	// These parts outlast epochs.
	clock    clock.Clock
	requests *requests.Table
	joiner   *joining.Joiner
	proxies  *proxies.Set
	stacks   map[uint64]uint64 // the inquiry that each such job answers

	// A rank is joining, in an epoch, or over.
	epoch *epoch
	// previous lingers during a rejoin, for the peers that are still in it.
	previous *epoch
	ending   ending
	aborted  []messages.Aborted // for the parent, once calls have failed
	call     collective.Call    // the request in hand, if that is a collective; here it costs no allocation

	// confirmedAt is when the rank last showed a forming root that it runs. No peer in
	// the next epoch can have given it up over a pause before that.
	confirmedAt time.Time
}

func (r *rank) Receive(ctx actor.Context) {
	defer r.failOnPanic()
	r.setClocks()
	switch m := ctx.Message().(type) {
	case *mesh.Frame:
		r.onFrame(m)
	case *mesh.Sent:
		if r.epoch != nil && m.Port == r.network.port {
			r.epoch.sender.OnSent(m.Link, m.Stream)
		}
	case *mesh.Up:
		r.joiner.Root.OnUp(m.Link)
	case *mesh.Down:
		r.onDown(m)
	case *mesh.Exhausted:
		r.onExhausted(m.Err)
	case *mesh.Poller:
		if r.network.poller = m; r.epoch != nil {
			r.network.fitPoller(r.epoch.peers)
		}
	case alarmRang:
		r.onAlarm()
	case boardWoke:
		if r.epoch != nil {
			r.epoch.collectives.OnWake()
		}
	case tableShared:
		r.joiner.OnTableShared(uint64(m))
	case proxies.Result:
		r.onResult(m)
	case messages.Cancel:
		r.cancel(ctx.Sender(), m)
	case rankctl.Attend:
		if q := r.requests.Find(ctx.Sender(), m.ID); q != nil {
			r.requests.Attend(q, m.Waiting)
		}
	case rankctl.Borrow:
		r.lend(m)
	case rankctl.TooLate:
		r.onRequest(ctx.Sender(), m.Request)
		r.cancel(ctx.Sender(), m.Cancel)
	case rankctl.Announce:
		if r.epoch != nil && r.epoch.groups.World() != nil {
			r.outbox.Send(ctx.Sender(), messages.Work{Group: *r.epoch.groups.World().Whole.Describe()})
		}
	case mailbox.Poisoned:
		r.leave(nil)
	case released:
		r.ending.released = r.ending.released || m.rank == r // else it is from before a restart
	case *actor.Terminated:
		r.proxies.OnTerminated(m.Who)
	case *actor.DeadLetterResponse: // a caller or the parent has gone
	case *actor.Started:
		r.start(ctx)
	case *actor.Restarting:
		r.proxies.Forget()
		r.crash("its actor is restarting")
	case *actor.Stopping:
		r.proxies.Forget()
		r.crash("its actor was stopped")
	case *actor.Stopped:
		r.log.Flush()
	default:
		r.onRequest(ctx.Sender(), byPointer(m))
	}
	r.followUp()
}

// boardWoke says that a collective on a board may be able to go on.
type boardWoke struct{}

// tableShared says that the table of the epoch with this id is in the cache.
type tableShared uint64

func (r *rank) start(ctx actor.Context) {
	self := mailbox.Of(ctx.ActorSystem(), ctx.Self())
	r.ctx, r.self, r.outbox = ctx, self, mailbox.NewOutbox(ctx)
	r.network.self, r.alarm.self = self, self
	r.log = logging.New(r.cfg.logger())
	r.requests = requests.New(&r.clock, r.outbox)
	r.proxies = proxies.New(ctx, self, proxies.Config{Handlers: r.cfg.Handlers, Proxy: r.cfg.Proxy, Logger: r.log.Logger})

	err := r.cfg.check()
	r.cfg.fillDefaults()
	r.joiner = joining.New(joining.Config{
		Identity: joining.NewIdentity(r.cfg.Host), Claim: r.cfg.claim(), RootAddr: r.cfg.ID.Addr(),
		Start:   starts.Of(r.cfg.ID, r.cfg.Rank, r.cfg.Size, cmp.Or(r.cfg.StartID, starts.OfActor(r.cfg.ID, ctx.Self().Id))),
		Network: &r.network, SharesEndpoint: r.cfg.Endpoint != nil, Clock: &r.clock, Log: r.log,
		Tables: &joining.TableUser{System: ctx.ActorSystem(), Shared: func(id uint64) { self.Post(tableShared(id)) }},
	})
	if err == nil {
		err = r.network.open(&r.cfg, r.log)
	}
	if err != nil {
		r.failJoin(err)
	} else {
		r.joiner.Begin(r.cfg.JoinTimeout)
	}
}

// followUp does all that the parts have noted while a message was handled. Frames go
// out as it works, and answers and events only at its end.
func (r *rank) followUp() {
	if r.requests.SweepDue() {
		r.requests.Sweep()
	}
	for r.settleEpochs(); r.ending.over == nil; r.settleEpochs() {
		news, ok := r.joiner.TakeNews()
		if !ok {
			break
		}
		r.onJoinerNews(news)
	}
	r.release()
	stop := r.readyToStop()
	r.requests.Flush()
	for _, event := range r.aborted {
		r.outbox.TellParent(event)
	}
	if r.aborted = nil; stop {
		r.ctx.Stop(r.ctx.Self())
	}
	r.setAlarm()
}

// failOnPanic tells the peers and the callers before the supervisor decides.
func (r *rank) failOnPanic() {
	reason := recover()
	if reason == nil {
		return
	}
	r.log.Post(r.log.Error().Bytes("stack", debug.Stack()), fmt.Sprintf("the rank actor panicked: %v", reason))
	defer r.requests.Flush() // even if the state is too broken to get further
	r.crash(fmt.Sprintf("its actor panicked: %v", reason))
	r.followUp()
	panic(mailbox.Seen{Reason: reason})
}
