package rank

import (
	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/proxies"
	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/wire"
)

// groupProxies gives each split a proxy of its own, unless they share the main one.
type groupProxies struct {
	set    *proxies.Set
	shared bool
	own    map[*groups.Group]*proxies.Ref
}

// of spawns a split's proxy at its first call, since most splits get none.
func (p *groupProxies) of(g *groups.Group) *proxies.Ref {
	if p.shared || g.IsWorld() {
		return p.set.Main()
	}
	if p.own == nil {
		p.own = map[*groups.Group]*proxies.Ref{}
	}
	if p.own[g] == nil {
		p.own[g] = p.set.Spawn()
	}
	return p.own[g]
}

func (p *groupProxies) close(g *groups.Group) {
	if ref := p.own[g]; ref != nil {
		p.set.Stop(ref)
		delete(p.own, g)
	}
}

func (p *groupProxies) Call(g *groups.Group, from int, method string, request []byte) uint64 {
	return p.set.Call(p.of(g), from, method, request)
}

func (p *groupProxies) Cancel(job uint64) { p.set.Cancel(job) }

func (r *rank) onResult(result proxies.Result) {
	if inquiry, ok := r.stacks[result.ID]; ok {
		delete(r.stacks, result.ID)
		findings := &wire.Findings{Id: inquiry, Activity: r.activity()}
		if result.Err != nil {
			findings.Error = fault.Text(result.Err.Error())
		}
		r.report(findings, result.Reply)
	} else if r.epoch != nil {
		r.epoch.server.OnResult(result.ID, result.Reply, result.Err)
	}
}
