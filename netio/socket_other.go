//go:build !darwin && !linux

package netio

import (
	"net"
	"syscall"
)

func descriptorLimit() (limit uint64, known bool)         { return 0, false }
func leavePortFree(string, string, syscall.RawConn) error { return nil }
func hasBacklog(net.Listener) bool                        { return true }
