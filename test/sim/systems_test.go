package sim

import (
	"log/slog"
	"slices"

	"github.com/asynkron/protoactor-go/actor"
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

// newSystem gives a process an actor system of its own, watches it for panics,
// and queues the check that it is left as it was found. The caller holds j.mu.
func (j *job) newSystem(p *process) *actor.ActorSystem {
	owner, system := p.machine.name, j.unused[0]
	j.unused = j.unused[1:]
	before := actorsOf(system)
	disown := parent{j, p, system}.adopt()
	watch := system.EventStream.Subscribe(func(event any) {
		switch e := event.(type) {
		case *actor.SupervisorEvent:
			j.violate("returns", "%s: actor %s panicked: %v", owner, e.Child.Id, e.Reason)
		case *actor.DeadLetterEvent:
			if j.silent.Load() {
				j.violate("leaks", "%s: a timer still sends %T to %s", owner, e.Message, e.PID.Id)
			}
		}
	})
	j.lastChecks = append(j.lastChecks, func() {
		system.EventStream.Unsubscribe(watch)
		disown()
		for _, name := range actorsOf(system) {
			if !slices.Contains(before, name) {
				j.violate("leaks", "%s: actor %s still runs", owner, name)
			}
		}
	})
	return system
}
