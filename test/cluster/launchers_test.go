//go:build cluster

package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// The tests run as root, with more ranks than cores.
var mpiEnv = []string{"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", "OMPI_MCA_rmaps_base_oversubscribe=1"}

func launcherDoc(t *testing.T, heading string) []string {
	t.Helper()
	return documented(t, "launchers.md", heading)
}

func TestNoLauncher(t *testing.T) {
	h := newHost(t, "node1")
	job{h.start("./app")}.completes(1, 1)
	job{h.start("./app", "SLURM_JOB_ID=7")}.completes(1, 1)
}

func TestByHand(t *testing.T) {
	h := newHost(t, "node1")
	job{h.start(launcherDoc(t, "By hand")[0])}.completes(2, 1)

	typed := []string{`MUSTER_SIZE="2"`, "NCCL_SOCKET_FAMILY=af_inet", "NCCL_DEBUG='Info' "}
	job{
		h.start("./app", append(typed, "MUSTER_RANK= 0", "MUSTER_ADDR='LocalHost:7000'")...),
		h.start("./app", append(typed, "MUSTER_RANK=1 ", "NCCL_COMM_ID=localhost:7000", "MUSTER_SECRET=cluster-test\n")...),
	}.completes(2, 1)

	h.start("./app", "RANK=1").failsSaying("WORLD_SIZE")
	h.start("./app", "NCCL_SOCKET_IFNAME=wlan").failsSaying("wlan")
}

func TestMPI(t *testing.T) {
	for heading, mpi := range map[string]string{"Open MPI": "mpirun", "MPICH": "mpiexec"} {
		t.Run(heading, func(t *testing.T) {
			h := connect(newHosts(t, 1))[0]
			job{h.start(launcherDoc(t, heading)[0], mpiEnv...)}.completes(4, 1)
			h.start(mpi+" -n 2 ./app", mpiEnv...).failsSaying("set MUSTER_ADDR")
			h.start("RANK=0 WORLD_SIZE=1 "+mpi+" -n 2 ./app", mpiEnv...).failsSaying("WORLD_SIZE is 1, but")

			h.start(mpi+" -n 2 muster run -n 2 -- ./app", mpiEnv...).failsSaying("set --addr")
			job{h.start(mpi+" -n 2 muster run -n 2 --addr node1:7000 -- ./app", mpiEnv...)}.completes(4, 1)
		})
	}
}

func TestPrterun(t *testing.T) {
	t.Parallel()
	prterun, err := exec.LookPath("prterun")
	if err != nil {
		t.Fatalf("%v: run make prterun, and then make test-cluster", err)
	}
	h := connect(newHosts(t, 1))[0]
	h.env[0] += ":" + filepath.Dir(prterun) // PATH
	h.env = append(h.env, "PRTE_ALLOW_RUN_AS_ROOT=1", "PRTE_ALLOW_RUN_AS_ROOT_CONFIRM=1", "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe")

	job{h.start(launcherDoc(t, "prterun")[0])}.completes(4, 1)
	h.start("prterun -n 2 ./app").failsSaying("PMIX_RANK is set but MUSTER_SIZE is not")
	h.start("RANK=0 WORLD_SIZE=1 prterun -n 2 ./app").failsSaying("WORLD_SIZE is 1, but")
	job{h.start("prterun -n 2 muster run -n 2 --nodes 2 --addr node1:7000 -- ./app")}.completes(4, 1)
}

// The program's own root stands in for NCCL, which listens at NCCL_COMM_ID.
func TestLaunchersLeaveNCCLItsPort(t *testing.T) {
	t.Parallel()
	startNodes(connect(newHosts(t, 2)), "muster run -n 1 --nodes 2 --node-rank $NODE -- env -u MUSTER_ID ./app", "NCCL_COMM_ID=node1:7000").completes(2, 1)
}

func TestNCCLSettings(t *testing.T) {
	t.Parallel()
	j := startRanks(connect(newHosts(t, 2)), "./app", "MUSTER_ADDR=node1:7000", "NCCL_HOSTID=rack",
		"NCCL_DEBUG=WARNING", "NCCL_SOCKET_FAMILY=AF_UNSPEC", "NCCL_SOCKET_IFNAME=^docker0,^virbr0")
	if formed := j.completes(2, 1); formed[0].Local != 2 {
		t.Errorf("NCCL_HOSTID is the same, but rank 0's host has %d of 2 ranks", formed[0].Local)
	}
	j[0].says(`ignoring "^virbr0" in NCCL_SOCKET_IFNAME`)
}

// startNodes starts a launcher on each host, with the host's index in NODE.
func startNodes(hosts []*host, script string, env ...string) job {
	hosts[0].t.Helper()
	var j job
	for i, h := range hosts {
		j = append(j, h.start(script, append([]string{fmt.Sprint("NODE=", i)}, env...)...))
	}
	return j
}

func TestTorchrun(t *testing.T) {
	t.Parallel()
	// Under Python 3.11, torchrun 1.13 cannot parse its own default for these.
	startNodes(connect(newHosts(t, 2)), launcherDoc(t, "torchrun")[0], "PET_REDIRECTS=1", "PET_TEE=1").completes(4, 1)
}

func withTrainingScript(hosts []*host) []*host {
	script, err := os.ReadFile("testdata/train.py")
	check(hosts[0].t, err)
	for _, h := range hosts {
		h.write("train.py", string(script))
	}
	return hosts
}

func TestPyTorchRecoversUnderMusterRun(t *testing.T) {
	t.Parallel()
	h := withTrainingScript(connect(newHosts(t, 1)))[0]
	p := h.start(launcherDoc(t, "A PyTorch script")[0])
	p.says("rank 0 is training")
	p.says("rank 1 is training")
	h.run(`kill -KILL "$(cat rank1.pid)"; touch finish`)
	p.succeeds()
	p.says("rank 0 got 3 after 1 restarts")
	p.says("rank 1 got 3 after 1 restarts")
}

// A pod's name resolves only once the pod has an address.
func TestIndexedJobVariables(t *testing.T) {
	t.Parallel()
	pods := connect(newHosts(t, 3))
	var j job
	for i, pod := range pods {
		j = append(j, pod.start("./app", fmt.Sprint("JOB_COMPLETION_INDEX=", i), "MUSTER_SIZE=3", "MUSTER_ADDR=app-0.app:7000"))
	}
	j[1].says("app-0.app")
	for _, pod := range pods {
		pod.resolve("app-0.app", lanAddr(0))
	}
	j.completes(3, 1)
}
