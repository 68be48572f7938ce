package bench

import (
	"encoding/binary"
	"fmt"
)

// WordSize is the unit of data. Word 0 of a rank's part carries the stamp of the
// step, and word j holds Pattern(rank, salt+j).
const WordSize = 8

// Pattern returns a word that differs with the rank and with n.
func Pattern(rank int, n uint64) uint64 { return uint64(rank+1)*0x9e3779b97f4a7c15 + n }

// Fill writes all words of a part but the stamp.
func Fill(part []byte, rank int, salt uint64) {
	for j := 1; j < len(part)/WordSize; j++ {
		binary.NativeEndian.PutUint64(part[j*WordSize:], Pattern(rank, salt+uint64(j)))
	}
}

// Check verifies what Fill wrote.
func Check(part []byte, rank int, salt uint64) error {
	for j := 1; j < len(part)/WordSize; j++ {
		if got, want := binary.NativeEndian.Uint64(part[j*WordSize:]), Pattern(rank, salt+uint64(j)); got != want {
			return Compare(j, got, want)
		}
	}
	return nil
}

// SetStamp writes the first word of a part.
func SetStamp(part []byte, rank int, stamp uint64) {
	binary.NativeEndian.PutUint64(part, Pattern(rank, stamp))
}

// CheckStamp verifies what SetStamp wrote.
func CheckStamp(part []byte, rank int, stamp uint64) error {
	return Compare(0, binary.NativeEndian.Uint64(part), Pattern(rank, stamp))
}

// Compare returns an error if a word of a result is wrong.
func Compare(word int, got, want uint64) error {
	if got == want {
		return nil
	}
	return fmt.Errorf("wrong result: word %d is %#x, want %#x", word, got, want)
}
