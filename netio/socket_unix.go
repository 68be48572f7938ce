//go:build darwin || linux

package netio

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

func descriptorLimit() (limit uint64, known bool) {
	var both syscall.Rlimit
	err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &both)
	return both.Cur, err == nil
}

// leavePortFree is for a dial to a root on this host that is not up yet. If the
// root's port is an ephemeral one, the dial may be given that very port and connect
// to itself. Its remains would then keep the root from listening for a minute.
func leavePortFree(network, _ string, socket syscall.RawConn) error {
	if network == "unix" {
		return nil
	}
	return socket.Control(func(fd uintptr) {
		_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) // the dial works without
	})
}

// hasBacklog reports whether a dialer may be waiting. Linux fails an accept for
// want of a descriptor even if none is.
func hasBacklog(listener net.Listener) bool {
	waiting := true
	if system, ok := listener.(syscall.Conn); ok {
		if socket, err := system.SyscallConn(); err == nil {
			_ = socket.Control(func(fd uintptr) { // fails only if it is closed
				ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
				waiting = ready != 0
			})
		}
	}
	return waiting
}
