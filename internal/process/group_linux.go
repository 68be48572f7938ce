package process

import (
	"errors"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

func spawn(cmd *exec.Cmd) (release func(), err error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL // covers the moment before tie
	if r := adopter.Load(); r != nil {
		return r.start(cmd)
	}
	return startGroup(cmd)
}

// tie makes the kernel kill a process group when this process dies, however it
// dies. The parent-death signal would reach only the leader, which is often a
// wrapper script. Closing one end of a pipe signals the owner of the other end
// (see F_SETSIG in fcntl(2)), and this process alone holds both.
func tie(group int) (untie func(), err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	untie = func() {
		for _, end := range ends {
			_ = unix.Close(end) // nothing was written
		}
	}
	for _, end := range ends {
		_, owner := unix.FcntlInt(uintptr(end), unix.F_SETOWN, -group)
		_, signal := unix.FcntlInt(uintptr(end), unix.F_SETSIG, int(unix.SIGKILL))
		_, async := unix.FcntlInt(uintptr(end), unix.F_SETFL, unix.O_ASYNC)
		if err := errors.Join(owner, signal, async); err != nil {
			untie()
			return nil, os.NewSyscallError("fcntl", err)
		}
	}
	return untie, nil
}
