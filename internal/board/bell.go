package board

import (
	"fmt"
	"net"
	"syscall"
)

// bell wakes a rank that has stopped polling. It is a datagram socket with an abstract
// name, so any rank can ring it without a link, and Go waits on it without a thread.
// A ring means only "look again": a stray one is harmless, and the rank also looks by
// itself now and then, in case one is lost.
type bell struct {
	board uint64
	conn  *net.UnixConn
	raw   syscall.RawConn
}

func bellName(board uint64, rank int) string {
	return fmt.Sprintf("@muster-bell-%016x-%d", board, rank)
}

func openBell(board uint64, rank int, wake func()) (*bell, error) {
	conn, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: bellName(board, rank)})
	if err != nil {
		return nil, err
	}
	raw, _ := conn.SyscallConn() // fails only for a nil connection
	go func() {
		for one := make([]byte, 1); ; wake() {
			if _, err := conn.Read(one); err != nil {
				return
			}
		}
	}()
	return &bell{board, conn, raw}, nil
}

// ring never waits, even for a rank that is frozen with a full socket.
func (b *bell) ring(rank int) {
	_ = b.raw.Control(func(fd uintptr) { sendByte(fd, bellName(b.board, rank)) })
}

func (b *bell) close() { _ = b.conn.Close() }
