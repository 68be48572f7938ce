//go:build unix

package process

import (
	"os"
	"os/exec"
	"syscall"
)

// startGroup starts cmd as the leader of a process group that dies with this
// process. Call release after Wait, to kill what is left of the group.
func startGroup(cmd *exec.Cmd) (release func(), err error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = !cmd.SysProcAttr.Setsid // a new session is a new group already
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	untie, err := tie(cmd.Process.Pid)
	if err != nil {
		signalGroup(cmd.Process, syscall.SIGKILL)
		_ = cmd.Wait() // it was killed just now
		return nil, err
	}
	return func() {
		signalGroup(cmd.Process, syscall.SIGKILL)
		untie()
	}, nil
}

func groupExists(leader *os.Process) bool { return syscall.Kill(-leader.Pid, 0) == nil }

// signalGroup ignores errors: they mean that the group is gone.
func signalGroup(leader *os.Process, sig os.Signal) {
	if number, ok := sig.(syscall.Signal); ok {
		_ = syscall.Kill(-leader.Pid, number)
	}
	switch sig {
	case syscall.SIGTERM:
		_ = syscall.Kill(-leader.Pid, syscall.SIGCONT) // a stopped process would not act on it
	case syscall.SIGKILL:
		_ = leader.Kill() // it may have moved to another group
	}
}
