//go:build darwin || linux

package mesh

import (
	"errors"
	"net"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/internal/tlsconn"
)

// rawOf returns non-blocking access to one of the system's sockets, or nil. A
// type that wraps one wants to see its bytes, so it does not count.
func rawOf(conn net.Conn) syscall.RawConn {
	var raw syscall.RawConn
	switch c := conn.(type) {
	case *net.TCPConn:
		raw, _ = c.SyscallConn()
	case *net.UnixConn:
		raw, _ = c.SyscallConn()
	case *tlsconn.Conn: // see readFuncOf and writeFuncOf
		raw = rawOf(c.Conn)
	}
	return raw
}

func outcome(n int, err error) (int, error) {
	switch {
	case err == nil:
		return n, nil
	case errors.Is(err, syscall.EAGAIN):
		return 0, errWouldBlock
	}
	return 0, err
}

// readable reports whether a read of the socket would not have to wait.
func readable(socket syscall.RawConn) (ready bool) {
	_ = socket.Control(func(fd uintptr) { // fails only if it is closed
		n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		ready = n != 0
	})
	return ready
}
