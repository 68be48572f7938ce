//go:build !linux

package process

import "os"

func family(int) []int { return nil }

func is(int, condition) bool { return false }

func warn(leader *os.Process, sig os.Signal) bool {
	signalGroup(leader, sig)
	return true
}
