//go:build !amd64

package tally

// cycles takes a nanosecond for a cycle.
func cycles() uint64 { return uint64(Now()) }
