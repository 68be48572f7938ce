package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/messages"
)

const jobTimeout = 2 * time.Minute

// A job runs once, and returns the time that it is there to measure.
type job func(context.Context, record) (time.Duration, error)

func (j job) sample(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	file, err := os.CreateTemp("", "muster-recovery")
	if err != nil {
		return 0, err
	}
	took, err := j(ctx, record(file.Name()))
	return took, errors.Join(err, file.Close(), os.Remove(file.Name()))
}

func (o options) supervise(ctx context.Context, gang supervisor.Config, t task) error {
	t.Processes, t.WarmUp = gang.Size+gang.Spares, o.warmUp
	encoded, err := json.Marshal(t)
	if err != nil {
		return err
	}
	gang.Member = supervisor.Process{Command: func(supervisor.Seat) *exec.Cmd {
		cmd := exec.Command(o.self)
		// As under muster run, the ranks share the cores. The verdict quotes one that fails.
		threads := max(runtime.NumCPU()/gang.Size, 1)
		cmd.Env = append(os.Environ(), rankVariable+"="+string(encoded), "GOMAXPROCS="+strconv.Itoa(threads))
		return cmd
	}}
	verdict := supervisor.Run(ctx, nil, gang, nil)
	if exit, ok := errors.AsType[*messages.ExitError](verdict.Err); ok {
		return fmt.Errorf("%w: %q", verdict.Err, exit.Stderr)
	}
	return verdict.Err
}

// killing measures a gang that has so many ranks once it has lost one.
func (o options) killing(gang supervisor.Config, ranksAfter int) job {
	return func(ctx context.Context, r record) (time.Duration, error) {
		if err := o.supervise(ctx, gang, task{Record: r, Kill: true}); err != nil {
			return 0, err
		}
		return r.recovery(ranksAfter)
	}
}

func (o options) shrinking(n int) job {
	return o.killing(supervisor.Config{Size: n, MinSize: n - 1, VacancyTimeout: time.Nanosecond, Policy: supervisor.RestartNever}, n-1)
}

func (o options) replacing(n, spares int) job {
	return o.killing(supervisor.Config{Size: n, Spares: spares, Policy: supervisor.RestartFailed}, n)
}

func (o options) stepping(n, spares int) job {
	return func(ctx context.Context, r record) (time.Duration, error) {
		if err := o.supervise(ctx, supervisor.Config{Size: n, Spares: spares, Policy: supervisor.RestartNever}, task{Record: r}); err != nil {
			return 0, err
		}
		return r.step()
	}
}

// ulfm returns nil where Open MPI 5 is missing.
func (o options) ulfm(n int) job {
	bin := filepath.Dir(o.self)
	driver, ranks := filepath.Join(bin, "ulfm-driver"), strconv.Itoa(n)
	if _, err := os.Stat(driver); err != nil {
		return nil
	}
	return func(ctx context.Context, r record) (time.Duration, error) {
		cmd := exec.CommandContext(ctx, filepath.Join(bin, "conda/bin/mpirun"),
			"--allow-run-as-root", "--oversubscribe", "--host", "localhost:"+ranks, "-np", ranks, "--with-ft", "ulfm",
			"--mca", "pml", "ob1", "--mca", "btl", "sm,self",
			"--mca", "mpi_yield_when_idle", strconv.FormatBool(n > runtime.NumCPU()),
			driver, string(r), strconv.FormatInt(o.warmUp.Nanoseconds(), 10))
		cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 10*time.Second
		out, runErr := cmd.CombinedOutput() // which may count the kill as a failure, so the record decides
		took, err := r.recovery(n - 1)
		if err != nil {
			return 0, fmt.Errorf("ULFM: %w\n%s", errors.Join(err, runErr), bytes.TrimSpace(out))
		}
		return took, nil
	}
}
