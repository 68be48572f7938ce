package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/muster/muster/internal/bench"
)

const jobTimeout = 3 * time.Minute

// A launcher runs one job of any peer.
type launcher struct {
	self, bin string
	budget    time.Duration
	profiles  string // a directory, or ""
}

type job struct {
	peer      string
	ranks     int
	cases     []bench.Case
	resources bool
	oneThread bool // however many cores there are
}

func (j job) ops() (list []string) {
	for _, c := range j.cases {
		list = append(list, fmt.Sprintf("%s:%d", c.Op, c.Bytes))
	}
	return list
}

func (l launcher) run(ctx context.Context, j job) (report bench.Report, err error) {
	ctx, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	var out []byte
	switch j.peer {
	case "muster", "muster-tcp", "muster-tls":
		out, err = runAll(cancel, l.muster(ctx, j))
	case "mpi-tcp", "mpi-shm":
		out, err = runAll(cancel, l.mpi(ctx, j))
	case "gloo":
		out, err = l.runGloo(ctx, cancel, j)
	case "net.Conn", "tls.Conn":
		out, err = l.runConn(ctx, cancel, j)
	}
	if err == nil {
		// A launcher may put the rank in front of the line.
		err = json.NewDecoder(bytes.NewReader(out[max(bytes.IndexByte(out, '{'), 0):])).Decode(&report)
	}
	if err != nil {
		return bench.Report{}, fmt.Errorf("%s with %d ranks: %w", j.peer, j.ranks, err)
	}
	return report, nil
}

func (l launcher) muster(ctx context.Context, j job) *exec.Cmd {
	muster := filepath.Join(l.bin, "muster")
	ops := strings.ReplaceAll(strings.Join(j.ops(), ",")+",", ":0,", ",")
	args := []string{
		"run", "-n", strconv.Itoa(j.ranks), "--restart", "never", "--",
		muster, "bench", "--json", "--time", l.budget.String(), "--ops", cmp.Or(strings.TrimSuffix(ops, ","), "none"),
	}
	if j.peer != "muster" {
		args = append(args, "--tcp", "--ranks-per-host", "8")
	}
	if j.peer == "muster-tls" {
		args = slices.Insert(args, 1, "--encrypt")
	}
	if j.resources {
		args = append(args, "--resources")
	} else if l.profiles != "" && len(j.cases) > 0 {
		args = append(args, "--profile", filepath.Join(l.profiles, fmt.Sprintf("%s-%d-%s", j.peer, j.ranks, j.cases[0].Op)))
	}
	cmd := command(ctx, muster, args...)
	if j.oneThread {
		cmd.Env = append(os.Environ(), "GOMAXPROCS=1")
	}
	return cmd
}

func (l launcher) driverArgs(j job) []string {
	return append([]string{strconv.FormatInt(l.budget.Milliseconds(), 10)}, j.ops()...)
}

func (l launcher) mpi(ctx context.Context, j job) *exec.Cmd {
	n, btl := strconv.Itoa(j.ranks), "tcp,self"
	if j.peer == "mpi-shm" {
		btl = "vader,self"
	}
	args := []string{
		"--allow-run-as-root", "--oversubscribe", "--host", "127.0.0.1:" + n, "-np", n,
		"--mca", "pml", "ob1", "--mca", "btl", btl, "--mca", "btl_tcp_if_include", "lo", "--mca", "oob_tcp_if_include", "lo",
		// Spinning is fastest while each rank has a core, and ruinous beyond.
		"--mca", "mpi_yield_when_idle", strconv.FormatBool(j.ranks > runtime.NumCPU()),
		filepath.Join(l.bin, "mpi-driver"),
	}
	return command(ctx, "mpirun.openmpi", append(args, l.driverArgs(j)...)...)
}

func (l launcher) runGloo(ctx context.Context, cancel func(), j job) (out []byte, err error) {
	store, err := os.MkdirTemp("", "gloo-store")
	if err != nil {
		return nil, err
	}
	var ranks []*exec.Cmd
	for rank := range j.ranks {
		cmd := command(ctx, filepath.Join(l.bin, "gloo-driver"), l.driverArgs(j)...)
		cmd.Env = append(os.Environ(), "GLOO_STORE="+store, fmt.Sprint("RANK=", rank), fmt.Sprint("WORLD_SIZE=", j.ranks))
		ranks = append(ranks, cmd)
	}
	out, err = runAll(cancel, ranks...)
	return out, cmp.Or(err, os.RemoveAll(store))
}

// command ends its process gently, so that a launcher takes its ranks along.
func command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stderr = os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

// runAll returns what the first command printed. One failure cancels the rest.
func runAll(cancel func(), cmds ...*exec.Cmd) ([]byte, error) {
	var out bytes.Buffer
	cmds[0].Stdout = &out
	ended := make(chan error)
	for _, cmd := range cmds {
		go func() { ended <- cmd.Run() }()
	}
	var first error
	for range cmds {
		if first = cmp.Or(first, <-ended); first != nil {
			cancel()
		}
	}
	return out.Bytes(), first
}
