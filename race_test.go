//go:build race

package muster_test

// The race detector makes sync.Pool drop a quarter of what it is given.
const allocationShare = 2
