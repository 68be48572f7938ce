package mailbox

import "github.com/asynkron/protoactor-go/actor"

// Props returns the props of a front whose core comes from produce. Bounce may be
// nil. A panic of the core is the front's own failure, unless the user gives
// another supervisor strategy.
func Props(produce func() actor.Actor, bounce Bounce) *actor.Props {
	return gated(
		func() actor.Actor { return &front{produce: produce} },
		func() *gate { return &gate{outbox: &Outbox{answer: bounce}} },
		func() *actor.Props { return coreProps(produce, bounce, nil) },
	).Configure(actor.WithSupervisor(escalate{}))
}

// Unfronted returns the props of an actor that needs no core, because it has no
// frames or heartbeats to protect. It has a gate and an outbox. Sending to it never
// blocks, whatever mailbox the user gives it, since it also sends to itself.
func Unfronted(produce func() actor.Actor) *actor.Props {
	return gated(produce, func() *gate { return &gate{outbox: &Outbox{}, intake: &lanes{}} }, nil)
}

// gated returns props that put a gate before each actor, and an outbox behind it.
func gated(produce func() actor.Actor, newGate func() *gate, direct func() *actor.Props) *actor.Props {
	spawn := func(system *actor.ActorSystem, id string, props *actor.Props, parent actor.SpawnerContext) (*actor.PID, error) {
		if system == nil {
			return nil, foundCore{direct()}
		}
		// Only now is the user's middleware complete, so that ours can come last.
		props = props.Clone(actor.WithSenderMiddleware(afterMiddleware), actor.WithOnInit(func(ctx actor.Context) {
			gateOf(ctx).outbox.staged = true
		}))
		return actor.DefaultSpawner(system, id, props, parent)
	}
	return actor.PropsFromProducer(produce,
		actor.WithOnInit(func(ctx actor.Context) { newGate().install(ctx) }),
		actor.WithReceiverMiddleware(throughGate),
		actor.WithSenderMiddleware(beforeMiddleware),
		actor.WithSpawnFunc(spawn),
	)
}

type front struct {
	produce func() actor.Actor
	gate    *gate
	core    *actor.PID
}

func (f *front) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		f.start(ctx)
	case *actor.Terminated:
		if m.Who.Equal(f.core) && !f.gate.restarting.Load() {
			ctx.Stop(ctx.Self())
		}
	case actor.SystemMessage, actor.AutoReceiveMessage, actor.AutoRespond: // protoactor deals with these
	default:
		f.gate.inHand = nil // the core answers it from here on
		f.gate.core.Load().Request(m, ctx.Sender())
	}
}

func (f *front) start(ctx actor.Context) {
	f.gate = gateOf(ctx)
	pid, err := ctx.SpawnNamed(coreProps(f.produce, nil, f.gate), "core")
	if err != nil {
		panic(err) // only from the user's spawn middleware
	}
	address := Of(ctx.ActorSystem(), pid)
	f.core = pid
	f.gate.core.Store(&address)
}

type escalate struct{}

func (escalate) HandleFailure(_ *actor.ActorSystem, front actor.Supervisor, _ *actor.PID, _ *actor.RestartStatistics, reason, message any) {
	front.EscalateFailure(reason, message)
}
