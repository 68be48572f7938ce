package testjob

import (
	"errors"

	"golang.org/x/sys/unix"
)

// awaitStop returns once every thread of a child has stopped, or it has ended. Until
// one thread gets to run and take the signal, the others go on.
func awaitStop(pid int) {
	var info unix.Siginfo
	for errors.Is(unix.Waitid(unix.P_PID, pid, &info, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil), unix.EINTR) {
		continue
	}
}
