// Package testjob lets a test run parts of its own binary as real processes, and
// put a faulty network between ranks.
package testjob

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// Patience is how long a test waits for something that should happen at once.
// It is long so that a loaded machine fails no test.
const Patience = time.Minute

const (
	programVar    = "MUSTER_TEST_PROGRAM"
	argVar        = "MUSTER_TEST_ARG"
	supervisedVar = "MUSTER_TEST_SUPERVISED"
	emulatorVar   = "MUSTER_TEST_EMULATOR" // what runs a test binary built for another processor
	maxLines      = 4096                   // unread lines in each direction
)

// Child is a program's view of the test that started it.
type Child struct{ orders chan string }

// Main belongs at the top of TestMain. In a process made by Start it runs the
// named program and exits; otherwise it returns.
func Main(programs map[string]func(*Child) error) {
	name := os.Getenv(programVar)
	if name == "" {
		return
	}
	c := &Child{orders: make(chan string, maxLines)}
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			c.orders <- lines.Text()
		}
		if os.Getenv(supervisedVar) == "" {
			os.Exit(2) // the test has died
		}
	}()
	if err := programs[name](c); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// Arg decodes the argument of Start into v.
func (*Child) Arg(v any) error { return json.Unmarshal([]byte(os.Getenv(argVar)), v) }

// Say writes one line for the test's Expect.
func (*Child) Say(words ...any) { fmt.Println(words...) }

// Orders yields the lines given to Tell.
func (c *Child) Orders() <-chan string { return c.orders }

// Process is a test's view of a program that it has started.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	stdin  io.Writer
	lines  chan string
	exited chan struct{}
	stderr strings.Builder // read only after exited
}

func command(t testing.TB, program string, arg any) *exec.Cmd {
	self, selfErr := os.Executable()
	encoded, err := json.Marshal(arg)
	if err = errors.Join(selfErr, err); err != nil {
		t.Errorf("starting %s: %v", program, err)
	}
	cmd := exec.Command(self)
	if emulator := os.Getenv(emulatorVar); emulator != "" {
		cmd = exec.Command(emulator, self)
	}
	// The race detector would otherwise sleep for a second at exit.
	cmd.Env = append(os.Environ(), programVar+"="+program, argVar+"="+string(encoded), "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	return cmd
}

// Command returns a command for a supervisor, which runs one of Main's programs and
// gives it no orders.
func Command(t testing.TB, program string, arg any) *exec.Cmd {
	cmd := command(t, program, arg)
	cmd.Env = append(cmd.Env, supervisedVar+"=1")
	return cmd
}

// Start runs one of Main's programs in a new process, which does not outlive the test.
func Start(t testing.TB, program string, arg any) *Process {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("starting %s: %v", program, err)
		}
	}
	p := &Process{t: t, cmd: command(t, program, arg), lines: make(chan string, maxLines), exited: make(chan struct{})}
	p.cmd.Stderr = &p.stderr
	var err error
	p.stdin, err = p.cmd.StdinPipe()
	check(err)
	stdout, err := p.cmd.StdoutPipe()
	check(err)
	check(p.cmd.Start())
	go func() {
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			p.lines <- lines.Text()
		}
		_ = p.cmd.Wait() // Wait reads the outcome from ProcessState
		close(p.exited)
		close(p.lines)
	}()
	t.Cleanup(func() {
		p.Kill()
		if strings.Contains(p.stderr.String(), "DATA RACE") {
			t.Errorf("pid %d has a data race", p.PID())
		}
		if t.Failed() && p.stderr.Len() > 0 {
			t.Logf("stderr of %s, pid %d:\n%s", program, p.PID(), p.stderr.String())
		}
	})
	return p
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Tell sends the program one order.
func (p *Process) Tell(order string) {
	p.t.Helper()
	if _, err := fmt.Fprintln(p.stdin, order); err != nil {
		p.t.Fatalf("telling pid %d to %s: %v", p.PID(), order, err)
	}
}

// Expect skips to the next line that starts with prefix, and returns the rest of it.
func (p *Process) Expect(prefix string) string {
	p.t.Helper()
	var skipped []string
	for {
		select {
		case line, open := <-p.lines:
			if !open {
				p.t.Fatalf("pid %d ended (%v) without saying %q; it said %q", p.PID(), p.cmd.ProcessState, prefix, skipped)
			}
			if rest, found := strings.CutPrefix(line, prefix); found {
				return strings.TrimSpace(rest)
			}
			skipped = append(skipped, line)
		case <-time.After(Patience):
			p.t.Fatalf("pid %d never said %q; it said %q", p.PID(), prefix, skipped)
		}
	}
}

// AwaitExit waits for the process to end, however it does.
func (p *Process) AwaitExit() {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("pid %d has not exited", p.PID())
	}
}

// Wait fails the test unless the process exits with code 0.
func (p *Process) Wait() {
	p.t.Helper()
	if p.AwaitExit(); !p.cmd.ProcessState.Success() {
		p.t.Fatalf("pid %d: %v", p.PID(), p.cmd.ProcessState)
	}
}

// Kill ends the process without warning, and waits until it is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may have exited already
	<-p.exited
}
