package environ

import (
	"strings"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/limits"
	"github.com/muster/muster/messages"
)

// launcher is the variables that one kind of launcher sets. Its functions may be nil.
type launcher struct {
	rank, size string
	// root returns the launcher's own root address, or "" if it gave none.
	root func(Env) (string, error)
	// rootFrom names the variables that root reads.
	rootFrom string
	// job returns a name that only the processes of this job have, or "".
	job func(Env) string
	// isSlurms reports that srun has set these variables besides its own.
	isSlurms func(Env) bool
}

// Launchers that give no size leave it to MUSTER_SIZE.
var (
	ours       = &launcher{rank: "MUSTER_RANK", size: "MUSTER_SIZE"}
	torchrun   = &launcher{rank: "RANK", size: "WORLD_SIZE", root: torchrunRoot, rootFrom: "MASTER_ADDR and MASTER_PORT+1", job: torchrunJob}
	openMPI    = &launcher{rank: "OMPI_COMM_WORLD_RANK", size: "OMPI_COMM_WORLD_SIZE", job: pmixJob}
	mpich      = &launcher{rank: "PMI_RANK", size: "PMI_SIZE", isSlurms: pmiIsSlurms}
	pmix       = &launcher{rank: "PMIX_RANK", size: "MUSTER_SIZE", job: pmixJob, isSlurms: pmixIsSlurms}
	slurm      = &launcher{rank: slurmRank, size: slurmSize, root: slurmRoot, rootFrom: "SLURM_STEP_NODELIST and the step's number", job: slurmJob}
	pals       = &launcher{rank: "PALS_RANKID", size: "MUSTER_SIZE"}
	kubernetes = &launcher{rank: "JOB_COMPLETION_INDEX", size: "MUSTER_SIZE"}

	// Launchers that run inside others come first.
	launchers = []*launcher{ours, torchrun, openMPI, mpich, pmix, slurm, pals, kubernetes}
)

func (e Env) completes(l *launcher) bool {
	return e.get(l.rank).isSet() && e.get(l.size).isSet()
}

// innermost returns the first of the candidates that has set a rank and a size, or nil.
func (e Env) innermost(candidates []*launcher) (*launcher, error) {
	for _, l := range candidates {
		switch {
		case l.isSlurms != nil && l.isSlurms(e):
		case e.completes(l):
			return l, nil
		// In a Slurm job these launchers start their daemons with srun, so the
		// step's variables count the daemons.
		case l == pmix && e.get(l.rank).isSet():
			return nil, missingSize(l)
		case l == mpich && e.get("PMI_ID").isSet() && e.get("PMI_PORT").isSet():
			return nil, fault.Invalid("PMI_ID is set but %s is not: run mpiexec without -pmi-port, or set %s and %s", l.size, ours.rank, ours.size)
		}
	}
	return nil, nil
}

func missingSize(l *launcher) error {
	return fault.Invalid("%s is set but %s is not: set it to the number of processes that were started", l.rank, l.size)
}

func (e Env) rankAndSize(l *launcher) (rank, size int, err error) {
	if size, err = e.get(l.size).number(1, limits.Size); err != nil {
		return 0, 0, err
	}
	if l == ours && strings.EqualFold(e.get(l.rank).value, "any") {
		return messages.AnyRank, size, nil
	}
	if rank, err = e.get(l.rank).number(0, size-1); err != nil {
		return 0, 0, e.get(l.rank).invalid("a number from 0 to %d, since %s is %d", size-1, l.size, size)
	}
	return rank, size, nil
}

// jobName returns the launcher's name for the job, as text that is safe to print.
func (e Env) jobName(l *launcher) string {
	if l.job == nil {
		return ""
	}
	name := fault.Text(l.job(e))
	return strings.ToValidUTF8(name[:min(len(name), limits.Name)], "")
}

func torchrunJob(e Env) string {
	if id := e.get("TORCHELASTIC_RUN_ID"); id.isSet() && id.value != "none" {
		return "torchrun job " + id.value
	}
	// Job scripts often copy Slurm's rank and size to torchrun's variables.
	if e.same("RANK", slurmRank) && e.same("WORLD_SIZE", slurmSize) {
		return slurmJob(e)
	}
	return ""
}

func pmixJob(e Env) string {
	if namespace := e.get("PMIX_NAMESPACE"); namespace.isSet() {
		return "MPI job " + namespace.value
	}
	return ""
}
