package muster

import (
	"os"

	"github.com/muster/muster/internal/environ"
)

// FromEnv returns the Config that the launcher and the user have put in the
// environment. Rank and size come from the first of these pairs that is complete:
//
//	MUSTER_RANK, MUSTER_SIZE                    muster run, or by hand
//	RANK, WORLD_SIZE                            torchrun
//	OMPI_COMM_WORLD_RANK, OMPI_COMM_WORLD_SIZE  Open MPI
//	PMI_RANK, PMI_SIZE                          MPICH
//	PMIX_RANK, MUSTER_SIZE                      prterun
//	SLURM_PROCID, SLURM_STEP_NUM_TASKS          srun
//	PALS_RANKID, MUSTER_SIZE                    Cray PALS
//	JOB_COMPLETION_INDEX, MUSTER_SIZE           a Kubernetes Indexed Job
//
// With no launcher, the group is this one process. The root is the token in
// MUSTER_ID, if that is set. Otherwise rank 0 hosts it, with MUSTER_SECRET, at
// MUSTER_ADDR, NCCL_COMM_ID or the address that torchrun or srun implies.
//
// MUSTER_RANK=any gives [AnyRank].
// MUSTER_ENCRYPT=1 encrypts the ID, whichever way it was found.
//
// Where the launcher names the job, the ID remembers that name, and processes of
// other jobs are refused. Its token does not hold the name.
//
// The logger writes warnings to stderr, among them any about NCCL_ values that were
// ignored. An error names the variable to set or correct. All variables are listed
// in docs/settings.md.
func FromEnv() (Config, error) {
	env := environ.Env(os.Getenv)
	job, err := env.Job()
	if err != nil {
		return Config{}, err
	}
	s, err := env.Settings()
	if err != nil {
		return Config{}, err
	}
	return Config{
		ID: job.ID, Rank: job.Rank, Size: job.Size, HostRoot: job.HostRoot, StartID: env.StartID(),
		Host: s.Host, FailureTimeout: s.FailureTimeout, Logger: s.Logger(os.Stderr, job.Warning),
		MinSize: s.MinSize, VacancyTimeout: s.VacancyTimeout, StuckTimeout: s.StuckTimeout, Net: s.Net,
	}, nil
}
