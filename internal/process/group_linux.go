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

// tie makes the kernel kill a process group when cut is called or this process
// dies, however it dies. The parent-death signal would reach only the leader, which
// is often a wrapper script. Writing to or closing one end of a pipe signals the
// owner of the other (see F_SETSIG in fcntl(2)), and this process alone holds both.
// Unlike a pid, the owner never comes to mean another group.
func tie(group int) (cut func(), err error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	cut = func() {
		// Closing alone would wait for a child that is between fork and exec.
		_, _ = unix.Write(ends[1], []byte{0})
		for _, end := range ends {
			_ = unix.Close(end)
		}
		// gVisor signals only the leader. If a process has that pid, it is the leader
		// and about to die, or the number has passed to another group.
		if errors.Is(unix.Kill(group, 0), unix.ESRCH) {
			_ = unix.Kill(-group, unix.SIGKILL)
		}
	}
	for _, end := range ends {
		// The owner comes last: under gVisor, arming an end that is ready signals it.
		_, async := unix.FcntlInt(uintptr(end), unix.F_SETFL, unix.O_ASYNC)
		_, signal := unix.FcntlInt(uintptr(end), unix.F_SETSIG, int(unix.SIGKILL))
		_, owner := unix.FcntlInt(uintptr(end), unix.F_SETOWN, -group)
		if err := errors.Join(async, signal, owner); err != nil {
			cut()
			return nil, os.NewSyscallError("fcntl", err)
		}
	}
	return cut, nil
}

// onlyZombies reports whether a group has ended but for its reaping, which the
// init of a container may never do.
func onlyZombies(group int) (found bool) {
	if adopter.Load() != nil {
		return false // this process reaps them at once
	}
	for _, pid := range allProcesses() {
		if its, _ := unix.Getpgid(pid); its != group {
			continue
		}
		if !statusOf(pid).inState("Z") {
			return false
		}
		found = true
	}
	return found
}
