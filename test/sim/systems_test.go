package sim

import (
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/messages"
)

// systemPool keeps actor systems from run to run. They are slow to make, and one
// made inside a bubble could not be used in the next.
type systemPool []*actor.ActorSystem

func (p *systemPool) take(n int) []*actor.ActorSystem {
	for len(*p) < n {
		system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
			return slog.New(slog.DiscardHandler)
		}))
		// Listing the registry's 1,024 buckets would take longer than a run.
		registry := system.ProcessRegistry.LocalPIDs
		registry.LocalPIDs = slices.Clone(registry.LocalPIDs[:1])
		*p = append(*p, system)
	}
	return (*p)[:n]
}

func actorsOf(system *actor.ActorSystem) []string {
	return system.ProcessRegistry.LocalPIDs.LocalPIDs[0].Keys()
}

// newSystem gives a process an actor system of its own. The caller holds j.mu.
func (j *job) newSystem(p *process) *actor.ActorSystem {
	system := j.unused[0]
	j.unused = j.unused[1:]
	j.lastChecks = append(j.lastChecks, parent{j.trace, p, system, j.hear}.watch(&j.silent))
	return system
}

func (j *job) hear(event any) {
	if formed, ok := event.(messages.Formed); ok {
		j.locked(func() { j.noteForming(formed.Epoch) })
	}
}

// watch looks out for panics in the system, and for messages once it should be silent.
// It returns the check that the system is left as it was found.
func (p parent) watch(silent *atomic.Bool) (lastCheck func()) {
	owner, before := p.process.machine.name, actorsOf(p.system)
	disown := p.adopt()
	watch := p.system.EventStream.Subscribe(func(event any) {
		switch e := event.(type) {
		case *actor.SupervisorEvent:
			p.violate("returns", "%s: actor %s panicked: %v", owner, e.Child.Id, e.Reason)
		case *actor.DeadLetterEvent:
			if silent.Load() {
				p.violate("leaks", "%s: a timer still sends %T to %s", owner, e.Message, e.PID.Id)
			}
		}
	})
	return func() {
		p.system.EventStream.Unsubscribe(watch)
		disown()
		for _, name := range actorsOf(p.system) {
			if !slices.Contains(before, name) {
				p.violate("leaks", "%s: actor %s still runs", owner, name)
			}
		}
	}
}
