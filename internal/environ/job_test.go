package environ

import (
	"errors"
	"strings"
	"testing"

	"github.com/muster/muster/internal/hidden"
	"github.com/muster/muster/internal/origin"
	"github.com/muster/muster/messages"
)

// env reads assignments separated by semicolons. Later ones win.
func env(assignments string) Env {
	vars := map[string]string{}
	for assignment := range strings.SplitSeq(assignments, ";") {
		name, value, _ := strings.Cut(assignment, "=")
		vars[name] = value
	}
	return func(name string) string { return vars[name] }
}

const (
	srun     = "SLURM_PROCID=3;SLURM_STEP_NUM_TASKS=8;SLURM_STEP_NODELIST=node[001,007-015],gpu2;SLURM_JOB_ID=10;SLURM_STEP_ID=2;"
	srunRoot = "muster://node001:20642"
	torch    = "RANK=1;WORLD_SIZE=2;MASTER_ADDR=head;MASTER_PORT=29500;"
	ompi     = "OMPI_COMM_WORLD_RANK=0;OMPI_COMM_WORLD_SIZE=4;"
	prterun  = "PMIX_RANK=1;PMIX_NAMESPACE=prterun-head-19@1;"
	alone    = "RANK=0;WORLD_SIZE=1;"
	ptyShell = srun + "SLURM_PROCID=0;SLURM_PTY_PORT=42961;"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if _, ok := errors.AsType[*messages.Error](err); !ok || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one with %q", err, text)
	}
	if strings.Contains(err.Error(), "hunter2") || strings.ContainsAny(err.Error(), "\n\x1b") {
		t.Errorf("the error shows a secret or a control character: %q", err)
	}
}

