// Package pool recycles payload buffers, so that a steady stream of messages
// into the caller's own memory allocates nothing that grows with them.
package pool

import (
	"math/bits"
	"sync"
	"unsafe"
)

const (
	// Up to exact, each length has a class of its own. Beyond it there are eight classes
	// to each doubling, so at most an eighth is wasted.
	exact = 256
	// Beyond largest, the allocator does as well or better.
	largest = 64 << 20
)

var classes [exact + 8*27]sync.Pool

func class(n int) (index, size int) {
	if n <= exact {
		return n, n
	}
	shift := bits.Len(uint(n-1)) - 4
	steps := (n-1)>>shift + 1
	return exact + 8*shift + steps - 9, steps << shift
}

// Size returns the memory behind a buffer of n bytes.
func Size(n int) int {
	if n == 0 || n > largest {
		return n
	}
	_, size := class(n)
	return size
}

// Get returns n bytes of arbitrary content.
func Get(n int) []byte {
	if n == 0 || n > largest {
		return make([]byte, n)
	}
	index, size := class(n)
	if first, ok := classes[index].Get().(*byte); ok {
		return unsafe.Slice(first, size)[:n]
	}
	return make([]byte, n, size)
}

// Put takes back a buffer from Get that nothing refers to any more.
func Put(buf []byte) {
	if Scramble {
		scramble(buf)
	}
	if n := cap(buf); n > 0 && n <= largest {
		if index, size := class(n); size == n {
			classes[index].Put(unsafe.SliceData(buf))
		}
	}
}

func scramble(buf []byte) {
	for n := copy(buf, "\xdb"); n < len(buf); n *= 2 {
		copy(buf[n:], buf[:n])
	}
}

// Grow returns buf with room for n more bytes. If that takes another buffer, it
// puts buf back, and leaves room for more.
func Grow(buf []byte, n int) []byte {
	if cap(buf)-len(buf) >= n {
		return buf
	}
	grown := Get(1 << bits.Len(uint(2*len(buf)+n-1)))[:len(buf)]
	copy(grown, buf)
	Put(buf)
	return grown
}
