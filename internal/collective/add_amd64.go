package collective

import (
	"unsafe"

	"github.com/muster/muster/messages"
)

// addVectors adds the first values of a and b into dst, and returns how many. It uses
// SSE2, which every amd64 has, and which rounds as Go's own sums do.
func addVectors[T messages.Number](dst, a, b []T) int {
	const block = 64
	size := int(unsafe.Sizeof(T(0)))
	blocks := len(dst) * size / block
	if blocks == 0 || size < 4 {
		return 0
	}
	d, x, y := unsafe.Pointer(&dst[0]), unsafe.Pointer(&a[0]), unsafe.Pointer(&b[0])
	switch isFloat := T(1)/2 != 0; {
	case isFloat && size == 4:
		addFloat32(d, x, y, blocks)
	case isFloat:
		addFloat64(d, x, y, blocks)
	case size == 4:
		addInt32(d, x, y, blocks)
	default:
		addInt64(d, x, y, blocks)
	}
	return blocks * block / size
}

//go:noescape
func addFloat32(dst, a, b unsafe.Pointer, blocks int)

//go:noescape
func addFloat64(dst, a, b unsafe.Pointer, blocks int)

//go:noescape
func addInt32(dst, a, b unsafe.Pointer, blocks int)

//go:noescape
func addInt64(dst, a, b unsafe.Pointer, blocks int)
