package supervisor

import (
	"cmp"
	"errors"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/starts"
	"github.com/muster/muster/messages"
)

// Actor is a Member that runs as an actor beneath the supervisor, and spawns rank.Props
// itself if it needs a group. A [Worker] has that done for it.
//
// The actor has finished its work when it stops. It fails by panicking, by
// escalating a child's panic, or by sending its parent [messages.Fail]. Whatever
// else it sends its parent goes on to the supervisor's parent, ahead of the
// verdict. Stop poisons it and Kill stops it.
type Actor func(Seat) *actor.Props

// Start implements Member.
func (a Actor) Start(ctx actor.Context, seat Seat, exit func(error)) Handle {
	k := &keeper{props: a(seat), seat: seat, unassign: func() {}, audience: ctx.Parent(), exit: exit}
	if _, ours := ctx.Actor().(*supervisor); ours {
		k.outbox = mailbox.NewOutbox(ctx)
	}
	props := actor.PropsFromProducer(func() actor.Actor { return k })
	return kept{ctx.ActorSystem(), ctx.SpawnPrefix(props, "member"), exit}
}

type kept struct {
	system *actor.ActorSystem
	keeper *actor.PID
	exit   func(error)
}

func (k kept) Stop() { tell(k.system, k.keeper, poisonMember{}) }

// Kill does not wait: the actor may be stuck in its Receive.
func (k kept) Kill() {
	k.exit(errAbandoned)
	k.system.Root.Stop(k.keeper)
}

// keeper is the parent of one actor member, and turns its end into an exit.
type keeper struct {
	props    *actor.Props
	seat     Seat
	unassign func()
	audience *actor.PID
	outbox   *mailbox.Outbox // the supervisor's, which keeps a member's messages in order with its own
	exit     func(error)
	member   *actor.PID
	err      error
}

type (
	poisonMember struct{}
	memberGone   struct{}
)

func (k *keeper) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		k.unassign = starts.AssignBeneath(k.seat.ID, ctx.Self().Id, k.seat.StartID)
		k.member = ctx.Spawn(k.props)
	case poisonMember:
		if len(ctx.Children()) > 0 {
			ctx.Poison(k.member)
		}
	case messages.Fail:
		k.err = cmp.Or(k.err, m.Err, errors.New("failed without a reason"))
		ctx.Stop(k.member)
	case *actor.Terminated:
		// Terminated overtakes the member's last messages; this queues behind them.
		ctx.Send(ctx.Self(), memberGone{})
	case memberGone:
		ctx.Stop(ctx.Self())
	case *actor.Stopped:
		if k.unassign(); k.member == nil {
			k.err = errors.Join(messages.ErrCannotStart, errors.New("the props cannot be spawned as a child"))
		}
		k.exit(k.err)
	case actor.AutoReceiveMessage:
	default:
		if k.outbox != nil {
			k.outbox.Forward(k.audience, m, cmp.Or(ctx.Sender(), k.member))
		} else if k.audience != nil {
			ctx.RequestWithCustomSender(k.audience, m, cmp.Or(ctx.Sender(), k.member))
		}
	}
}

// HandleFailure implements actor.SupervisorStrategy. Restarts are the gang's.
func (k *keeper) HandleFailure(_ *actor.ActorSystem, parent actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	k.err = cmp.Or(k.err, error(&fault.Panic{Value: reason})) // protoactor keeps no stack
	parent.StopChildren(child)
}

// tell sends a message that is no loss if the actor has stopped, and so should
// not be logged as a dead letter.
func tell(system *actor.ActorSystem, pid *actor.PID, message any) {
	if target, alive := system.ProcessRegistry.GetLocal(pid.Id); alive {
		target.SendUserMessage(pid, message)
	}
}
