package mesh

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

	root, _, err := NewRootEndpoint(Config{}, listener.Addr().String(), func(Event) {})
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

func TestSuspendedMachineIsAPause(t *testing.T) {
	e, err := newEndpoint(Config{})
	noError(t, err)
	defer e.cancel()
	e.clock.lastDate = e.clock.lastDate.Add(-time.Hour) // only the wall clock has run
	before := e.Paused()
	if e.tick(); before < time.Hour || e.Paused() < time.Hour {
		t.Errorf("paused for %v before the next tick, and for %v after it", before, e.Paused())
	}
}
