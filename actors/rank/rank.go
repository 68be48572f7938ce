// Package rank provides the rank actor: one member of a job, with all of its
// groups.
//
// The actor starts joining when it is spawned, and sends its parent
// messages.Ready for each epoch and messages.Aborted for each poison of the world
// group. It answers each request of the package messages exactly once. Until
// Ready, only Join, Rejoin and Leave succeed.
//
// Poison closes all of its groups and then stops it. Stop, or a panic, is an
// immediate loss to its peers, and after a restart it joins the next epoch as a
// new member. If joining fails, it answers with that error until it is stopped.
package rank

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime/debug"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/rank/internal/proxies"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/logging"
	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/messages"
)

// Props returns the props of a rank actor. A bad Config shows as a failed join.
func Props(cfg Config) *actor.Props {
	return mailbox.Props(func() actor.Actor { return &rank{cfg: cfg} }, bounce)
}

// rank is the state that outlasts epochs.
type rank struct {
	cfg    Config
	log    *logging.Log
	outbox *mailbox.Outbox
	ctx    actor.Context
	self   mailbox.Address

	incarnation      uint64
	since, lastEpoch uint64
	endpoint         *mesh.Endpoint
	port             *mesh.Port // a new one for each epoch
	root             rootLink
	proxies          *proxies.Set
	jobs             map[uint64]func(proxies.Result)

	// A rank is joining, in an epoch, or over.
	joining *joining
	epoch   *epoch
	over    *messages.Error // what requests get from now on
	// previous lingers during a rejoin, for the peers that are still in it.
	previous *epoch
	// lastWord says why no further epoch can form, if that is known.
	lastWord *messages.Error

	pending map[requestKey]*request
	inHand  *request
	spares  spares
	ending  ending

	alarm   *time.Timer
	alarmAt time.Time
}

func (r *rank) Receive(ctx actor.Context) {
	defer r.failOnPanic()
	switch m := ctx.Message().(type) {
	case *mesh.Frame:
		r.onFrame(m)
	case *mesh.Sent:
		if r.epoch != nil && m.Port == r.port {
			r.epoch.onSent(m)
		}
	case *mesh.Up:
		r.onRootUp(m.Link)
	case *mesh.Down:
		r.onDown(m)
	case *mesh.Exhausted:
		r.onExhausted(m.Err)
	case alarm:
		r.onAlarm()
	case tableShared:
		r.adoptShared(uint64(m))
	case proxies.Result:
		r.onResult(m)
	case messages.Cancel:
		r.cancel(ctx.Sender(), m)
	case mailbox.Poisoned:
		r.leave(nil, nil)
	case released:
		r.onReleased(m)
	case *actor.Terminated:
		r.proxies.OnTerminated(m.Who)
		r.stopIfDone()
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
		r.onRequest(ctx.Sender(), m)
	}
}

func (r *rank) start(ctx actor.Context) {
	r.ctx, r.self = ctx, mailbox.Of(ctx.ActorSystem(), ctx.Self())
	r.log, r.outbox = logging.New(r.cfg.Logger.With().Int("rank", r.cfg.Rank).Logger()), mailbox.NewOutbox(ctx)
	r.pending = map[requestKey]*request{}
	r.incarnation = rand.Uint64()
	r.proxies = proxies.New(ctx, r.self, proxies.Config{Handlers: r.cfg.Handlers, Proxy: r.cfg.Proxy, Logger: r.log.Logger})
	r.jobs = map[uint64]func(proxies.Result){}
	if err := r.cfg.check(); err != nil {
		r.failJoin(err)
		return
	}
	r.cfg.fillDefaults()
	var err *messages.Error
	if r.cfg.Endpoint != nil {
		r.endpoint = r.cfg.Endpoint.shared
	} else if r.endpoint, err = r.cfg.newEndpoint(r.log.Logger); err != nil {
		r.failJoin(err)
		return
	}
	r.join(r.cfg.JoinTimeout)
}

// failOnPanic tells the peers and the callers before the supervisor decides.
func (r *rank) failOnPanic() {
	reason := recover()
	if reason == nil {
		return
	}
	r.log.Post(r.log.Error().Bytes("stack", debug.Stack()), fmt.Sprintf("the rank actor panicked: %v", reason))
	r.crash(fmt.Sprintf("its actor panicked: %v", reason))
	panic(mailbox.Seen{Reason: reason})
}

func (r *rank) onFrame(f *mesh.Frame) {
	switch {
	case r.previous != nil && f.Port == r.previous.port:
		if f.Link.Peer() != 0 {
			r.previous.answerLate(f)
		}
	case f.Port != r.port:
	case f.Link.Peer() == 0:
		r.onRootFrame(f)
	case r.epoch != nil:
		r.epoch.onFrame(f)
	case r.joining != nil:
		r.onEarlyFrame(f)
	}
}

func (r *rank) onDown(down *mesh.Down) {
	switch {
	case down.Link.Peer() == 0:
		r.onRootDown(down)
	case r.epoch != nil:
		r.epoch.onDown(down)
	case r.joining != nil && len(r.joining.early) > 0:
		r.joining.early = append(r.joining.early, down)
	}
}

func (r *rank) onExhausted(err error) {
	if r.epoch != nil {
		r.epoch.blameSelf(r.shortage(err))
	} else if r.joining != nil {
		r.failJoin(fault.New(err, []int{r.cfg.Rank}, "rank %d cannot go on: %s", r.cfg.Rank, r.shortage(err)))
	}
}

func (r *rank) shortage(err error) string {
	const spare = 16 // for the root, the listeners and the runtime
	return fmt.Sprintf("%v; a rank needs one connection for each peer that it talks to, so up to %d descriptors", err, r.cfg.Size+spare)
}

func (r *rank) me() messages.Member {
	return messages.Member{Rank: r.cfg.Rank, Host: r.cfg.Host, PID: os.Getpid()}
}

func (r *rank) tellParent(event any) {
	r.outbox.TellParent(event)
}
