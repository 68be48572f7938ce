package launch

import (
	"errors"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/actors/supervisor"
	"github.com/muster/muster/cmd/muster/internal/history"
	"github.com/muster/muster/cmd/muster/internal/jobs"
	"github.com/muster/muster/internal/process"
	"github.com/muster/muster/messages"
)

// host runs the processes of this launcher.
type host struct {
	opts    Options
	name    string
	program *exec.Cmd // never started: it holds the result of the search of PATH
	environ []string
	console *console
	history *history.Recorder
	changed bell // rings when a process starts, ends or moves to another seat

	mu      sync.Mutex
	running map[int]*child // by slot
	last    map[int]*child // whether or not it is running
	killed  bool
	exits   sync.WaitGroup
	renames sync.WaitGroup // of log files
}

func newHost(o Options, environ []string, out *console, events *history.Recorder) *host {
	// Under an outer torchrun, this would keep rank 0 from opening MASTER_PORT.
	environ = slices.DeleteFunc(environ, func(v string) bool { return strings.HasPrefix(v, "TORCHELASTIC_USE_AGENT_STORE=") })
	environ = slices.Concat(defaultEnviron(o.Ranks.Max, environ), environ, o.timeoutsEnviron()) // the last of a name wins
	return &host{
		opts: o, name: hostName(), program: exec.Command(o.Command[0], o.Command[1:]...), environ: environ,
		console: out, history: events, changed: newBell(), running: map[int]*child{}, last: map[int]*child{},
	}
}

// start starts a process in a slot of this host whose last one has exited. It does not block.
func (h *host) start(seat supervisor.Seat, at layout, exit func(error)) *child {
	stdout, stderr := h.console.streams(h.opts.Raw)
	c := &child{
		startID: seat.StartID, slot: seat.Slot, attempt: seat.Attempt, started: time.Now(), log: newLogFile(h.opts.LogDir, seat, h.console),
		renames: &h.renames, stdout: newSeatStream(stdout, seat.Slot, seat.Rank), stderr: newSeatStream(stderr, seat.Slot, seat.Rank),
	}
	c.seat.Store(int64(seat.Rank))
	cmd := &exec.Cmd{
		Path: h.program.Path, Args: h.program.Args, Err: h.program.Err,
		Env:    slices.Concat(h.environ, seat.Environ(), h.torchrunEnviron(seat, at)),
		Stdout: c.stdout, Stderr: c.stderr,
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.exits.Add(1)
	c.Process = process.Start(cmd, process.Hooks{
		Log:         c.log,
		CloseOutput: true,
		Started: func(pid int) {
			c.pid.Store(int64(pid))
			h.history.Record(c.event(history.Start, h.name))
			h.changed.ring()
			c.log.open()
		},
		Notice: func(text string) { h.console.say(c.name() + " " + text) },
		Exit: func(err error) {
			defer h.exits.Done()
			h.mu.Lock()
			delete(h.running, c.slot)
			h.mu.Unlock()
			h.changed.ring()
			c.log.close()
			h.recordExit(c, err)
			exit(err)
		},
	})
	h.running[c.slot], h.last[c.slot] = c, c
	if h.killed {
		c.KillNow()
	}
	return c
}

func (h *host) recordExit(c *child, err error) {
	e := c.event(history.Exit, h.name)
	switch end, isExit := errors.AsType[*messages.ExitError](err); {
	case e.PID == 0:
		return // it never started
	case isExit:
		e.Code, e.Signal = new(end.Code), int(end.Signal)
	case err == nil:
		e.Code = new(0)
	default:
		e.Text = err.Error()
	}
	h.history.Record(e)
}

// seat says which seat a start holds from now on, or AnyRank.
func (h *host) seat(startID string, seat int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range h.last {
		if c.startID == startID && c.sit(seat) {
			h.changed.ring()
		}
	}
}

func (h *host) processes() (list []jobs.Process) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range h.running {
		if pid := int(c.pid.Load()); pid != 0 {
			list = append(list, jobs.Process{Rank: int(c.seat.Load()), Host: h.name, PID: pid, Attempt: c.attempt, Started: c.started})
		}
	}
	slices.SortFunc(list, bySeat)
	return list
}

func (h *host) each(do func(*process.Process)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range h.running {
		do(c.Process)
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
