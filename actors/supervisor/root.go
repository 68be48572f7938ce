package supervisor

import (
	"cmp"
	"errors"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/root"
	"github.com/muster/muster/actors/supervisor/internal/restart"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/mailbox"
	"github.com/muster/muster/internal/poolctl"
	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/messages"
)

const (
	// rootLag is how long the root's news may trail a member's exit.
	rootLag = 500 * time.Millisecond
	// maxRootRestarts is how often in a minute a root that fails is started again.
	maxRootRestarts = 10
)

// rootState is what the supervisor knows of its root and of the group.
type rootState struct {
	pid       *actor.PID
	id        messages.ID
	listening bool
	ended     bool   // it has been sent EndJob
	epoch     uint64 // the last that formed
	whole     bool   // nobody has been lost from that epoch, and it has not finished

	restarts *restart.Budget
	failure  error           // its last panic, if any
	portFree <-chan struct{} // nil until it stops
}

func (s *supervisor) spawnRoot(ctx actor.Context) {
	cfg := s.cfg.Root
	cfg.LastEpoch = max(cfg.LastEpoch, s.root.epoch)
	if s.root.id != (messages.ID{}) && cfg.ID.Addr() == "" {
		cfg.ID, cfg.Listen = s.root.id, ""
	}
	s.root.pid = ctx.SpawnPrefix(mailbox.Direct(root.Props(cfg)), "root")
	s.tellRoot(ctx, rootctl.Supervised{}) // ahead of any rank that is dialing already
	s.root.listening, s.root.ended = false, false
}

func (s *supervisor) fromRoot(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case messages.Listening:
		s.listening(ctx, m)
	case messages.Formed:
		emit(ctx, m)
		s.root.epoch, s.root.whole = m.Epoch, true
		if s.phase == running {
			s.budget.Formed()
			s.incident = restart.Incident{}
		}
	case messages.Aborted:
		emit(ctx, m)
		s.root.whole = false
		if !s.root.ended && !errors.Is(m.Err, messages.ErrResizing) { // or else it is the supervisor's own doing
			s.incident.Poisoned(m.Err)
		}
		s.explained(ctx)
		s.watchStranded(ctx)
		s.stragglers.watch(ctx)
	case rootctl.Needed:
		s.incident.Needed(m)
		s.stragglers.watch(ctx)
	case rootctl.Waiting:
		s.stragglers.stop(ctx, m)
	case messages.Closed:
		if s.incident.Closed(m.Rank); s.pool != nil {
			s.pool.closed(ctx, m.Epoch)
		}
		s.explained(ctx)
	case messages.Finished:
		s.finishedIn(ctx, m)
	case messages.Unresponsive:
		s.unresponsive(ctx, m)
	case rootctl.Absent:
		s.absent(ctx, m.Member)
	case rootctl.Evicted:
		s.evicted(ctx, m)
	case rootctl.Seated, rootctl.Released: // the members of a fixed gang have set MinSize themselves
	case *actor.Terminated:
		if m.Who.Equal(s.root.pid) {
			// Terminated overtakes the root's last messages; this queues behind them.
			ctx.Send(ctx.Self(), rootGone{m.Who})
		} else if s.phase == closing && s.root.pid == nil && len(ctx.Children()) == 0 {
			s.leave(ctx)
		}
	case rootctl.Stopping:
		s.root.portFree = m.PortFree
	case rootGone:
		if portFree, system, self := s.root.portFree, ctx.ActorSystem(), ctx.Self(); portFree != nil {
			s.root.portFree = nil
			go func() { // the next root needs the same port
				<-portFree
				tell(system, self, m)
			}()
		} else if m.pid.Equal(s.root.pid) {
			s.rootGone(ctx)
		}
	default:
		mailbox.NewOutbox(ctx).Refuse("supervisor", ctx.Sender(), m)
	}
}

type rootGone struct{ pid *actor.PID }

func (s *supervisor) listening(ctx actor.Context, m messages.Listening) {
	if m.Err != nil {
		err, ok := errors.AsType[*messages.Error](m.Err)
		if !ok {
			err = fault.New(m.Err, nil, "%v", m.Err)
		}
		s.cancel(ctx, err)
		return
	}
	if s.root.id == (messages.ID{}) {
		emit(ctx, m)
	}
	s.root.id, s.root.listening = m.ID, true
	if _, ok := s.cfg.Member.(poolctl.Exclusive); ok {
		s.tellRoot(ctx, rootctl.Shape{Size: s.cfg.Size, MinSize: s.cfg.minSize(), Pooled: s.pool != nil})
	}
	s.exits.judgeAll(ctx) // a restarted root has forgotten any Flush, and the plan
	if s.pool != nil {
		s.pool.ledger.Replan()
		s.pool.settle(ctx)
	}
	switch s.phase {
	case opening:
		s.startOnceRootIsFit(ctx)
	case running:
		s.watchStranded(ctx) // a restarted root has forgotten any EndJob
	}
}

// startOnceRootIsFit starts every member. It first replaces a root that would turn
// them away.
func (s *supervisor) startOnceRootIsFit(ctx actor.Context) {
	s.enter(opening)
	switch {
	case !s.root.listening:
	case s.root.ended:
		tell(ctx.ActorSystem(), s.root.pid, &actor.PoisonPill{})
	case s.pool != nil:
		s.pool.begin(ctx)
	default:
		s.startOver(ctx)
	}
}

func (s *supervisor) rootGone(ctx actor.Context) {
	if s.root.pid = nil; s.phase != closing {
		if s.exits.judgeAll(ctx); s.phase == closing || s.phase == over {
			return // those exits were the last
		}
	}
	failure := cmp.Or(s.root.failure, errors.New("was stopped"))
	replaced := s.phase == opening && s.root.ended // see startOnceRootIsFit
	switch {
	case s.phase == closing && len(ctx.Children()) == 0:
		s.leave(ctx)
	case s.phase == closing: // actor members are about to be gone, unless they were abandoned
		s.after(ctx, rootLag, s.leave)
	case s.ending():
	case !s.root.listening:
		s.cancel(ctx, fault.New(messages.ErrNoRoot, nil, "before it listened, the root %s", summary(failure)))
	case replaced || s.root.restarts.Charge(time.Now()):
		s.spawnRoot(ctx)
	default:
		s.cancel(ctx, fault.New(messages.ErrNoRoot, nil, "after %d restarts within a minute, the root %s", maxRootRestarts, summary(failure)))
	}
}

func (s *supervisor) tellRoot(ctx actor.Context, message any) {
	if s.root.pid != nil {
		tell(ctx.ActorSystem(), s.root.pid, message)
	}
}

// endJob releases every rank that waits, now or later.
func (s *supervisor) endJob(ctx actor.Context, cause error) {
	if s.root.pid != nil && !s.root.ended {
		s.root.ended = true
		tell(ctx.ActorSystem(), s.root.pid, messages.EndJob{Cause: cause})
	}
}