func TestJob(t *testing.T) {
	for name, c := range map[string]struct {
		env        string
		rank, size int
		token      string
		hostRoot   bool
	}{
		"no launcher":                  {"", 0, 1, "muster://", true},
		"an allocation alone":          {"SLURM_JOB_ID=10;SLURM_NTASKS=8", 0, 1, "muster://", true},
		"a root alone":                 {"MUSTER_ID=muster://s@a:1", 0, 1, "muster://", true},
		"a size of one alone":          {"WORLD_SIZE=1", 0, 1, "muster://", true},
		"one rank, no root":            {"PMI_RANK=0;PMI_SIZE=1", 0, 1, "muster://", true},
		"token first":                  {"MUSTER_RANK=0;MUSTER_SIZE=2;MUSTER_ID=muster://s@a:1;MUSTER_ADDR=b:2;MUSTER_SECRET=t", 0, 2, "muster://s@a:1", false},
		"token with no secret":         {"MUSTER_RANK=0;MUSTER_SIZE=2;MUSTER_ID=a:1;MUSTER_SECRET=t", 0, 2, "muster://t@a:1", false},
		"encrypted token":              {torch + "MUSTER_ID=musters://s@a:1;MUSTER_ENCRYPT=0", 1, 2, "musters://s@a:1", false},
		"encrypted, secret apart":      {torch + "MUSTER_ID=musters://a:1;MUSTER_SECRET=t", 1, 2, "musters://t@a:1", false},
		"plain token, encrypted":       {torch + "MUSTER_ID=muster://s@a:1;MUSTER_ENCRYPT=1", 1, 2, "musters://s@a:1", false},
		"address, encrypted":           {torch + "MUSTER_SECRET=s;MUSTER_ENCRYPT='True'\r", 1, 2, "musters://s@head:29501", false},
		"no launcher, encrypted":       {"MUSTER_ENCRYPT=1", 0, 1, "musters://", true},
		"one rank, encrypted":          {"PMI_RANK=0;PMI_SIZE=1;MUSTER_ENCRYPT=1", 0, 1, "musters://", true},
		"address second":               {torch + "MUSTER_ADDR=a:1;NCCL_COMM_ID=b:2;MUSTER_SECRET=s", 1, 2, "muster://s@a:1", false},
		"NCCL's third":                 {torch + "NCCL_COMM_ID=[FE80::1%Eth0]:2", 1, 2, "muster://[fe80::1%Eth0]:2", false},
		"torchrun":                     {torch, 1, 2, "muster://head:29501", false},
		"torchrun on IPv6":             {torch + "MASTER_ADDR=fd00::1", 1, 2, "muster://[fd00::1]:29501", false},
		"bracketed IPv6":               {torch + "MASTER_ADDR=[fd00::1]", 1, 2, "muster://[fd00::1]:29501", false},
		"Open MPI":                     {ompi + "MUSTER_ADDR=a:1", 0, 4, "muster://a:1", true},
		"srun":                         {srun, 3, 8, srunRoot, false},
		"srun with pmi2":               {srun + "PMI_RANK=3;PMI_SIZE=8;PMI_JOBID=10.2", 3, 8, srunRoot, false},
		"srun with pmix":               {srun + "PMIX_RANK=3;PMIX_NAMESPACE=slurm.pmix.10.2;MUSTER_SIZE=2", 3, 8, srunRoot, false},
		"srun on a Cray":               {srun + "PMI_RANK=3;PMI_SIZE=8;PMI_JOBID=10;PALS_RANKID=3", 3, 8, srunRoot, false},
		"prterun":                      {prterun + "MUSTER_SIZE=4;MUSTER_ADDR=a:1", 1, 4, "muster://a:1", false},
		"prterun in a job":             {srun + prterun + "MUSTER_SIZE=4;MUSTER_ADDR=a:1", 1, 4, "muster://a:1", false},
		"PALS":                         {"PALS_RANKID=1;MUSTER_SIZE=4;MUSTER_ADDR=a:1", 1, 4, "muster://a:1", false},
		"mpirun -n 1":                  {alone + ompi + "OMPI_COMM_WORLD_SIZE=1;PMIX_RANK=0", 0, 1, "muster://", true},
		"alone by choice":              {ompi + "MUSTER_RANK=0;MUSTER_SIZE=1", 0, 1, "muster://", true},
		"a torchrun for each task":     {srun + alone + "TORCHELASTIC_RUN_ID=none", 0, 1, "muster://", true},
		"mpiexec -n 1 in a shell":      {ptyShell + "PMI_RANK=0;PMI_SIZE=1", 0, 1, "muster://", true},
		"mpiexec in a pmi2 step":       {srun + "PMI_RANK=1;PMI_SIZE=8;PMI_JOBID=10.2;MUSTER_ADDR=a:1", 1, 8, "muster://a:1", false},
		"first task on the first node": {srun + "SLURMD_NODENAME=node001;SLURM_LOCALID=0", 3, 8, srunRoot, true},
		"second task there":            {srun + "SLURMD_NODENAME=node001;SLURM_LOCALID=1", 3, 8, srunRoot, false},
		"task 0 on another node":       {srun + "SLURM_PROCID=0;SLURMD_NODENAME=gpu2;SLURM_LOCALID=0", 0, 8, srunRoot, false},
		"task 0 at a chosen address":   {srun + "SLURM_PROCID=0;SLURMD_NODENAME=gpu2;SLURM_LOCALID=0;MUSTER_ADDR=gpu2:1", 0, 8, "muster://gpu2:1", true},
		"a bad NCCL_COMM_ID":           {torch + "NCCL_COMM_ID=head", 1, 2, "muster://head:29501", false},
		"leading zeros":                {"RANK=08;WORLD_SIZE=010;MASTER_ADDR=head;MASTER_PORT=029500", 8, 10, "muster://head:29501", false},
		"zeros from Slurm":             {srun + "SLURM_JOB_ID=010;SLURM_STEP_ID=02", 3, 8, srunRoot, false},
		"a padded size of one":         {"WORLD_SIZE=01", 0, 1, "muster://", true},
		"a token from Notepad":         {torch + "MUSTER_ID=\ufeffmuster://s@a:1\r", 1, 2, "muster://s@a:1", false},
		"a secret from Notepad":        {torch + "MUSTER_SECRET=\ufeffs\r\n", 1, 2, "muster://s@head:29501", false},
		"Kubernetes":                   {"JOB_COMPLETION_INDEX=2;MUSTER_SIZE=3;MUSTER_ADDR=job-0.job:1", 2, 3, "muster://job-0.job:1", false},
		"torchrun in srun":             {srun + torch, 1, 2, "muster://head:29501", false},
		"mpiexec in srun":              {srun + "PMI_RANK=1;PMI_SIZE=2;PMI_JOBID=10.2;MUSTER_ADDR=a:1", 1, 2, "muster://a:1", false},
		"mpirun in a pod":              {ompi + "JOB_COMPLETION_INDEX=1;MUSTER_SIZE=2;MUSTER_ADDR=a:1", 0, 4, "muster://a:1", true},
		"a stray RANK in srun":         {srun + "RANK=0;MASTER_ADDR=head;MASTER_PORT=1", 3, 8, srunRoot, false},
		"empty counts as unset":        {srun + `MUSTER_RANK=;MUSTER_SIZE="";MUSTER_ID= `, 3, 8, srunRoot, false},
		"typed by hand":                {`MUSTER_RANK= 0;MUSTER_SIZE="2 ";MUSTER_ADDR='LocalHost:1';MUSTER_SECRET=Sec` + "\n", 0, 2, "muster://Sec@localhost:1", true},
	} {
		t.Run(name, func(t *testing.T) {
			job, err := env(c.env).Job()
			if err != nil || job.Rank != c.rank || job.Size != c.size || job.ID.Token() != c.token || job.HostRoot != c.hostRoot {
				t.Errorf("got %+v, %v; want %+v", job, err, c)
			}
		})
	}
}

