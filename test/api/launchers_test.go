package api_test

import (
	"context"
	"fmt"
	"io"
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
func TestRootUnderTorchrunGivesWayToAnotherOnItsPort(t *testing.T) {
	t.Setenv("MUSTER_FAILURE_TIMEOUT", "1s")
	for name, answer := range map[string]func(net.Conn){
		"which hangs up": func(c net.Conn) { _ = c.Close() },
		"which is silent": func(c net.Conn) {
			_, _ = io.Copy(io.Discard, c)
			_ = c.Close()
		},
	} {
		t.Run(name, func(t *testing.T) {
			if testing.Short() && name == "which is silent" {
				t.Skip("takes seconds")
			}
			other, err := net.Listen("tcp", freeAddr(t))
			must(t, err)
			defer func() { must(t, other.Close()) }()
			go func() {
				for c, err := other.Accept(); err == nil; c, err = other.Accept() {
					go answer(c)
				}
			}()
			taken := other.Addr().(*net.TCPAddr).Port
			job := "WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=" + strconv.Itoa(taken-1)
			ctx := bounded(t)
			second := joinAs(ctx, t, launched(t, job+" RANK=1"))
			healthy(ctx, t, joinAs(ctx, t, launched(t, job+" RANK=0")).value(), second.value())

			// With the other port taken too, by that job, there is nothing left to try.
			fails(t, joinAs(ctx, t, launched(t, job+" RANK=0")).err()).says("already in use", "MASTER_PORT+1", "set MUSTER_ADDR")
		})
	}
}
