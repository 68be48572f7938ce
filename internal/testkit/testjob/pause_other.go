//go:build unix && !linux

package testjob

// awaitStop has no call here that would leave the child's status for its Wait.
func awaitStop(int) {}
