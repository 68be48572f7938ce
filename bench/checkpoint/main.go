// Checkpoint measures Save and Restore with a process for each rank, on loopback, and
// prints Markdown. Run it with `make bench-checkpoint`.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/muster/muster/actors/supervisor"
)

// dirVariable tells a process that it is a rank, and where its Dir is.
const dirVariable = "CHECKPOINT_BENCH_DIR"

const timeLimit = 15 * time.Minute

type options struct {
	ranks, mib, rounds int
	step               time.Duration
	dir                string
}

func main() {
	log.SetFlags(0)
	var o options
	flag.IntVar(&o.ranks, "n", 8, "ranks")
	flag.IntVar(&o.mib, "mib", 64, "MiB in each rank's part")
	flag.IntVar(&o.rounds, "rounds", 7, "rounds, of which the median counts")
	flag.DurationVar(&o.step, "step", 4*time.Second, "computing between Saves, in which the disk should keep up")
	flag.StringVar(&o.dir, "dir", os.TempDir(), "a directory on the disk to use")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithTimeout(ctx, timeLimit)
	var err error
	switch dir := os.Getenv(dirVariable); {
	case flag.NArg() > 0 || o.ranks < 2 || min(o.mib, o.rounds) < 1 || o.step <= 0:
		err = errors.New("want only flags, all positive, with -n at least 2")
	case dir != "":
		o.dir = dir
		err = o.measure(ctx)
	default:
		err = o.launch(ctx)
	}
	cancel()
	stop()
	if err != nil {
		log.Fatalf("checkpoint: %v", err)
	}
}

func (o options) launch(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp(o.dir, "muster-bench")
	if err != nil {
		return err
	}
	command := func(supervisor.Seat) *exec.Cmd {
		cmd := exec.Command(self, os.Args[1:]...)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), dirVariable+"="+dir), os.Stdout, os.Stderr
		return cmd
	}
	gang := supervisor.Config{Size: o.ranks, Member: supervisor.Process{Command: command}, Policy: supervisor.RestartNever}
	return errors.Join(supervisor.Run(ctx, nil, gang, nil).Err, os.RemoveAll(dir))
}
