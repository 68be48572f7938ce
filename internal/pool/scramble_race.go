//go:build race

package pool

// Scramble says whether recycled objects are overwritten with nonsense on release,
// so that a use after release fails a test. Builds with the race detector do so.
const Scramble = true
