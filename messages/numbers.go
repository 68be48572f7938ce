package messages

import (
	"reflect"
	"unsafe"
)

// Number is the element type of an all-reduce.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 |
		~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 |
		~float32 | ~float64
}

// ReduceOp says how an all-reduce combines elements.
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
