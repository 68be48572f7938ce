//go:build !darwin && !linux

package mesh

import (
	"errors"
	"net"
	"syscall"
)

// Here every connection goes through its blocking methods.

func rawOf(net.Conn) syscall.RawConn               { return nil }
func readFD(uintptr, []byte) (int, error)          { return 0, errors.ErrUnsupported }
func writeFD(uintptr, []byte, []byte) (int, error) { return 0, errors.ErrUnsupported }
func readable(syscall.RawConn) bool                { return false }
