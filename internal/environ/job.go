package environ

import (
	"cmp"
	"slices"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/hidden"
	"github.com/muster/muster/messages"
)

// Job is this process's place in its group.
type Job struct {
	ID         messages.ID // without an address for a group of one that nobody needs to find
	Rank, Size int
	HostRoot   bool
	Warning    string // for the user, or ""
}

// Job reads rank and size from the first launcher that set both, and finds the
// root. With no launcher, the group is this one process.
func (e Env) Job() (job Job, err error) {
	l, err := e.innermost(launchers)
	if err != nil {
		return Job{}, err
	}
	if l == nil {
		job = Job{Size: 1, HostRoot: true}
		job.ID, err = e.encrypted(job.ID)
		return job, cmp.Or(e.checkHalfSet(), err)
	}
	if job.Rank, job.Size, err = e.rankAndSize(l); err != nil {
		return Job{}, err
	}
	if job.Size == 1 {
		if err := e.checkAlone(l); err != nil {
			return Job{}, err
		}
	}
	if job.ID, err = e.rootOf(l); err != nil {
		return Job{}, err
	}
	if job.ID == (messages.ID{}) {
		if job.Size > 1 {
			return Job{}, e.noRoot(l, job.Size)
		}
		if job.ID, err = e.encrypted(job.ID); err != nil {
			return Job{}, err
		}
	}
	job.HostRoot = job.Rank == 0 && !e.get("MUSTER_ID").isSet()
	if l == slurm {
		if hosts, known := e.hostsSlurmRoot(hidden.In(&job.ID).Implied); known {
			job.HostRoot = hosts
		}
		job.Warning = e.ptyWarning("start the program with srun, or set MUSTER_RANK=0 and MUSTER_SIZE=1")
	}
	return job, nil
}

// checkAlone refuses a size of one that may have been inherited, and that would
// turn the N processes of another launcher into N groups. It trusts our own
// variables, and a torchrun that was really asked for one rank.
func (e Env) checkAlone(l *launcher) error {
	if l == ours || l == torchrun && e.get("TORCHELASTIC_RUN_ID").isSet() {
		return nil
	}
	const cure = "unset the variables that were only inherited, or set MUSTER_RANK and MUSTER_SIZE"
	for _, other := range launchers[slices.Index(launchers, l)+1:] {
		switch size := e.get(other.size); {
		case other == slurm && e.onPTY(): // a shell, in which the user has asked for one rank
		case e.completes(other) && !size.is(1):
			return fault.Invalid("%s is 1, but %s=%.20q and %s=%.20q: %s", l.size, other.rank, e.get(other.rank).value, size.name, size.value, cure)
		case other == pmix && l == torchrun && e.get(pmix.rank).isSet() && !size.isSet() && !e.completes(openMPI) && !pmixIsSlurms(e):
			return fault.Invalid("%s is 1, but %s says that a launcher has started this process: %s", l.size, pmix.rank, cure)
		}
	}
	return nil
}

// checkHalfSet refuses to let N processes quietly become N groups of one.
func (e Env) checkHalfSet() error {
	for _, l := range launchers {
		switch {
		case !e.get(l.rank).isSet():
		case l == slurm: // as in a batch script
			return fault.Invalid("%s is set but %s is not: start the program with srun, or set %s and %s", l.rank, l.size, ours.rank, ours.size)
		default:
			return missingSize(l)
		}
	}
	for _, l := range launchers {
		if size := e.get(l.size); size.isSet() && !size.is(1) {
			return fault.Invalid("%s is set but %s is not: set it to this process's rank", l.size, l.rank)
		}
	}
	return nil
}
