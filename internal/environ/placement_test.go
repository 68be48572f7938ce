package environ

import (
	"fmt"
	"strings"
	"testing"
)

var noFlags = Placement{NodeRank: -1}

func TestPlace(t *testing.T) {
	for _, c := range []struct {
		env   string
		flags Placement
		want  string // node rank, nodes, address and job
	}{
		{"", noFlags, "-1/1"},
		{"SLURM_PROCID=0;SLURM_NNODES=4", noFlags, "-1/1"},
		{"JOB_COMPLETION_INDEX=2", noFlags, "-1/1"},
		{"JOB_COMPLETION_INDEX=2;MUSTER_SIZE=3;MUSTER_ADDR=a:1", noFlags, "2/3 a:1"},
		{"JOB_COMPLETION_INDEX=2;MUSTER_ADDR=a:1", Placement{Nodes: 3, NodeRank: -1}, "2/3 a:1"},
		{"MUSTER_ADDR=a:1", Placement{Nodes: 3, NodeRank: 1}, "1/3 a:1"},
		{"JOB_COMPLETION_INDEX=5;MUSTER_ADDR=a:1", Placement{Nodes: 3, NodeRank: 1}, "1/3 a:1"},
		{srun, noFlags, "3/8 node001:20642 Slurm step 10.2"},
		{srun, Placement{Nodes: 1, NodeRank: -1}, "-1/1"},
		{srun, Placement{Nodes: 9, NodeRank: -1, Addr: "a:1"}, "3/9 a:1"},
		{srun, Placement{Nodes: 8, NodeRank: 2, Addr: "a:1"}, "2/8 a:1"},
		{srun + "MUSTER_ADDR=a:1", noFlags, "3/8 a:1 Slurm step 10.2"},
		{srun + "PMI_RANK=3;PMI_SIZE=8", noFlags, "3/8 node001:20642 Slurm step 10.2"},
		{srun + "NCCL_COMM_ID=a:23456", noFlags, "3/8 a:23510 Slurm step 10.2"},
		{srun + ompi + "MUSTER_ADDR=a:1", noFlags, "0/4 a:1"},
		{"PMI_RANK=1;PMI_SIZE=2", Placement{NodeRank: -1, Addr: "a:1"}, "1/2 a:1"},
		{prterun, Placement{Nodes: 2, NodeRank: -1, Addr: "a:1"}, "1/2 a:1 MPI job prterun-head-19@1"},
	} {
		p, err := env(c.env).Place(c.flags)
		if got := strings.TrimSpace(fmt.Sprintf("%d/%d %s %s", p.NodeRank, p.Nodes, p.Addr, p.Origin.Job)); err != nil || got != c.want || p.Warning != "" {
			t.Errorf("%s with %+v: got %q, %q, %v; want %q", c.env, c.flags, got, p.Warning, err, c.want)
		}
	}
}

func TestPlaceSaysWhatToSet(t *testing.T) {
	for vars, want := range map[string]string{
		"JOB_COMPLETION_INDEX=3;MUSTER_SIZE=3":   "JOB_COMPLETION_INDEX=",
		"JOB_COMPLETION_INDEX=1;MUSTER_ADDR=a:1": "set --nodes",
		"PALS_RANKID=1":                          "set --nodes",
		prterun:                                  "MUSTER_SIZE is not",
		ompi:                                     "OMPI_COMM_WORLD_SIZE is 4, but the launchers have nowhere to meet: set --addr",
		srun + ompi + "OMPI_COMM_WORLD_SIZE=1":   "OMPI_COMM_WORLD_SIZE is 1, but",
		srun + "SLURM_PROCID=0;SLURMD_NODENAME=gpu2;SLURM_LOCALID=0": "set --addr",
		srun + "SLURMD_NODENAME=node001;SLURM_LOCALID=0":             "set --addr",
	} {
		_, err := env(vars).Place(noFlags)
		wantError(t, err, want)
	}
}

func TestALauncherInsideARankStartsItsOwnJobAndSaysSo(t *testing.T) {
	for vars, want := range map[string]string{torch: "WORLD_SIZE is 2", "MUSTER_RANK=1;MUSTER_SIZE=3": "MUSTER_SIZE is 3"} {
		if p, err := env(vars).Place(noFlags); err != nil || p.Nodes != 1 || !strings.Contains(p.Warning, want) {
			t.Errorf("%s: got %+v, %v", vars, p, err)
		}
	}
}

func TestNoDerivedPortIsTheOneItComesFrom(t *testing.T) {
	for port := range uint64(1 << 16) {
		if derivedPort(port) == fmt.Sprint(port) {
			t.Fatalf("port %d maps to itself", port)
		}
	}
}
