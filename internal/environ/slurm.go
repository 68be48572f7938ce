package environ

import (
	"fmt"
	"math"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/limits"
)

const (
	slurmRank = "SLURM_PROCID"
	slurmSize = "SLURM_STEP_NUM_TASKS"

	// A step's port lies below Linux's ephemeral ports and Kubernetes' node
	// ports. The count is prime, so that neighbouring jobs, whose steps get
	// runs of stepsPerJob ports, take long to meet on a shared node.
	firstSlurmPort = 20000
	slurmPorts     = 9973
	stepsPerJob    = 64

	// maxNodeList is Linux's limit on one variable.
	maxNodeList = 128 << 10

	nodeRange = `\d+(?:-\d+)?`
	nodeName  = `(?:[\w.-]|\[` + nodeRange + `(?:,` + nodeRange + `)*\])+`
)

// slurmRoot is on the step's first node, where srun most often puts task 0.
func slurmRoot(e Env) (string, error) {
	nodes := e.get("SLURM_STEP_NODELIST")
	if !nodes.isSet() {
		return "", nil
	}
	host, ok := firstNode(nodes.value)
	if !ok {
		return "", nodes.invalid("a node list such as node[001,007-015],gpu2")
	}
	job, step, err := slurmStep(e)
	if err != nil {
		return "", err
	}
	return checkedAddr(nodes.name, net.JoinHostPort(host, derivedPort(job*stepsPerJob+step)))
}

// derivedPort spreads numbers over our range of ports. No port maps to itself.
func derivedPort(n uint64) string { return strconv.FormatUint(firstSlurmPort+n%slurmPorts, 10) }

// hostsSlurmRoot reports whether this is the first task on the step's first node.
// In a heterogeneous job, or with --distribution=arbitrary, that need not be task
// 0. Nothing is known unless the root's address is the one that the step implies.
func (e Env) hostsSlurmRoot(implied string) (hosts, known bool) {
	node, local := e.get("SLURMD_NODENAME"), e.get("SLURM_LOCALID")
	first, _ := firstNode(e.get("SLURM_STEP_NODELIST").value)
	return node.value == first && local.is(0), implied == slurm.rootFrom && node.isSet() && local.isSet()
}

func slurmJob(e Env) string {
	job, step, err := slurmStep(e)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("Slurm step %d.%d", job, step)
}

func slurmStep(e Env) (job, step uint64, err error) {
	if job, err = slurmNumber(e.get("SLURM_JOB_ID", "SLURM_JOBID")); err == nil {
		step, err = slurmNumber(e.get("SLURM_STEP_ID", "SLURM_STEPID"))
	}
	return job, step, err
}

func slurmNumber(v variable) (uint64, error) {
	if !v.isSet() {
		return 0, fault.Invalid("SLURM_STEP_NODELIST is set but %s is not: set MUSTER_ADDR to a host:port on rank 0's host", v.name)
	}
	n, err := strconv.ParseUint(v.value, 10, 32)
	if err != nil {
		return 0, v.invalid("a number from 0 to %d", uint32(math.MaxUint32))
	}
	return n, nil
}

// firstNode returns the first name in a compressed list, such as rack1n07 in
// rack[1-2]n[07,09-12],gpu2. It expands nothing, so a range costs only its text.
func firstNode(list string) (name string, ok bool) {
	if len(list) > maxNodeList {
		return "", false
	}
	// Compiled here, so that only ranks under Slurm pay for them as they start.
	nodeList := regexp.MustCompile(`^(` + nodeName + `)(?:, *` + nodeName + `)*$`)
	nodeGroup := regexp.MustCompile(`\[(\d+)[^\]]*\]`)
	match := nodeList.FindStringSubmatch(list)
	if match == nil {
		return "", false
	}
	return nodeGroup.ReplaceAllString(match[1], "$1"), true
}

// pmiIsSlurms reports whether the PMI variables are those of srun, rather than of
// an mpiexec inside the job. Slurm's pmi2 plugin puts the step in PMI_JOBID, and
// its cray_shasta plugin only the job.
func pmiIsSlurms(e Env) bool {
	id, job := e.get("PMI_JOBID").value, e.get("SLURM_JOB_ID", "SLURM_JOBID").value
	step := job + "." + e.get("SLURM_STEP_ID", "SLURM_STEPID").value
	return id != "" && (id == job || id == step) && e.same("PMI_RANK", slurmRank) && e.same("PMI_SIZE", slurmSize)
}

func pmixIsSlurms(e Env) bool {
	namespace := e.get("PMIX_NAMESPACE")
	return e.get(slurmSize).isSet() && (!namespace.isSet() || strings.HasPrefix(namespace.value, "slurm.pmix."))
}

// onPTY reports whether this process descends from the one task that srun --pty
// has given a terminal.
func (e Env) onPTY() bool { return e.get("SLURM_PTY_PORT").isSet() && e.get(slurmRank).is(0) }

// ptyWarning is for srun -n 4 --pty bash, whose other three shells have exited.
// It is no error, since the variables are the same where all tasks do run: in
// srun -n 4 --pty ./app, and in a step that such a shell starts.
func (e Env) ptyWarning(cure string) string {
	size, err := e.get(slurmSize).number(2, limits.Size)
	if err != nil || !e.onPTY() {
		return ""
	}
	return fmt.Sprintf("waiting for all %d tasks of this Slurm step; if this is the shell of srun --pty, no other will come: %s", size, cure)
}
