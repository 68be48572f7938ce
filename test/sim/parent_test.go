package sim

import "github.com/asynkron/protoactor-go/actor"

// parent stands in as the parent of every actor that is spawned at the top of a
// system, since a root that a rank hosts has no other to report to. It has no
// mailbox, so it knows of an epoch before any rank does.
type parent struct {
	*trace
	process *process
	system  *actor.ActorSystem
	hear    func(event any)
}

// adopt puts the parent in place, and returns what removes it.
func (p parent) adopt() (disown func()) {
	pid, _ := p.system.ProcessRegistry.Add(p, "parent")
	p.system.Root.WithSpawnMiddleware(func(actor.SpawnFunc) actor.SpawnFunc {
		return func(system *actor.ActorSystem, id string, props *actor.Props, top actor.SpawnerContext) (*actor.PID, error) {
			return p.process.spawn(system, id, props, spawner{top, pid})
		}
	})
	return func() { p.system.ProcessRegistry.Remove(pid) }
}

// spawner is a context that passes for another actor's.
type spawner struct {
	actor.SpawnerContext
	self *actor.PID
}

func (s spawner) Self() *actor.PID { return s.self }

func (p parent) SendUserMessage(_ *actor.PID, message any) {
	p.hear(actor.UnwrapEnvelopeMessage(message))
}

func (p parent) SendSystemMessage(_ *actor.PID, message any) {
	if failure, ok := message.(*actor.Failure); ok {
		p.violate("returns", "%s: actor %s panicked: %v", p.process.machine, failure.Who.Id, failure.Reason)
		p.system.Root.Stop(failure.Who)
	}
}

func (parent) Stop(*actor.PID) {}
func (parent) NeverBlocks()    {}
