// Package random supplies identities and jitter. They come from crypto/rand, because a
// test can seed that, with testing/cryptotest, and cannot seed math/rand/v2.
package random

import (
	"crypto/rand"
	"encoding/binary"
	"time"
)

// Uint64 returns any number.
func Uint64() uint64 {
	var bytes [8]byte
	rand.Read(bytes[:])
	return binary.LittleEndian.Uint64(bytes[:])
}

// Below returns a time from 0 up to limit, which must be positive.
func Below(limit time.Duration) time.Duration { return time.Duration(Uint64() % uint64(limit)) }
