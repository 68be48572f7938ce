//go:build !linux

package mesh

import (
	"errors"
	"net"
)

// Here all data goes through sockets.

func createShared(uint64) ([]byte, int, error)             { return nil, 0, errors.ErrUnsupported }
func mapShared(*net.UnixConn, uint64, int) ([]byte, error) { return nil, errors.ErrUnsupported }
func closeShared([]byte, int)                              {}
func unmapShared([]byte)                                   {}
