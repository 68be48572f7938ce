package messages

import (
	"reflect"
	"unsafe"
)

// Number is the element type of the typed collectives.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 |
		~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 |
		~float32 | ~float64
}

// ReduceOp says how a reduction combines elements.
type ReduceOp int

// Integer sums wrap around. Min and Max give NaN if any element is NaN.
const (
	Sum ReduceOp = iota + 1
	Min
	Max
)

// Numbers is a slice of numbers with its type erased, so that one message can
// carry any of them.
type Numbers struct {
	kind  reflect.Kind
	bytes []byte
}

// NumbersOf returns a view of values, not a copy.
func NumbersOf[T Number](values []T) Numbers {
	element := reflect.TypeFor[T]()
	first := (*byte)(unsafe.Pointer(unsafe.SliceData(values)))
	return Numbers{element.Kind(), unsafe.Slice(first, len(values)*int(element.Size()))}
}

// Kind returns the kind of the elements.
func (n Numbers) Kind() reflect.Kind { return n.kind }

// Bytes returns the memory of the elements.
func (n Numbers) Bytes() []byte { return n.bytes }

// Parts is several slices of one type of number, with that type erased.
type Parts struct {
	kind  reflect.Kind
	bytes [][]byte
}

// PartsOf returns a view of each part, not a copy. It records T even if there is no part.
func PartsOf[T Number](parts [][]T) Parts {
	bytes := make([][]byte, len(parts))
	for i, part := range parts {
		bytes[i] = NumbersOf(part).bytes
	}
	return Parts{reflect.TypeFor[T]().Kind(), bytes}
}

// Kind returns the kind of the elements.
func (p Parts) Kind() reflect.Kind { return p.kind }

// Bytes returns the memory of each part.
func (p Parts) Bytes() [][]byte { return p.bytes }

// ValuesOf returns data as values of T, without any bytes left over at the end. It is
// a view if data is aligned for T, as what a typed collective puts in a Reply is, and
// otherwise a copy.
func ValuesOf[T Number](data []byte) []T {
	first, count := unsafe.Pointer(unsafe.SliceData(data)), len(data)/int(unsafe.Sizeof(T(0)))
	switch {
	case data == nil:
		return nil
	case count > 0 && uintptr(first)%unsafe.Alignof(T(0)) == 0:
		return unsafe.Slice((*T)(first), count)
	}
	values := make([]T, count)
	copy(NumbersOf(values).bytes, data)
	return values
}
