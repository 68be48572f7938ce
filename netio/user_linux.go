package netio

import (
	"net"

	"golang.org/x/sys/unix"
)

// listensAs reports whether the listener of a Unix socket belongs to that user. Anybody
// may take an abstract name, and another user could relay the socket off the machine.
func listensAs(socket net.Conn, user int) (same bool) {
	if raw, err := socket.(*net.UnixConn).SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // fails only if it is closed
			peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
			same = err == nil && int(peer.Uid) == user
		})
	}
	return same
}
