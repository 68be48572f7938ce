//go:build cluster

package cluster

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// patience bounds every wait. It is no target: a passing test never reaches it.
const patience = 90 * time.Second

// process is a shell script that runs on a host.
type process struct {
	t      *testing.T
	name   string
	cmd    *exec.Cmd
	log    string // the file with its stdout and stderr
	exited chan struct{}
	// followed is set if the test shows the output itself.
	followed bool
}

// start starts a script with extra NAME=value variables. The shell hands its
// process over to a script's only command.
func (h *host) start(script string, env ...string) *process {
	h.t.Helper()
	log, err := os.CreateTemp(h.dir, "output")
	check(h.t, err)
	defer func() { _ = log.Close() }()
	p := &process{
		t: h.t, name: fmt.Sprintf("%s$ %s %s", h.name, strings.Join(env, " "), script),
		cmd: exec.Command("bash", "-ec", script), log: log.Name(), exited: make(chan struct{}),
	}
	p.cmd.Dir, p.cmd.Env = h.dir, slices.Concat(h.env, env)
	p.cmd.Stdout, p.cmd.Stderr = log, log
	check(h.t, h.launch(p.cmd))
	go func() {
		_ = p.cmd.Wait() // exitCode reports it
		close(p.exited)
	}()
	h.t.Cleanup(func() {
		if out := p.output(); out != "" && !p.followed && (h.t.Failed() || testing.Verbose()) {
			h.t.Logf("%s\n%s", p.name, out)
		}
	})
	return p
}

func (p *process) output() string {
	p.t.Helper()
	out, err := os.ReadFile(p.log)
	check(p.t, err)
	return string(out)
}

func (p *process) hasExited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// await waits for a condition that p must bring about before it exits.
func (p *process) await(what string, holds func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		tooLate := p.hasExited() || time.Now().After(deadline)
		if holds() {
			return
		}
		if tooLate {
			p.t.Fatalf("%s\ngave no %s", p.name, what)
		}
	}
}

func (p *process) exitCode() int {
	p.t.Helper()
	p.await("exit code", p.hasExited)
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) succeeds() {
	p.t.Helper()
	if code := p.exitCode(); code != 0 {
		p.t.Fatalf("%s\nexited with %d", p.name, code)
	}
}

func (p *process) failsSaying(text string) {
	p.t.Helper()
	p.says(text)
	if p.exitCode() == 0 {
		p.t.Fatalf("%s\nsucceeded", p.name)
	}
}

func (p *process) says(text string) {
	p.t.Helper()
	p.await(fmt.Sprintf("%q", text), func() bool { return strings.Contains(p.output(), text) })
}

func (p *process) kill() {
	p.t.Helper()
	check(p.t, p.cmd.Process.Kill())
	<-p.exited
}

// events returns what probes have reported so far, behind any launcher's prefix.
func (p *process) events(kind Kind) []Event {
	var events []Event
	for line := range strings.Lines(p.output()) {
		var e Event
		if at := strings.Index(line, `{"Kind"`); at >= 0 && json.Unmarshal([]byte(line[at:]), &e) == nil && e.Kind == kind {
			events = append(events, e)
		}
	}
	return events
}

// event waits for the first event of a kind in an epoch after the given one.
func (p *process) event(kind Kind, after uint64) Event {
	p.t.Helper()
	later := func(e Event) bool { return e.Epoch > after }
	p.await(fmt.Sprintf("%q event after epoch %d", kind, after), func() bool { return slices.ContainsFunc(p.events(kind), later) })
	events := p.events(kind)
	return events[slices.IndexFunc(events, later)]
}

// job is the processes of one group: its ranks, or their launchers.
type job []*process

// startRanks starts a script once for each rank, on the host at that index.
func startRanks(placement []*host, script string, env ...string) job {
	placement[0].t.Helper()
	var j job
	for rank, h := range placement {
		j = append(j, h.start(script, append(rankEnv(rank, len(placement)), env...)...))
	}
	return j
}

func rankEnv(rank, size int) []string {
	return []string{fmt.Sprint("MUSTER_RANK=", rank), fmt.Sprint("MUSTER_SIZE=", size)}
}

// completes waits for the job to succeed, with each of its ranks in one epoch,
// and returns the ranks' reports of that epoch.
func (j job) completes(size int, epoch uint64) []Event {
	t := j[0].t
	t.Helper()
	var formed []Event
	for _, p := range j {
		p.succeeds()
		formed = append(formed, p.events(Formed)...)
	}
	formed = slices.DeleteFunc(formed, func(e Event) bool { return e.Epoch < epoch })
	slices.SortFunc(formed, func(a, b Event) int { return a.Rank - b.Rank })
	if len(formed) != size {
		t.Fatalf("want %d ranks in epoch %d, got %+v", size, epoch, formed)
	}
	for rank, e := range formed {
		if e.Rank != rank || e.Size != size || e.Epoch != epoch {
			t.Fatalf("want rank %d of %d in epoch %d, got %+v", rank, size, epoch, e)
		}
	}
	return formed
}

// forms waits until every process has reported an epoch after the given one,
// and returns the latest of them.
func (j job) forms(after uint64) (epoch uint64) {
	j[0].t.Helper()
	for _, p := range j {
		epoch = max(epoch, p.event(Formed, after).Epoch)
	}
	return epoch
}

// longApp returns the command of a probe that works until finish is called.
func longApp(t *testing.T) (command string, finish func()) {
	file := filepath.Join(t.TempDir(), "finish")
	return "./app -until " + file, func() { check(t, os.WriteFile(file, nil, 0o600)) }
}
