// Package process runs OS processes so that neither they nor their descendants
// outlive their purpose, and says how they ended.
package process

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

// outputWait is how long an exit waits for its output, with Hooks.CloseOutput.
const outputWait = time.Second

// Hooks tell the owner of a Process what becomes of it. All but Exit may be nil.
type Hooks struct {
	// Started is called if the command starts.
	Started func(pid int)
	// Exit is called once, with nil, a *messages.ExitError, an error that matches
	// messages.ErrCannotStart, or one that names a process that outlasted SIGKILL.
	Exit func(error)
	// Notice is told why a kill is put off or has failed, in words that can follow
	// a name for the process.
	Notice func(text string)
	// Log gets both streams as they are read, ahead of Stdout and Stderr.
	Log io.Writer
	// CloseOutput has the command's Stdout and Stderr closed, each when it has taken
	// all of its stream. Exit then waits only briefly for that; otherwise it waits
	// until the process is killed.
	CloseOutput bool
}

// Process is a command and, on Unix, its process group. Only Warn blocks.
type Process struct {
	hooks       Hooks
	out         *output
	ending      sync.Once
	killing     sync.Once
	spared      atomic.Bool
	accusations atomic.Uint64 // calls of KillFrozen
	spawned     chan struct{} // closed once the start has succeeded or failed
	overdue     chan struct{} // closed KillWait after SIGKILL

	mu     sync.Mutex
	os     *os.Process // nil before the start and after the end
	asked  os.Signal   // by Stop or KillNow, perhaps before the start
	reaped bool
}

// Start runs cmd in the background.
func Start(cmd *exec.Cmd, hooks Hooks) *Process {
	p := &Process{hooks: hooks, spawned: make(chan struct{}), overdue: make(chan struct{})}
	var err error
	if p.out, err = capture(cmd, hooks); err != nil {
		close(p.spawned)
		go p.end(cannotStart(cmd, err))
		return p
	}
	go func() {
		// Linux sends the parent-death signal when the thread that forked ends.
		runtime.LockOSThread()
		err := p.run(cmd)
		runtime.UnlockOSThread()
		p.end(err)
	}()
	return p
}

func (p *Process) run(cmd *exec.Cmd) error {
	var release func()
	err := feed(cmd)
	if err == nil {
		release, err = spawn(cmd)
	}
	p.out.closeChildEnds()
	if err != nil {
		close(p.spawned)
		return cannotStart(cmd, err)
	}
	p.attach(cmd.Process)
	close(p.spawned)
	if p.hooks.Started != nil {
		p.hooks.Started(cmd.Process.Pid)
	}
	err = cmd.Wait()
	p.awaitGroup(cmd.Process)
	p.detach()
	release()

	if _, failed := errors.AsType[*exec.ExitError](err); !failed {
		return err
	}
	failure := &messages.ExitError{Host: hostname(), PID: cmd.Process.Pid, Code: cmd.ProcessState.ExitCode()}
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		failure.Code, failure.Signal = 128+int(status.Signal()), status.Signal()
	}
	return failure
}

// awaitGroup lets the rest of a group that was asked to stop take its time. A
// wrapper script dies of SIGTERM at once, while its program is still saving.
func (p *Process) awaitGroup(leader *os.Process) {
	for p.stopping() && groupExists(leader) {
		time.Sleep(10 * time.Millisecond) // nothing reports the end of a group
	}
}

func (p *Process) stopping() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.asked == syscall.SIGTERM
}

func hostname() string {
	host, _ := os.Hostname() // the pid still tells something
	return fault.Text(host)
}

// who returns text such as "node-b pid 4121".
func who(pid int) string { return fmt.Sprintf("%s pid %d", hostname(), pid) }

func (p *Process) attach(running *os.Process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.os = running
	if p.asked != nil {
		signalGroup(running, p.asked)
	}
}

func (p *Process) detach() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.os, p.reaped = nil, true
}

// leader returns the process that was started, or nil unless it is running.
func (p *Process) leader() *os.Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.os
}

func (p *Process) notice(format string, args ...any) {
	if p.hooks.Notice != nil {
		p.hooks.Notice(fmt.Sprintf(format, args...))
	}
}

// end collects the rest of the output and reports the exit.
func (p *Process) end(err error) {
	p.ending.Do(func() {
		p.detach()
		read, written := p.out.drain()
		select {
		case <-read:
		case <-p.overdue:
		}
		if failure, ok := errors.AsType[*messages.ExitError](err); ok {
			failure.Stderr = p.out.tail.lines()
		}
		var impatient <-chan time.Time
		if p.hooks.CloseOutput {
			impatient = time.After(outputWait)
		}
		select {
		case <-written:
		case <-impatient:
		case <-p.overdue:
		}
		p.hooks.Exit(err)
	})
}

// Warn sends sig to those of the process's group and descendants that handle it,
// and reports whether there were any. A wrapper script would die of it. Only
// Linux tells who handles a signal: elsewhere the whole group gets it.
func (p *Process) Warn(sig os.Signal) bool {
	<-p.spawned // the program may be at work before its start has returned
	leader := p.leader()
	return leader != nil && warn(leader, sig)
}

// Stop sends the group SIGTERM, as soon as there is one.
func (p *Process) Stop() { p.terminate(syscall.SIGTERM) }

// terminate reports whether it did anything: no signal is sent twice, or after SIGKILL.
func (p *Process) terminate(sig os.Signal) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.asked == sig || p.asked == syscall.SIGKILL {
		return false
	}
	p.asked = sig
	if p.os != nil {
		signalGroup(p.os, sig)
	}
	return true
}
