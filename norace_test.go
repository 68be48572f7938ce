//go:build !race

package muster_test

// A steady message may allocate its length divided by allocationShare.
const allocationShare = 16
