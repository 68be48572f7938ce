//go:build cluster

package cluster

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

// Each node has its own /run.
const slurmConf = `ClusterName=test
SlurmctldHost=node001
SlurmUser=root
AuthInfo=socket=/run/munge.socket
StateSaveLocation=/run/slurmctld
SlurmdSpoolDir=/run/slurmd
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
NodeName=node[001,007-008] CPUs=4
PartitionName=all Nodes=ALL Default=YES State=UP
`

// startSlurm starts a cluster of three nodes and returns the first.
func startSlurm(t *testing.T) *host {
	nodes := connect([]*host{newHost(t, "node001"), newHost(t, "node007"), newHost(t, "node008")})
	head := nodes[0]
	head.write("slurm.conf", slurmConf)
	head.write("munge.key", rand.Text()+rand.Text())
	for _, node := range nodes {
		node.env = append(append(node.env, mpiEnv...), "SLURM_CONF="+filepath.Join(head.dir, "slurm.conf"))
		node.run("mkdir /run/slurmctld /run/slurmd; munged --force --socket /run/munge.socket --pid-file /run/munge.pid " +
			"--log-file /run/munge.log --seed-file /run/munge.seed --key-file " + filepath.Join(head.dir, "munge.key"))
	}
	head.start("slurmctld -D").says("Running as primary controller")
	for _, node := range nodes {
		node.start("slurmd -D")
	}
	head.run(`until [ "$(sinfo -h -o '%D %t')" = "3 idle" ]; do sleep 0.2; done`)
	return head
}

func TestSlurm(t *testing.T) {
	t.Parallel()
	head := startSlurm(t)
	// batch runs a script inside a job that has all three nodes.
	batch := func(script string) string {
		return fmt.Sprintf("salloc --immediate=10 -N 3 -n 6 bash -e <<'END'\n%s\nEND", script)
	}
	if list := head.run("srun -N 3 printenv SLURM_STEP_NODELIST"); !strings.Contains(list, "node[001,007-008]") {
		t.Fatalf("Slurm does not compress the node list: %s", list)
	}
	for _, c := range []struct {
		name, script string
		size         int
		spread       bool // no host has all ranks
	}{
		{"srun", launcherDoc(t, "Slurm")[0], 6, true},
		{"a step without the first node", "srun -w 'node[007-008]' -n 4 -m cyclic ./app", 4, true},
		{"srun with PMI variables", "srun --mpi=pmi2 -N 3 ./app", 3, true},
		{"srun with PMIx variables", "srun --mpi=pmix -N 1 -n 3 ./app", 3, false},
		{"task 0 on the last node", "printf 'node008\\nnode001\\nnode008\\n' >nodes; SLURM_HOSTFILE=nodes srun -n 3 -m arbitrary ./app", 3, true},
		{"a heterogeneous job", "srun -w node008 -n 1 ./app : -w node007 -n 2 ./app", 3, true},
		{"an allocation with no step", batch("./app"), 1, false},
		{"muster run", launcherDoc(t, "Slurm")[1], 6, true},
		{"mpirun in a job", batch("export OMPI_MCA_rmaps_base_mapping_policy=node\n" + launcherDoc(t, "Open MPI")[0]), 4, true},
		{"mpiexec in a job", batch(launcherDoc(t, "MPICH")[0]), 4, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			formed := job{head.in(t).start(c.script)}.completes(c.size, 1)
			if spread := formed[0].Local < c.size; spread != c.spread {
				t.Errorf("rank 0's host has %d of %d ranks", formed[0].Local, c.size)
			}
		})
	}
	t.Run("two steps at once", func(t *testing.T) {
		p := head.in(t).start(batch("srun --overlap ./app >a </dev/null & srun --overlap ./app >b </dev/null; wait $!"))
		p.succeeds()
		job{head.in(t).start("cat a")}.completes(6, 1)
		job{head.in(t).start("cat b")}.completes(6, 1)
	})
	t.Run("mpirun does not borrow a step's root", func(t *testing.T) {
		head.in(t).start(batch("mpirun -n 6 ./app")).failsSaying("set MUSTER_ADDR")
	})
	t.Run("muster run names a misplaced task 0", func(t *testing.T) {
		head.in(t).start("srun -w node008 muster run -n 1 -- ./app : -w node007 muster run -n 1 -- ./app").failsSaying("set --addr")
	})
	t.Run("the shell of srun --pty", func(t *testing.T) {
		// script gives srun a terminal. The other three shells read no command.
		shell := func(command string) *process {
			return head.in(t).start(fmt.Sprintf(`echo '%s; exit' | script -qec 'srun -n 4 --pty bash --norc' /dev/null`, command))
		}
		shell("muster run -n 2 --node-timeout 1s -- ./app").failsSaying("give --nodes 1")
		job{shell("muster run -n 2 --nodes 1 -- ./app")}.completes(2, 1)
	})
	t.Run("a batch script without srun", func(t *testing.T) {
		head.in(t).start("sbatch --wait -N 3 -o batch.out --wrap ./app || { cat batch.out; false; }").failsSaying("start the program with srun")
	})
}

// stepEnv is what srun gives to one of the two tasks of a step.
func stepEnv(nodes string, job, step, task int) []string {
	return strings.Fields(fmt.Sprintf("SLURM_STEP_NODELIST=%s SLURM_JOB_ID=%d SLURM_STEP_ID=%d SLURM_PROCID=%d SLURM_STEP_NUM_TASKS=2", nodes, job, step, task))
}

func TestSlurmStepsThatShareAPortStayApart(t *testing.T) {
	t.Parallel()
	for script, size := range map[string]int{"./app": 2, "muster run -n 2 -- ./app": 4} {
		h := connect(newHosts(t, 1))[0]
		first := h.start(script, stepEnv("node1", 500, 64, 0)...)
		h.start(script, stepEnv("node1", 501, 0, 1)...).failsSaying("belongs to another job")
		h.start(script, stepEnv("node1", 501, 0, 0)...).failsSaying("set MUSTER_ADDR")
		job{first, h.start(script, stepEnv("node1", 500, 64, 1)...)}.completes(size, 1)
	}
}

func TestSlurmNodeNameThatDoesNotResolveSaysWhatToSet(t *testing.T) {
	t.Parallel()
	h := newHost(t, "node1")
	for _, script := range []string{"./app", "muster run -n 1 -- ./app"} {
		p := h.start(script, stepEnv("gpu[1-2]", 7, 0, 1)...)
		p.says("lookup gpu1")
		p.says("set MUSTER_ADDR")
	}
}
