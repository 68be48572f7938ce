//go:build !race

package api_test

// poolMissPercent is how many messages may find their sync.Pool empty, as after
// a garbage collection.
const poolMissPercent = 10

const raceDetector = false
