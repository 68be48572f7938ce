package supervisor

import (
	"cmp"
	"errors"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/rank"
	"github.com/muster/muster/internal/logging"
	"github.com/muster/muster/internal/rankctl"
	"github.com/muster/muster/internal/rerun"
	"github.com/muster/muster/messages"
)

// Worker is a Member that is to an actor what muster.Run is to a function. It spawns the
// actor and a rank, and does the joining, rejoining, finishing and leaving.
//
// In each epoch the actor gets [messages.Work], whose sender is the rank actor to send
// requests to. It answers by sending its parent [messages.WorkDone], also when a request
// has failed. It lives through all epochs, and so keeps its state. A panic is a failure,
// and whatever else it sends its parent goes on to the supervisor's parent.
//
// The rank's Config may be zero, since what the Seat says is filled in. Unless it has
// Handlers or a Proxy, the actor is the rank's proxy.
type Worker func(Seat) (*actor.Props, rank.Config)

// Start implements Member.
func (w Worker) Start(ctx actor.Context, seat Seat, exit func(error)) Handle {
	return Actor(func(seat Seat) *actor.Props {
		props, cfg := w(seat)
		cfg.ID, cfg.Rank, cfg.Size, cfg.StartID, cfg.MinSize = seat.ID, seat.Rank, seat.Size, seat.StartID, seat.MinSize
		cfg.VacancyTimeout, cfg.StuckTimeout = cmp.Or(seat.VacancyTimeout, cfg.VacancyTimeout), cmp.Or(seat.StuckTimeout, cfg.StuckTimeout)
		if props == nil {
			panic("the Worker has returned no props")
		}
		return actor.PropsFromProducer(func() actor.Actor { return &workLoop{props: props, cfg: cfg} })
	}).Start(ctx, seat, exit)
}

// workLoop is the parent of a Worker's actor and of its rank. It waits for one thing at a
// time: the work, a reply, or a pause.
type workLoop struct {
	props        *actor.Props
	cfg          rank.Config
	worker, rank *actor.PID
	relapses     rerun.Relapses

	lastID  messages.RequestID
	onReply func(actor.Context, messages.Reply)
	pause   *pause

	// These are about the current epoch.
	world           *messages.Group
	began           time.Time
	working, worked bool
	doneID          messages.RequestID
	poison          error
}

type pause struct {
	*time.Timer
	then func(actor.Context)
}

func (w *workLoop) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case *actor.Started:
		w.start(ctx)
	case messages.WorkDone:
		if w.working && (m.Epoch == 0 || m.Epoch == w.world.Epoch) {
			w.working = false
			w.finish(ctx, m.Err)
		}
	case *pause:
		if m == w.pause {
			w.endPause(ctx)
		}
	case *actor.Terminated:
		if m.Who.Equal(w.worker) { // which overtakes its last messages; this queues behind them
			ctx.Send(ctx.Self(), memberGone{})
		}
	case memberGone:
		if w.worker = nil; w.working {
			w.workerGone(ctx)
		}
	case *actor.Stopped:
		if w.pause != nil {
			w.pause.Stop()
		}
		w.relapses.Log.Flush()
	case actor.AutoReceiveMessage:
	default:
		if !w.rank.Equal(ctx.Sender()) {
			ctx.RequestWithCustomSender(ctx.Parent(), m, cmp.Or(ctx.Sender(), w.worker))
		} else if reply, ok := m.(messages.Reply); ok {
			w.takeReply(ctx, reply)
		}
	}
}

// HandleFailure implements actor.SupervisorStrategy. A child's panic is the member's.
func (*workLoop) HandleFailure(_ *actor.ActorSystem, self actor.Supervisor, _ *actor.PID, _ *actor.RestartStatistics, reason, message any) {
	self.EscalateFailure(reason, message)
}

func (w *workLoop) start(ctx actor.Context) {
	w.relapses = rerun.Relapses{FailureTimeout: w.cfg.FailureTimeout, Log: logging.New(w.cfg.Logger)}
	if w.worker = ctx.Spawn(w.props); w.cfg.Handlers == nil && w.cfg.Proxy == nil {
		w.cfg.Proxy = w.worker
	}
	w.rank = ctx.Spawn(rank.Props(w.cfg))
	ctx.Request(w.rank, messages.Join{ID: w.expect(w.begin)})
}

