package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/internal/bench"
)

// A layout spreads ranks over worker processes.
type layout struct {
	Size, PerProcess int
	Shared           bool // whether a process has one endpoint for all its ranks
	OneHost          bool // if not, each process claims to be a host
}

// A job is a root process and workers that take orders.
type job struct {
	self, muster, token string
	root                *process
	workers             []*process
}

type process struct {
	*exec.Cmd
	orders  io.Writer
	answers *bufio.Reader
}

func start(cmd *exec.Cmd) (*process, error) {
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &process{cmd, in, bufio.NewReader(out)}, cmd.Start()
}

func (p *process) answer() (string, error) {
	line, err := p.answers.ReadString('\n')
	if err != nil {
		return "", fmt.Errorf("process %d gave no answer: %w", p.Process.Pid, err)
	}
	return strings.TrimSpace(line), nil
}

// withJob starts the processes, calls use, and kills them.
func withJob(ctx context.Context, l layout, use func(*job) error) (err error) {
	ctx, kill := context.WithCancel(ctx)
	var started []*process
	defer func() {
		kill()
		for _, p := range started {
			_ = p.Wait() // it was killed
		}
	}()
	j := &job{}
	if j.self, err = os.Executable(); err != nil {
		return err
	}
	j.muster = filepath.Join(filepath.Dir(j.self), "muster")
	if j.root, err = start(exec.CommandContext(ctx, j.muster, "root", "--listen", "127.0.0.1:0")); err != nil {
		return err
	}
	started = append(started, j.root)
	if j.token, err = j.root.answer(); err != nil {
		return err
	}
	processes := (l.Size + l.PerProcess - 1) / l.PerProcess
	threads := fmt.Sprint("GOMAXPROCS=", max(runtime.GOMAXPROCS(0)/processes, 1)) // as muster run shares the cores
	for first := 0; first < l.Size; first += l.PerProcess {
		share, err := json.Marshal(assignment{l, first})
		if err != nil {
			return err
		}
		cmd := exec.CommandContext(ctx, j.self)
		cmd.Env = slices.Concat([]string{threads}, os.Environ(), []string{"MUSTER_ID=" + j.token, workerVar + "=" + string(share)})
		worker, err := start(cmd)
		if err != nil {
			return err
		}
		started, j.workers = append(started, worker), append(j.workers, worker)
	}
	return use(j)
}

func tell(workers []*process, order string) error {
	for _, w := range workers {
		if _, err := fmt.Fprintln(w.orders, order); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) await() error {
	for _, w := range j.workers {
		if _, err := w.answer(); err != nil {
			return err
		}
	}
	return nil
}

// do returns once every worker has carried out the order.
func (j *job) do(order string) error {
	if err := tell(j.workers, order); err != nil {
		return err
	}
	return j.await()
}

// memory adds up the peak RSS of the root and the workers.
func (j *job) memory() (total int64, err error) {
	for _, p := range append([]*process{j.root}, j.workers...) {
		held, err := bench.ResourcesOf(p.Process.Pid)
		if err != nil {
			return 0, err
		}
		total += held.PeakRSS
	}
	return total, nil
}

// status returns what the command prints, and how long it ran.
func (j *job) status(ctx context.Context) (report muster.Report, took time.Duration, err error) {
	cmd := exec.CommandContext(ctx, j.muster, "status", "--json", "--timeout", "1m")
	cmd.Env, cmd.Stderr = append(os.Environ(), "MUSTER_ID="+j.token), os.Stderr
	start := time.Now()
	out, err := cmd.Output()
	if took = time.Since(start); err != nil {
		return report, took, fmt.Errorf("muster status: %w", err)
	}
	err = json.Unmarshal(out, &report)
	return report, took, err
}
