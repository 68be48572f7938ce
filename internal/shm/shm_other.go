//go:build !linux

package shm

import (
	"errors"
	"net"
)

// Create fails here, so all data goes through sockets.
func Create(uint64, int) ([]byte, int, error) { return nil, 0, errors.ErrUnsupported }

// Open fails likewise.
func Open(int, int, uint64, int, bool) ([]byte, error) { return nil, errors.ErrUnsupported }

// PeerPID fails likewise.
func PeerPID(*net.UnixConn) (int, error) { return 0, errors.ErrUnsupported }

// Close has nothing to do.
func Close(int) {}

// Unmap has nothing to do.
func Unmap([]byte) {}
