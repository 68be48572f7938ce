//go:build !linux

package netio

import "net"

// Only Linux uses Unix sockets.
func listensAs(net.Conn, int) bool { return false }
