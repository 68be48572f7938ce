package launch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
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
	environ = append(defaultEnviron(o.Ranks), environ...) // the last of a name wins
	return &host{
		opts: o, program: exec.Command(o.Command[0], o.Command[1:]...), environ: environ,
		console: out, running: map[int]*process.Process{},
	}
}

// start starts a rank whose last process has exited. It does not block.
func (h *host) start(seat supervisor.Seat, localRank, masterPort int, exit func(error)) *process.Process {
	stdout, stderr := h.console.streams(seat.Rank)
	log := h.logFile(seat)
	cmd := &exec.Cmd{
		Path: h.program.Path, Args: h.program.Args, Err: h.program.Err,
		Env:    slices.Concat(h.environ, seat.Environ(), h.torchrunEnviron(seat, localRank, masterPort)),
		Stdout: io.MultiWriter(log, stdout),
		Stderr: io.MultiWriter(log, stderr),
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.exits.Add(1)
	p := process.Start(cmd, func(int) { log.open() }, func(err error) {
		defer h.exits.Done()
		h.mu.Lock()
		delete(h.running, seat.Rank)
		h.mu.Unlock()
		if !errors.Is(err, process.ErrStuck) { // or else its output is still being written
			stdout.finish()
			stderr.finish()
			log.close()
		}
		exit(err)
	})
	h.running[seat.Rank] = p
	if h.killed {
		p.Kill()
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

// kill kills every rank, and any that is started later.
func (h *host) kill() {
	h.mu.Lock()
	h.killed = true
	h.mu.Unlock()
	h.each((*process.Process).Kill)
}

// stop ends the ranks when there is no supervisor left to do it, and waits for them.
func (h *host) stop() {
	h.each((*process.Process).Stop)
	defer time.AfterFunc(h.opts.Grace, h.kill).Stop()
	h.exits.Wait()
}

func makeLogDir(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	probe, err := os.CreateTemp(dir, ".muster")
	if err != nil {
		return err
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// logFile keeps the bytes of one process's two streams, if there is a log
// directory. Its first error is reported and ends the log, but not the rank.
type logFile struct {
	open    func() *os.File // nil if there is no file
	broken  bool
	console *console
}

func (h *host) logFile(seat supervisor.Seat) *logFile {
	log := &logFile{console: h.console}
	log.open = sync.OnceValue(func() *os.File {
		if h.opts.LogDir == "" {
			return nil
		}
		file, err := os.Create(filepath.Join(h.opts.LogDir, fmt.Sprintf("rank-%d.attempt-%d.log", seat.Rank, seat.Attempt)))
		if err != nil {
			h.console.say("--log-dir: " + err.Error())
		}
		return file
	})
	return log
}

func (l *logFile) Write(data []byte) (int, error) {
	if file := l.open(); file != nil && !l.broken {
		_, err := file.Write(data)
		l.report(err)
	}
	return len(data), nil
}

func (l *logFile) close() {
	if file := l.open(); file != nil {
		l.report(file.Close())
	}
}

func (l *logFile) report(err error) {
	if err != nil && !l.broken {
		l.broken = true
		l.console.say("--log-dir: " + err.Error())
	}
}
