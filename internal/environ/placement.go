package environ

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/internal/origin"
)

// Placement is where one muster run stands among those of its job. Each process
// that Slurm, MPI or Kubernetes has started counts as one node.
type Placement struct {
	Nodes    int    // 0 if unknown
	NodeRank int    // -1 if unknown
	Addr     string // a host:port on node 0, or ""
	Origin   origin.Origin
	Warning  string // for the user, or ""
}

// managers are the launchers whose processes muster run takes for nodes. The
// others count ranks, and a rank may start a job of its own.
var managers = launchers[slices.Index(launchers, openMPI):]

// Place fills in what the flags of muster run have left open.
func (e Env) Place(flags Placement) (Placement, error) {
	p := flags
	if p.Nodes == 1 || p.Nodes > 1 && p.NodeRank >= 0 && p.Addr != "" {
		return p, nil
	}
	if p.Nodes > 0 {
		e = e.with(ours.size, strconv.Itoa(p.Nodes)) // for managers that give no size
	}
	manager, err := e.innermost(managers)
	if err != nil && p.NodeRank < 0 {
		return p, err
	}
	if manager == mpich && e.same(mpich.rank, slurmRank) && e.same(mpich.size, slurmSize) {
		manager = slurm // mpiexec has started one process in each task of a step, which has an address
	}
	switch {
	case manager == nil && p.Nodes == 0:
		return e.placeAlone(p)
	case manager != nil && (p.Nodes == 0 || p.NodeRank < 0):
		if err := e.placeUnder(manager, &p); err != nil {
			return p, err
		}
	}
	if p.Nodes == 1 || p.Addr != "" {
		return p, nil
	}
	if p.Addr, p.Origin.Implied, err = e.meetingAddr(manager); err != nil {
		return p, err
	}
	if p.Addr == "" && flags.Nodes == 0 {
		return p, fault.Invalid("%s is %d, but the launchers have nowhere to meet: set --addr or MUSTER_ADDR to a HOST:PORT on host 0, "+
			"or --nodes 1 for separate jobs", manager.size, p.Nodes)
	}
	if hosts, known := e.hostsSlurmRoot(p.Origin.Implied); known && hosts != (p.NodeRank == 0) {
		return p, fault.Invalid("node 0 is not the first of SLURM_STEP_NODELIST: set --addr or MUSTER_ADDR to a HOST:PORT on the host of task 0")
	}
	return p, nil
}

func (e Env) placeUnder(manager *launcher, p *Placement) error {
	rank, size, err := e.rankAndSize(manager)
	if err != nil {
		return err
	}
	if p.Nodes == 0 {
		if p.Nodes = size; size == 1 {
			err = e.checkAlone(manager)
		} else if manager == slurm {
			p.Warning = e.ptyWarning("give --nodes 1")
		}
	}
	if p.NodeRank < 0 {
		p.NodeRank = rank
		if p.Nodes == size { // or else the nodes are those of several steps
			p.Origin.Job = e.jobName(manager)
		}
	}
	return err
}

// placeAlone is for a launcher that nothing has counted. Outside a step, as in a
// batch script, Slurm has started one however many nodes the job has.
func (e Env) placeAlone(p Placement) (Placement, error) {
	indexed := e.get(kubernetes.rank).isSet() && e.get("MUSTER_ADDR", "NCCL_COMM_ID").isSet()
	if p.NodeRank >= 0 || p.Addr != "" || indexed || e.get(mpich.rank, pals.rank).isSet() {
		return p, fault.Invalid("the number of hosts is unknown: set --nodes")
	}
	for _, l := range []*launcher{ours, torchrun} {
		if size, err := e.get(l.size).number(2, limits.Size); err == nil && e.completes(l) {
			p.Warning = fmt.Sprintf("%s is %d, but this launcher starts a job of its own: say which is meant with --nodes", l.size, size)
			break
		}
	}
	p.Nodes = 1
	return p, nil
}

// meetingAddr is rootAddr for launchers. They leave NCCL_COMM_ID's port to the
// program, whose NCCL listens there.
func (e Env) meetingAddr(manager *launcher) (addr, implied string, err error) {
	if e.get("MUSTER_ADDR").isSet() || e.ncclAddr() == "" {
		return e.rootAddr(manager)
	}
	host, port, _ := net.SplitHostPort(e.ncclAddr()) // it has been checked
	taken, _ := strconv.ParseUint(port, 10, 16)
	return net.JoinHostPort(host, derivedPort(taken)), "NCCL_COMM_ID", nil
}
