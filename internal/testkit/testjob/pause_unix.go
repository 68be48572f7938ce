//go:build unix

package testjob

import "syscall"

// Pause freezes the process with SIGSTOP. Its sockets stay open.
func (p *Process) Pause() {
	p.signal(syscall.SIGSTOP)
	awaitStop(p.PID())
}

// Continue undoes Pause.
func (p *Process) Continue() { p.signal(syscall.SIGCONT) }

func (p *Process) signal(s syscall.Signal) {
	if err := p.cmd.Process.Signal(s); err != nil {
		p.t.Fatalf("signalling pid %d: %v", p.PID(), err)
	}
}
