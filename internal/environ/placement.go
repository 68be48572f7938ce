package environ

import "github.com/muster/muster/internal/limits"

// Placement is where a cluster manager has put one launcher among those of its
// job. Each Slurm task or Kubernetes pod counts as one node.
type Placement struct {
	Nodes    int    // 0 if unknown
	NodeRank int    // -1 if unknown
	Addr     string // a host:port on node 0, or ""
}

// Placement reads Slurm's and Kubernetes' variables, and MUSTER_ADDR. Outside a
// step, as in a batch script, Slurm has started one launcher however many nodes
// the job has, so its variables say nothing.
func (e Env) Placement() (p Placement, err error) {
	p.NodeRank = -1
	manager := kubernetes
	if e.completes(slurm) {
		manager = slurm
	}
	if e.completes(manager) {
		p.NodeRank, p.Nodes, err = e.rankAndSize(manager)
	} else if index := e.get(manager.rank); index.isSet() {
		p.NodeRank, err = index.number(0, limits.Size-1)
	}
	if err != nil {
		return Placement{}, err
	}
	p.Addr, err = e.addrOf(manager)
	return p, err
}
