package rank

import (
	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/proxy"
	"github.com/muster/muster/internal/mailbox"
)

// proxies are a rank's children.
type proxies struct {
	rank *rank
	// main serves the world group of every epoch, and the splits that share it.
	main *proxyRef
	live map[string]*proxyRef // by PID
	jobs map[uint64]func(proxy.Result)
}

type proxyRef struct{ mailbox.Address }

func (p *proxies) spawn() *proxyRef {
	ctx := p.rank.ctx
	pid := ctx.SpawnPrefix(proxy.Props(p.rank.cfg.Handlers, p.rank.log), "proxy")
	ref := &proxyRef{Address: mailbox.Of(ctx.ActorSystem(), pid)}
	if p.live == nil {
		p.live = map[string]*proxyRef{}
	}
	p.live[pid.Id] = ref
	return ref
}

// run has a proxy serve a call, and returns the ID for cancelling it.
func (p *proxies) run(on *proxyRef, call proxy.Call, done func(proxy.Result)) uint64 {
	call.ID = newID()
	if p.jobs == nil {
		p.jobs = map[uint64]func(proxy.Result){}
	}
	p.jobs[call.ID] = done
	on.Post(call)
	return call.ID
}

func (p *proxies) onResult(result proxy.Result) {
	if done := p.jobs[result.ID]; done != nil {
		delete(p.jobs, result.ID)
		done(result)
	}
}

func (p *proxies) onTerminated(pid *actor.PID) { delete(p.live, pid.GetId()) }

func (p *proxyRef) stop() { p.Post(mailbox.Poisoned{}) }
