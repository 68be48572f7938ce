package bench

import (
	"encoding/binary"
	"fmt"
)

// Data is made of 64-bit words. Word 0 of a rank's part carries the stamp of
// the step, and word j holds pattern(rank, salt+j).
const wordSize = 8

func pattern(rank int, n uint64) uint64 { return uint64(rank+1)*0x9e3779b97f4a7c15 + n }

func fill(part []byte, rank int, salt uint64) {
	for j := 1; j < len(part)/wordSize; j++ {
		binary.NativeEndian.PutUint64(part[j*wordSize:], pattern(rank, salt+uint64(j)))
	}
}

func check(part []byte, rank int, salt uint64) error {
	for j := 1; j < len(part)/wordSize; j++ {
		if got, want := binary.NativeEndian.Uint64(part[j*wordSize:]), pattern(rank, salt+uint64(j)); got != want {
			return wrong(j, got, want)
		}
	}
	return nil
}

func setStamp(part []byte, rank int, stamp uint64) {
	binary.NativeEndian.PutUint64(part, pattern(rank, stamp))
}

func checkStamp(part []byte, rank int, stamp uint64) error {
	if got, want := binary.NativeEndian.Uint64(part), pattern(rank, stamp); got != want {
		return wrong(0, got, want)
	}
	return nil
}

func wrong(word int, got, want uint64) error {
	return fmt.Errorf("wrong result: word %d is %#x, want %#x", word, got, want)
}
