package sim

import (
	"fmt"
	"sync"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"

	"github.com/muster/muster/internal/mesh"
)

// stall keeps goroutines waiting while any fault holds it.
type stall struct {
	mu      sync.Mutex
	holds   int
	cleared chan struct{}
}

func (s *stall) hold() (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holds++; s.holds == 1 {
		s.cleared = make(chan struct{})
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.holds--; s.holds == 0 {
			close(s.cleared)
		}
	}
}

// wait returns once no fault holds the stall, or the process has crashed.
func (s *stall) wait(crashed <-chan struct{}) {
	s.mu.Lock()
	held, cleared := s.holds > 0, s.cleared
	s.mu.Unlock()
	if held {
		select {
		case <-cleared:
		case <-crashed:
		}
	}
}

// freeze is SIGSTOP: beside the process's sockets, it stops its actors and the
// clock of its endpoints.
func (p *process) freeze() (thaw func()) {
	resume, release := p.Pause(), p.frozen.hold()
	return func() {
		release()
		resume()
	}
}

// WaitWhileFrozen is called by each endpoint that has the process as its Transport.
func (p *process) WaitWhileFrozen() { p.frozen.wait(p.Crashed()) }

// spawn starts an actor that the process's faults can stall, as they can its children.
// A socket's reader runs the actor that it posts to, so one that is starved reads no further.
func (p *process) spawn(system *actor.ActorSystem, id string, props *actor.Props, parent actor.SpawnerContext) (*actor.PID, error) {
	stalling := beforeEach(func(message any) {
		if _, isFrame := message.(*mesh.Frame); isFrame {
			p.starved.wait(p.Crashed())
		}
		p.frozen.wait(p.Crashed())
		if p.alter != nil {
			p.alter(message)
		}
	})
	inherited := func(actor.SpawnFunc) actor.SpawnFunc { return p.spawn }
	return actor.DefaultSpawner(system, id, props.Clone(stalling, actor.WithSpawnMiddleware(inherited)), parent)
}

func beforeEach(do func(message any)) actor.PropsOption {
	return actor.WithReceiverMiddleware(func(next actor.ReceiverFunc) actor.ReceiverFunc {
		return func(ctx actor.ReceiverContext, envelope *actor.MessageEnvelope) {
			do(envelope.Message)
			next(ctx, envelope)
		}
	})
}

// logger returns a logger that writes to the trace, unless a fault has stalled it.
func (p *process) logger(t *trace, who string) zerolog.Logger {
	return t.logger(who).Hook(zerolog.HookFunc(func(*zerolog.Event, zerolog.Level, string) { p.logStalled.wait(p.Crashed()) }))
}

// freezeJob stops every process, as a scheduler does that suspends the job, and may
// kill one meanwhile. Only that one may be blamed.
func (j *job) freezeJob(d dice, all []*machine) (undo []func()) {
	for _, m := range all {
		undo = append(undo, j.processOn(m).freeze())
	}
	if d.oneIn(2) {
		j.processOn(pick(d, j.machines...)).Crash()
	}
	return undo
}

// stallLog is no outage, since it excuses nothing.
func (j *job) stallLog(m *machine) (heal func()) {
	text := fmt.Sprintf("the log of %v is stalled", m)
	j.note("fault", "%s", text)
	release := j.processOn(m).logStalled.hold()
	return func() {
		j.note("fault", "over: %s", text)
		release()
	}
}
