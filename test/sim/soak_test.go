//go:build soak

package sim

import "math"

const (
	defaultSeeds = "1-20000"
	maxFailures  = math.MaxUint64
	mostRepeats  = 1000
)
