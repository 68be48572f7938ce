//go:build !soak

package sim

const defaultSeeds = "1-300"