// expect returns the ID for the request whose reply goes to then.
func (w *workLoop) expect(then func(actor.Context, messages.Reply)) messages.RequestID {
	w.lastID++
	w.onReply = then
	return w.lastID
}

func (w *workLoop) takeReply(ctx actor.Context, reply messages.Reply) {
	switch reply.ID {
	case w.doneID:
		if w.poison = reply.Err; w.pause != nil { // only the wait for the poison comes before it
			w.endPause(ctx)
		}
	case w.lastID:
		w.onReply(ctx, reply)
	}
}

func (w *workLoop) pauseFor(ctx actor.Context, delay time.Duration, then func(actor.Context)) {
	system, self, p := ctx.ActorSystem(), ctx.Self(), &pause{then: then}
	w.pause, p.Timer = p, time.AfterFunc(delay, func() { tell(system, self, p) })
}

func (w *workLoop) endPause(ctx actor.Context) {
	p := w.pause
	p.Stop()
	w.pause = nil
	p.then(ctx)
}

// begin takes the answer to Join or Rejoin.
func (w *workLoop) begin(ctx actor.Context, reply messages.Reply) {
	switch {
	case w.worked && errors.Is(reply.Err, messages.ErrFinished): // the loss only hid the finish from this rank
		w.leave(ctx, rerun.Step{})
	case reply.Err != nil:
		w.leave(ctx, rerun.Step{Err: reply.Err})
	case w.worker == nil:
		w.workerGone(ctx)
	default:
		w.world, w.began, w.working, w.poison, w.doneID = reply.Group, time.Now(), true, nil, w.expect(nil)
		ctx.Request(w.rank, messages.Done{ID: w.doneID})
		ctx.RequestWithCustomSender(w.rank, rankctl.Announce{}, w.worker)
	}
}

func (w *workLoop) workerGone(ctx actor.Context) {
	err := errors.New("its actor stopped before the work had finished")
	w.working = false
	w.leave(ctx, rerun.Step{Cause: err, Err: err})
}

func (w *workLoop) finish(ctx actor.Context, err error) {
	if w.worked = err == nil; !w.worked {
		w.awaitPoison(ctx, err)
		return
	}
	ctx.Request(w.rank, messages.Finish{ID: w.expect(func(ctx actor.Context, reply messages.Reply) {
		if reply.Err == nil {
			w.leave(ctx, rerun.Step{})
		} else {
			w.awaitPoison(ctx, reply.Err)
		}
	})})
}

// awaitPoison makes a round trip to the rank, whose answer to Done may trail what it has told the worker.
func (w *workLoop) awaitPoison(ctx actor.Context, err error) {
	ctx.Request(w.rank, messages.Join{ID: w.expect(func(ctx actor.Context, _ messages.Reply) {
		if w.poison == nil && rerun.AwaitsPoison(err) {
			w.pauseFor(ctx, rerun.PoisonLag, func(ctx actor.Context) { w.rejoinOrLeave(ctx, err) })
		} else {
			w.rejoinOrLeave(ctx, err)
		}
	})})
}

func (w *workLoop) rejoinOrLeave(ctx actor.Context, err error) {
	step := rerun.Judge(err, w.poison)
	if step.Loss == nil {
		w.leave(ctx, step)
		return
	}
	delay, err := w.relapses.Delay(w.world, step.Loss, time.Since(w.began))
	if err != nil {
		w.leave(ctx, rerun.Step{Err: err})
		return
	}
	w.pauseFor(ctx, delay, func(ctx actor.Context) { ctx.Request(w.rank, messages.Rejoin{ID: w.expect(w.begin)}) })
}

// leave ends the member, with its work done unless the step has an error.
func (w *workLoop) leave(ctx actor.Context, step rerun.Step) {
	ctx.Request(w.rank, messages.Leave{Cause: step.Cause, ID: w.expect(func(ctx actor.Context, reply messages.Reply) {
		if step.Err == nil && errors.Is(reply.Err, messages.ErrUnreceived) { // a death after the finish undoes nothing
			step.Err = reply.Err
		}
		if step.Err == nil {
			ctx.Stop(ctx.Self())
		} else {
			ctx.Send(ctx.Parent(), messages.Fail{Err: step.Err})
		}
	})})
}