func TestJobErrorsNameTheVariable(t *testing.T) {
	for _, c := range []struct{ env, want string }{
		{"MUSTER_RANK=0", "MUSTER_SIZE is not"},
		{"RANK=0;MUSTER_SIZE=2", "WORLD_SIZE is not"},
		{"JOB_COMPLETION_INDEX=0", "MUSTER_SIZE is not"},
		{"SLURM_PROCID=0;SLURM_JOB_ID=10", "start the program with srun"},
		{"WORLD_SIZE=4", "RANK is not"},
		{"PMI_ID=0;PMI_PORT=a:1", "without -pmi-port"},
		{prterun, "PMIX_RANK is set but MUSTER_SIZE is not"},
		{"PALS_RANKID=0", "PALS_RANKID is set but MUSTER_SIZE is not"},
		{srun + prterun, "PMIX_RANK is set but MUSTER_SIZE is not"},
		{srun + "PMI_ID=0;PMI_PORT=a:1", "without -pmi-port"},
		{alone + ompi, `WORLD_SIZE is 1, but OMPI_COMM_WORLD_RANK="0" and OMPI_COMM_WORLD_SIZE="4": unset`},
		{alone + "PMI_RANK=1;PMI_SIZE=2", `PMI_SIZE="2"`},
		{alone + srun, `SLURM_STEP_NUM_TASKS="8"`},
		{alone + prterun, "WORLD_SIZE is 1, but PMIX_RANK"},
		{alone + "JOB_COMPLETION_INDEX=0;MUSTER_SIZE=2", `MUSTER_SIZE="2"`},
		{srun + ompi + "OMPI_COMM_WORLD_SIZE=1", "OMPI_COMM_WORLD_SIZE is 1, but SLURM_PROCID"},
		{ompi + "MUSTER_ID=\ufeff\r\n", "MUSTER_ID are empty"},
		{torch + "MUSTER_ID=\xff\xfemuster://hunter2@a:1", "MUSTER_ID: bad ID: the token is in UTF-16"},
		{torch + "MUSTER_SECRET=\xff\xfehunter2", "MUSTER_SECRET comes from a file in UTF-16"},
		{ompi, "set MUSTER_ADDR"},
		{srun + ompi, "set MUSTER_ADDR"},
		{srun + "PMI_RANK=3;PMI_SIZE=8", "set MUSTER_ADDR"},
		{torch + "MASTER_PORT=", "MASTER_PORT"},
		{torch + "MASTER_PORT=65535", `MASTER_PORT="65535"`},
		{torch + "MASTER_ADDR=head:1", "MASTER_ADDR: want"},
		{torch + "RANK=2", `RANK="2": want a number from 0 to 1, since WORLD_SIZE is 2`},
		{torch + "RANK=-1", `RANK="-1"`},
		{torch + "RANK=\x1b[2J\n1", "RANK="},
		{torch + `RANK="1`, "RANK="},
		{torch + "WORLD_SIZE=0", `WORLD_SIZE="0"`},
		{torch + "WORLD_SIZE=99999999999999999999", "WORLD_SIZE="},
		{ompi + "NCCL_COMM_ID=head", "NCCL_COMM_ID: bad root address: missing port in address; want ipv4:port, hostname:port or [ipv6]:port"},
		{torch + "MUSTER_ID=muster://hunter2@head", "MUSTER_ID: "},
		{torch + "MUSTER_ADDR=muster://hunter2@head:1", "MUSTER_ADDR: "},
		{srun + "SLURM_STEP_NODELIST=node[1-", "SLURM_STEP_NODELIST="},
		{srun + "SLURM_STEP_ID=", "SLURM_STEP_ID is not"},
		{srun + "SLURM_JOB_ID=ten", `SLURM_JOB_ID="ten"`},
	} {
		t.Run(c.want, func(t *testing.T) {
			_, err := env(c.env).Job()
			wantError(t, err, c.want)
		})
	}
}

