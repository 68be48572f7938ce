package mailbox

import (
	"errors"

	"github.com/asynkron/protoactor-go/actor"
)

// coreProps returns the props of a core. The gate is its front's, or nil.
func coreProps(produce func() actor.Actor, bounce Bounce, front *gate) *actor.Props {
	plain := func() *actor.Props {
		return actor.PropsFromProducer(
			func() actor.Actor { return &core{Actor: produce(), front: front} },
			actor.WithOnInit(func(ctx actor.Context) {
				if front != nil {
					ctx.Set(front.outbox)
				} else {
					ctx.Set(&Outbox{ctx: ctx, answer: bounce})
				}
			}),
			actor.WithMailbox(func() actor.Mailbox { return &mailbox{} }),
		)
	}
	// Spawn middleware often adds receiver middleware to the props that it is
	// handed. That must never see a pooled frame, so those props are not used.
	props := plain()
	return plain().Configure(actor.WithSpawnFunc(
		func(system *actor.ActorSystem, id string, _ *actor.Props, parent actor.SpawnerContext) (*actor.PID, error) {
			return actor.DefaultSpawner(system, id, props, parent)
		}))
}

// Direct returns the props of the core behind props, which come from [Props].
// Whoever sends to such an actor may have to run it.
func Direct(props *actor.Props) *actor.Props {
	_, err := actor.NewRootContext(nil, nil).SpawnNamed(props, "")
	found, _ := errors.AsType[foundCore](err)
	return found.props
}

// foundCore is how a front's SpawnFunc answers Direct. Props can be asked nothing
// in any other way.
type foundCore struct{ props *actor.Props }

func (foundCore) Error() string { return "there is no actor system to spawn in" }

// core wraps one of muster's actors, so that it lives the same life with a front
// as without one.
type core struct {
	actor.Actor
	front *gate
	self  Address
	// replaced is set once the actor has been told that it restarts.
	replaced bool
}

func (c *core) Receive(ctx actor.Context) {
	switch ctx.Message().(type) {
	case *actor.Started:
		c.self = Of(ctx.ActorSystem(), ctx.Self())
		c.Actor.Receive(ctx)
	case *actor.Stopping:
		// A front that restarts stops its core and spawns another.
		if c.replaced = c.front != nil && c.front.restarting.Load(); c.replaced {
			ctx = restarting{ctx}
		}
		c.receiveLast(ctx)
	case *actor.Stopped:
		if !c.replaced {
			c.receiveLast(ctx)
		}
		if c.self.process.SendSystemMessage(nil, retire{}); c.front == nil {
			NewOutbox(ctx).flush()
		}
	default:
		c.Actor.Receive(ctx)
	}
}

// receiveLast survives a panic, after which protoactor would never finish stopping
// the actor, nor tell those who wait for that.
func (c *core) receiveLast(ctx actor.Context) {
	defer func() {
		if reason := recover(); reason != nil {
			ctx.Logger().Error("an actor panicked as it stopped", "actor", ctx.Self().Id, "reason", reason)
		}
	}()
	c.Actor.Receive(ctx)
}

type restarting struct{ actor.Context }

func (restarting) Message() any { return &actor.Restarting{} }
