package api_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster"
)

// launched returns the Config of a process that has these NAME=value variables.
func launched(t *testing.T, variables string) muster.Config {
	t.Helper()
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
		defer os.Unsetenv(name) //nolint:errcheck // the name is valid
	}
	cfg, err := muster.FromEnv()
	must(t, err)
	cfg.Logger = cfg.Logger.Output(t.Output())
	return cfg
}

func joinAs(ctx context.Context, t *testing.T, cfg muster.Config) *pending[*muster.Group] {
	return opening(ctx, t, func(ctx context.Context) (*muster.Group, error) { return muster.Join(ctx, cfg) })
}

func TestRanksOfAnotherJobAreRefused(t *testing.T) {
	for launcher, c := range map[string]struct{ variables, ours, theirs string }{
		"srun":     {"SLURM_PROCID=%d SLURM_STEP_NUM_TASKS=3 SLURM_STEP_ID=0 SLURM_JOB_ID=%s", "500", "501"},
		"torchrun": {"RANK=%d WORLD_SIZE=3 TORCHELASTIC_RUN_ID=%s", "monday", "tuesday"},
		"mpirun":   {"OMPI_COMM_WORLD_RANK=%d OMPI_COMM_WORLD_SIZE=3 PMIX_NAMESPACE=%s", "772145153", "778240001"},
	} {
		t.Run(launcher, func(t *testing.T) {
			ctx, shared := bounded(t), "MUSTER_SECRET=s MUSTER_ADDR="+freeAddr(t)+" "
			join := func(rank int, job string) *pending[*muster.Group] {
				return joinAs(ctx, t, launched(t, shared+fmt.Sprintf(c.variables, rank, job)))
			}
			first := join(0, c.ours)
			fails(t, join(1, c.theirs).err()).is(muster.ErrRejected).says("another job", c.ours, c.theirs)

			second := join(1, c.ours)
			byHand := joinAs(ctx, t, launched(t, shared+"MUSTER_RANK=2 MUSTER_SIZE=3"))
			healthy(ctx, t, first.value(), second.value(), byHand.value())
		})
	}
}

// A second torchrun on a host is most often given the port after the first one's.
func TestImpliedPortThatIsTakenSaysWhatToSet(t *testing.T) {
	other, err := net.Listen("tcp", loopback)
	must(t, err)
	defer func() { must(t, other.Close()) }()
	port := strconv.Itoa(other.Addr().(*net.TCPAddr).Port - 1)
	cfg := launched(t, "RANK=0 WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT="+port)
	fails(t, joinAs(bounded(t), t, cfg).err()).says("already in use", "MASTER_PORT+1", "set MUSTER_ADDR")
}
