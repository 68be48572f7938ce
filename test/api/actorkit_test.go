package api_test

import (
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/rank"
	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/messages"
)

func newSystem() *actor.ActorSystem {
	return actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
}

func actorsIn(system *actor.ActorSystem) (names []string) {
	for _, bucket := range system.ProcessRegistry.LocalPIDs.LocalPIDs {
		bucket.IterCb(func(name string, _ any) { names = append(names, name) })
	}
	slices.Sort(names)
	return names
}

// crash makes an owner's child panic.
type crash struct{}

// owner is a user's actor with one child, under protoactor's default supervision.
type owner struct {
	t           *testing.T
	system      *actor.ActorSystem
	self, child *actor.PID

	mu   sync.Mutex
	mail []any
}

func own(t *testing.T, system *actor.ActorSystem, props *actor.Props) *owner {
	props = props.Configure(actor.WithReceiverMiddleware(func(next actor.ReceiverFunc) actor.ReceiverFunc {
		return func(ctx actor.ReceiverContext, envelope *actor.MessageEnvelope) {
			if envelope.Message == (crash{}) {
				panic("injected")
			}
			next(ctx, envelope)
		}
	}))
	o, spawned := &owner{t: t, system: system}, make(chan *actor.PID, 1)
	o.self = system.Root.Spawn(actor.PropsFromFunc(func(ctx actor.Context) {
		if _, ok := ctx.Message().(*actor.Started); ok {
			spawned <- ctx.Spawn(props)
		}
		o.mu.Lock()
		defer o.mu.Unlock()
		o.mail = append(o.mail, ctx.Message())
	}))
	o.child = receive(t, "the child", spawned)
	t.Cleanup(func() { must(t, system.Root.StopFuture(o.self).Wait()) })
	return o
}

func (o *owner) request(message any) { o.system.Root.RequestWithCustomSender(o.child, message, o.self) }

// take removes the earliest message of type T that satisfies ok.
func take[T any](o *owner, ok func(T) bool) (found T) {
	o.t.Helper()
	eventually(o.t, func() error {
		o.mu.Lock()
		defer o.mu.Unlock()
		for i, message := range o.mail {
			if m, is := message.(T); is && ok(m) {
				found, o.mail = m, without(o.mail, i)
				return nil
			}
		}
		return fmt.Errorf("no such %T among %+v", found, o.mail)
	})
	return found
}

func event[T any](o *owner) T {
	o.t.Helper()
	return take(o, func(T) bool { return true })
}

func (o *owner) reply(id messages.RequestID) messages.Reply {
	o.t.Helper()
	return take(o, func(r messages.Reply) bool { return r.ID == id })
}

func (o *owner) success(id messages.RequestID) messages.Reply {
	o.t.Helper()
	r := o.reply(id)
	must(o.t, r.Err)
	return r
}

// noOtherReplies checks, after a round trip, that nothing was answered twice.
func (o *owner) noOtherReplies() {
	o.t.Helper()
	o.request(messages.Local{ID: 1 << 40})
	o.reply(1 << 40)
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, message := range o.mail {
		if r, ok := message.(messages.Reply); ok {
			o.t.Errorf("an extra reply: %+v", r)
		}
	}
}

// gang is a job made of actors only.
type gang struct {
	root  *owner
	id    messages.ID
	ranks []*owner
}

func newGang(t *testing.T, system *actor.ActorSystem) *gang {
	t.Helper()
	o := own(t, system, root.Props(root.Config{Listen: loopback}))
	listening := event[messages.Listening](o)
	must(t, listening.Err)
	return &gang{root: o, id: listening.ID}
}

// add spawns the next rank.
func (g *gang) add(cfg rank.Config) *owner {
	cfg.ID, cfg.Rank = g.id, len(g.ranks)
	if cfg.FailureTimeout == 0 {
		cfg.FailureTimeout = never
	}
	g.ranks = append(g.ranks, own(g.root.t, g.root.system, rank.Props(cfg)))
	return g.ranks[cfg.Rank]
}

func (g *gang) form(cfg rank.Config) *gang {
	g.root.t.Helper()
	for len(g.ranks) < cfg.Size {
		g.add(cfg)
	}
	g.ready(1)
	return g
}

func (g *gang) ready(epoch uint64) {
	g.root.t.Helper()
	for i, o := range g.ranks {
		equal(o.t, "event", event[messages.Ready](o), messages.Ready{Rank: i, Epoch: epoch})
	}
	equal(g.root.t, "event", event[messages.Formed](g.root), messages.Formed{Epoch: epoch})
}

// all sends each rank a request with ID 1, and returns their successful replies.
func (g *gang) all(request func(rank int) any) (replies []messages.Reply) {
	g.root.t.Helper()
	for i, o := range g.ranks {
		o.request(request(i))
	}
	for _, o := range g.ranks {
		replies = append(replies, o.success(1))
	}
	return replies
}

func (g *gang) barrier() {
	g.root.t.Helper()
	g.all(func(int) any { return messages.Barrier{ID: 1} })
}
