//go:build unix && !linux

package process

import (
	"errors"
	"os/exec"
	"syscall"
)

func spawn(cmd *exec.Cmd) (release func(), err error) { return startGroup(cmd) }

// tie kills a process group when this process dies, however it dies: a shell in
// the group waits for the end of a pipe that this process alone can write to.
func tie(group int) (untie func(), err error) {
	guard := exec.Command("/bin/sh", "-c", "trap '' TERM USR1 USR2; read _; kill -KILL 0")
	guard.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
	pipe, err := guard.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := guard.Start(); errors.Is(err, syscall.EPERM) {
		return func() {}, nil // the group has ended already
	} else if err != nil {
		return nil, err
	}
	return func() {
		_ = pipe.Close()
		_ = guard.Wait() // it always dies of SIGKILL
	}, nil
}
