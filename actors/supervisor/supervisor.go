// Package supervisor keeps a gang alive. It runs the job's root, starts a member
// for each rank, and replaces those that fail. Members are actors, functions or
// OS processes. With Config.MinSize or Config.Spares they are a pool, whose members
// take any seat, and whose size [messages.Resize] changes.
//
// A supervisor sends its parent these, all from package messages:
//   - Listening, once, before it starts any member;
//   - MemberStarted, MemberEvicted, MemberExited and Restarted;
//   - in a pool, MemberSeated and Resized, ahead of their epoch's Formed;
//   - the root's Formed, Aborted, Finished and Unresponsive;
//   - whatever the actor of a [Worker] or an [Actor] sends its own parent;
//   - one Verdict, after which it stops.
//
// To cancel the gang, send the supervisor [messages.EndJob] or poison it. It
// stops the members, kills those that outstay Config.Grace, and gives its
// verdict when all have exited. Stopping the supervisor kills them without
// waiting. However the gang ends, no rank is left waiting.
package supervisor

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/supervisor/internal/restart"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/messages"
)

// Props returns the props of a supervisor. A bad Config is reported as its verdict.
func Props(cfg Config) *actor.Props {
	cfg.fillDefaults()
	props := mailbox.Unfronted(func() actor.Actor { return &supervisor{cfg: cfg, timers: map[*timer]struct{}{}} })
	return props.Configure(actor.WithSupervisor(restartRoot{}))
}

type phase int

const (
	opening  phase = iota // no member runs; they start once the root listens
	running               // failed members may be replaced one by one
	stopping              // all members are on their way out
	resting               // no member runs; they start after the back-off
	closing               // the verdict waits for the root to stop
	over
)

type supervisor struct {
	cfg    Config
	phase  phase
	timers map[*timer]struct{}

	root       rootState
	lives      lives
	exits      exitQueue
	stragglers stragglers
	pool       *pool // nil in a gang of fixed size
	done       []int // the ranks of a fixed gang that have finished their work in this attempt

	budget   *restart.Budget
	incident restart.Incident // the evidence on who is to blame
	// unexplained is set while the stopping of members waits for the group to say
	// who left it first.
	unexplained bool
	// finished is set once an epoch after startedOver has finished.
	finished    bool
	startedOver uint64
	// gaveUp and cancelled say why the gang ends. At most one is set.
	gaveUp    string
	cancelled *messages.Error
}

func (s *supervisor) Receive(ctx actor.Context) {
	if s.phase == over || s.pool != nil && s.pool.receive(ctx) {
		return
	}
	switch m := ctx.Message().(type) {
	case *actor.Started:
		s.open(ctx)
	case exited:
		s.exits.add(ctx, m)
	case rootctl.Flushed:
		s.exits.flushed(ctx)
	case *timer:
		if _, pending := s.timers[m]; pending {
			delete(s.timers, m)
			m.fire(ctx)
		}
	case messages.Resize:
		answerResize(ctx, &s.cfg, m) // a fixed gang accepts only the size that it has
	case messages.EndJob:
		s.cancel(ctx, cancellation(m.Cause))
	case mailbox.Poisoned:
		s.cancel(ctx, cancellation(nil))
	case *actor.Stopping, *actor.Restarting:
		s.abandon(ctx)
	default:
		s.fromRoot(ctx)
	}
}

// restartRoot is the strategy unless the user gives another. A root at work is
// restarted, and picks its group up again.
type restartRoot struct{}

func (restartRoot) HandleFailure(_ *actor.ActorSystem, parent actor.Supervisor, child *actor.PID, _ *actor.RestartStatistics, reason, _ any) {
	s := parent.(actor.Context).Actor().(*supervisor)
	isRoot := child.Equal(s.root.pid)
	if isRoot {
		s.root.failure = &fault.Panic{Value: reason}
	}
	if isRoot && s.root.listening && !s.ending() && s.phase != closing && s.root.restarts.Charge(time.Now()) {
		s.root.listening, s.root.ended = false, false
		parent.RestartChildren(child)
	} else {
		parent.StopChildren(child)
	}
}

func (s *supervisor) open(ctx actor.Context) {
	if err := s.cfg.check(); err != nil {
		s.phase = over
		emit(ctx, messages.Verdict{Err: fault.In("supervise", 0, err)})
		ctx.Stop(ctx.Self())
		return
	}
	limits := restart.Limits{Restarts: s.cfg.MaxRestarts, Window: s.cfg.RestartWindow, Backoff: s.cfg.Backoff}
	s.budget = restart.New(limits, s.cfg.PriorRestarts, time.Now())
	s.root.restarts = restart.New(restart.Limits{Restarts: maxRootRestarts, Window: time.Minute}, 0, time.Now())
	s.finished = s.cfg.PriorFinish
	s.lives, s.exits, s.stragglers = lives{}, exitQueue{s: s}, stragglers{s: s}
	if s.cfg.pooled() {
		s.pool = newPool(s)
	}
	s.spawnRoot(ctx)
}

func emit(ctx actor.Context, event any) { mailbox.NewOutbox(ctx).TellParent(event) }

// A timer belongs to the phase in which it was set.
type timer struct {
	*time.Timer
	fire func(actor.Context)
}

func (s *supervisor) after(ctx actor.Context, delay time.Duration, fire func(actor.Context)) {
	system, self := ctx.ActorSystem(), ctx.Self()
	t := &timer{fire: fire}
	t.Timer = time.AfterFunc(delay, func() { tell(system, self, t) })
	s.timers[t] = struct{}{}
}

func (s *supervisor) enter(next phase) {
	for t := range s.timers {
		t.Stop()
	}
	clear(s.timers)
	s.phase = next
}
