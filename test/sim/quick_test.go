//go:build !soak

package sim

const (
	defaultSeeds = "1-300"
	maxFailures  = 10
	mostRepeats  = 30
)
