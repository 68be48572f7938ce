package launch

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/internal/process"
)

// host runs the ranks of this launcher.
type host struct {
	opts    Options
	program *exec.Cmd // never started: it holds the result of the search of PATH
	environ []string
	console *console

	mu      sync.Mutex
	running map[int]*process.Process // by rank
	killed  bool
	exits   sync.WaitGroup
}

func newHost(o Options, environ []string, out *console) *host {
	// Under an outer torchrun, this would keep rank 0 from opening MASTER_PORT.
	environ = slices.DeleteFunc(environ, func(v string) bool { return strings.HasPrefix(v, "TORCHELASTIC_USE_AGENT_STORE=") })
	environ = append(defaultEnviron(o.Ranks, environ), environ...) // the last of a name wins
	return &host{
		opts: o, program: exec.Command(o.Command[0], o.Command[1:]...), environ: environ,
		console: out, running: map[int]*process.Process{},
	}
}

// start starts a rank whose last process has exited. It does not block.
func (h *host) start(seat supervisor.Seat, localRank, masterPort int, exit func(error)) *process.Process {
	stdout, stderr := h.console.streams(seat.Rank, h.opts.Raw)
	log := newLogFile(h.opts.LogDir, seat, h.console)
	cmd := &exec.Cmd{
		Path: h.program.Path, Args: h.program.Args, Err: h.program.Err,
		Env:    slices.Concat(h.environ, seat.Environ(), h.torchrunEnviron(seat, localRank, masterPort)),
		Stdout: stdout, Stderr: stderr,
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.exits.Add(1)
	p := process.Start(cmd, process.Hooks{
		Log:         log,
		CloseOutput: true,
		Started:     func(int) { log.open() },
		Notice:      func(text string) { h.console.say(fmt.Sprintf("rank %d %s", seat.Rank, text)) },
		Exit: func(err error) {
			defer h.exits.Done()
			h.mu.Lock()
			delete(h.running, seat.Rank)
			h.mu.Unlock()
			log.close()
			exit(err)
		},
	})
	h.running[seat.Rank] = p
	if h.killed {
		p.KillNow()
	}
	return p
}

func (h *host) each(do func(*process.Process)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, p := range h.running {
		do(p)
	}
}

// warn sends sig to every process that handles it, and reports whether there is one.
func (h *host) warn(sig os.Signal) bool {
	var sent atomic.Bool
	var sending sync.WaitGroup
	h.each(func(p *process.Process) {
		sending.Go(func() { sent.CompareAndSwap(false, p.Warn(sig)) })
	})
	sending.Wait()
	return sent.Load()
}

// kill kills every rank, and any that is started later.
func (h *host) kill() {
	h.mu.Lock()
	h.killed = true
	h.mu.Unlock()
	h.each((*process.Process).KillNow)
}

// stop ends the ranks when there is no supervisor left to do it, and waits for them.
func (h *host) stop() {
	h.each((*process.Process).Stop)
	defer time.AfterFunc(h.opts.Grace, func() { h.each((*process.Process).Kill) }).Stop()
	h.exits.Wait()
}