func TestIDNeedsNoRank(t *testing.T) {
	for vars, want := range map[string]string{
		"MUSTER_ID=muster://s@a:1;RANK=junk":   "muster://s@a:1",
		"MUSTER_ADDR=a:1;MUSTER_SECRET=s":      "muster://s@a:1",
		"MASTER_ADDR=a;MASTER_PORT=1":          "muster://a:2",
		srun + "SLURM_PROCID=;MASTER_PORT=123": srunRoot,
	} {
		if id, err := env(vars).ID(); err != nil || id.Token() != want {
			t.Errorf("%s: got %v, %v; want %s", vars, id, err, want)
		}
	}
	_, err := env("").ID()
	wantError(t, err, "set MUSTER_ID")
	if !errors.Is(err, ErrNoJob) {
		t.Errorf("%v does not match ErrNoJob", err)
	}
}

func TestIDRemembersTheLaunchersNameForTheJob(t *testing.T) {
	for vars, want := range map[string]origin.Origin{
		srun:                                                 {Job: "Slurm step 10.2", Implied: slurm.rootFrom},
		srun + "MUSTER_ADDR=a:1":                             {Job: "Slurm step 10.2"},
		srun + "MUSTER_ID=a:1":                               {},
		srun + torch:                                         {Implied: torchrun.rootFrom, FallbackPort: 27001},
		srun + torch + "RANK=3;WORLD_SIZE=8":                 {Job: "Slurm step 10.2", Implied: torchrun.rootFrom, FallbackPort: 27001},
		torch + "TORCHELASTIC_RUN_ID=none":                   {Implied: torchrun.rootFrom, FallbackPort: 27001},
		torch + "TORCHELASTIC_RUN_ID=a\x1b":                  {Job: `torchrun job a\x1b`, Implied: torchrun.rootFrom, FallbackPort: 27001},
		ompi + prterun + "NCCL_COMM_ID=a:1":                  {Job: "MPI job prterun-head-19@1", Implied: "NCCL_COMM_ID"},
		srun + "MUSTER_RANK=3;MUSTER_SIZE=8;MUSTER_ADDR=a:1": {},
	} {
		if job, err := env(vars).Job(); err != nil || *hidden.In(&job.ID) != want {
			t.Errorf("%s: got %+v, %v; want %+v", vars, hidden.In(&job.ID), err, want)
		}
	}
}

func TestTheShellOfAStepIsWarned(t *testing.T) {
	for vars, warned := range map[string]bool{
		ptyShell:                            true,
		ptyShell + "SLURM_PROCID=1":         false,
		ptyShell + "SLURM_STEP_NUM_TASKS=1": false,
		ptyShell + "SLURM_PTY_PORT=":        false,
	} {
		job, jobErr := env(vars).Job()
		p, placeErr := env(vars).Place(Placement{NodeRank: -1})
		if jobErr != nil || placeErr != nil || strings.Contains(job.Warning, "MUSTER_SIZE=1") != warned || strings.Contains(p.Warning, "--nodes 1") != warned {
			t.Errorf("%s: got %q, %v and %q, %v", vars, job.Warning, jobErr, p.Warning, placeErr)
		}
	}
}
