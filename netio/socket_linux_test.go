package netio

import (
	"errors"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/testkit/testjob"
)

func TestDialThatMeetsItselfLeavesThePortFree(t *testing.T) {
	listener, err := system{}.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	noError(t, listener.Close())
	port := listener.Addr().(*net.TCPAddr).Port
	at := &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}

	// The kernel does this to one dial in some thousands.
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	noError(t, err)
	file := os.NewFile(uintptr(fd), "dial")
	socket, err := file.SyscallConn()
	noError(t, err)
	noError(t, errors.Join(leavePortFree("tcp", "", socket), syscall.Bind(fd, at), syscall.Connect(fd, at), file.Close()))

	root, err := NewRootEndpoint(Config{}, listener.Addr().String())
	noError(t, err)
	noError(t, root.Close())
}

func TestOnlyAWaitingDialerIsABacklog(t *testing.T) {
	listener, err := system{}.Listen("tcp", "127.0.0.1:0")
	noError(t, err)
	if hasBacklog(listener) {
		t.Error("a backlog before any dial")
	}
	conn, err := net.Dial("tcp", listener.Addr().String())
	noError(t, err)
	for deadline := time.Now().Add(testjob.Patience); !hasBacklog(listener); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("no backlog after a dial")
		}
	}
	noError(t, errors.Join(conn.Close(), listener.Close()))
}
