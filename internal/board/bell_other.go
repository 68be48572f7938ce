//go:build !linux

package board

// sendByte is never reached, since only Linux has the memory for a board.
func sendByte(uintptr, string) {}
