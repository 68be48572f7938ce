package process

import (
	"fmt"
	"syscall"
	"time"
)

const (
	// KillWait bounds the wait for a killed process, which may be stuck in a driver
	// or on a dead file server.
	KillWait = 5 * time.Second
	// coreWait bounds the wait for a core file, which SIGKILL would cut short.
	coreWait = 10 * time.Minute
	// lookAgain is the time between two looks at a process whose kill is put off.
	lookAgain = 250 * time.Millisecond
)

// A condition is a reason why a process does not run.
type condition int

const (
	dumpingCore condition = iota
	heldByDebugger
	hasDebugger // which may let it run for now
	stoppedBySignal
)

// KillNow sends the group SIGKILL. The exit follows within KillWait, or later by
// up to twice that if descendants outlast the signal.
func (p *Process) KillNow() {
	if p.terminate(syscall.SIGKILL) {
		time.AfterFunc(KillWait, p.giveUp)
	}
}

func (p *Process) giveUp() {
	close(p.overdue)
	p.mu.Lock()
	leader, reaped := p.os, p.reaped
	p.mu.Unlock()
	if reaped {
		return
	}
	err := fmt.Errorf("was still being started on %s %v after it was to be killed", hostname(), KillWait)
	if leader != nil {
		err = fmt.Errorf("left %s running %v after SIGKILL", who(leader.Pid), KillWait)
	}
	p.notice("%v", err)
	p.end(err)
}

// Kill is KillNow, once no core file is being written.
func (p *Process) Kill() {
	go p.killing.Do(func() {
		if pid := p.find(dumpingCore); pid != 0 {
			p.notice("is writing a core file (%s); waiting up to %v for it", who(pid), coreWait)
			for deadline := time.Now().Add(coreWait); p.find(dumpingCore) != 0 && time.Now().Before(deadline); {
				time.Sleep(lookAgain)
			}
			time.Sleep(lookAgain) // for the exit that tells what it died of
		}
		p.KillNow()
	})
}

// Freezable is a supervisor's handle that can tell a frozen member from one that is
// silent for a good reason.
type Freezable interface {
	KillFrozen()
	// Spared reports, after the exit, that the last KillFrozen was not its cause.
	Spared() bool
}

// Spared implements Freezable.
func (p *Process) Spared() bool { return p.spared.Load() }

// KillFrozen is Kill for a process that has stopped responding. One that a debugger
// holds is spared, unless the debugger leaves it stopped.
func (p *Process) KillFrozen() {
	accusation := p.accusations.Add(1)
	go func() {
		if pid := p.find(heldByDebugger); pid != 0 {
			p.spared.Store(true)
			p.notice("is stopped by a debugger (%s), so it is not killed as frozen", who(pid))
			for is(pid, hasDebugger) {
				if p.leader() == nil || p.accusations.Load() != accusation {
					return // it has ended, or a later call watches it
				}
				time.Sleep(lookAgain)
			}
			time.Sleep(lookAgain) // a process that is let go wakes before it stops again
			if !is(pid, stoppedBySignal) {
				return
			}
		}
		p.spared.Store(p.find(dumpingCore) != 0)
		p.Kill()
	}()
}

// find returns a process of the group or a descendant that is in a condition, or 0.
func (p *Process) find(c condition) int {
	if leader := p.leader(); leader != nil {
		for _, pid := range family(leader.Pid) {
			if is(pid, c) {
				return pid
			}
		}
	}
	return 0
}
