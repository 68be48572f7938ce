package mesh

import (
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/muster/muster/internal/tlsconn"
)

// An encrypted link over one of the system's sockets works as a plain one does: senders
// write without waiting, and streams are read into their receivers' buffers. Only the
// calls on the descriptor differ, so whatever has rawOf(conn) must use these two.

func isEncrypted(conn net.Conn) bool {
	_, ok := conn.(*tlsconn.Conn)
	return ok
}

// readFuncOf returns readFD, or its like for an encrypted connection. That may have
// bytes to give while its socket has none.
func readFuncOf(conn net.Conn) func(fd uintptr, p []byte) (int, error) {
	session, ok := conn.(*tlsconn.Conn)
	if !ok {
		return readFD
	}
	var socket uintptr
	read := func(p []byte) (int, error) {
		n, err := readFD(socket, p)
		if n == 0 && err == nil {
			err = io.EOF
		}
		return n, err
	}
	return func(fd uintptr, p []byte) (int, error) {
		socket = fd
		return session.TryRead(p, read)
	}
}

// writeFuncOf returns writeFD, or its like for an encrypted connection. With that, the
// bytes that one call has not taken must begin the next.
func writeFuncOf(conn net.Conn) func(fd uintptr, head, chunk []byte) (int, error) {
	session, ok := conn.(*tlsconn.Conn)
	if !ok {
		return writeFD
	}
	var socket uintptr
	write := func(p []byte) (int, error) { return writeFD(socket, p, nil) }
	return func(fd uintptr, head, chunk []byte) (int, error) {
		socket = fd
		return session.TryWrite(head, chunk, write)
	}
}

// rouseIfPending is for a poller that stops. It may have moved more from the socket into
// TLS than it has taken out, and the socket will not wake the link's goroutine for that.
func (r *reader) rouseIfPending() {
	if session, ok := r.conn.(*tlsconn.Conn); ok && session.Pending() {
		r.roused = true
		_ = session.SetReadDeadline(time.Unix(1, 0)) // fails only if it is closed
	}
}

// settleRousing takes the outcome of the goroutine's wait, and drops what rousing has added.
func (r *reader) settleRousing(err error) error {
	if r.roused {
		r.roused = false
		_ = r.conn.SetReadDeadline(time.Time{}) // fails only if it is closed
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return nil
		}
	}
	return err
}
