//go:build race

package api_test

// The race detector makes sync.Pool drop a quarter of what it is given, and a
// message may pass through two buffers.
const poolMissPercent = 75

const raceDetector = true
