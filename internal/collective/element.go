package collective

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"reflect"
	"strconv"
	"unsafe"

	"github.com/muster/muster/messages"
)

var reduceNames = map[messages.ReduceOp]string{messages.Sum: "sum", messages.Min: "min", messages.Max: "max"}

func reduceName(op messages.ReduceOp) string {
	return cmp.Or(reduceNames[op], fmt.Sprint("operation ", int(op)))
}

// bigEndian marks the elements of such hosts, whose bytes others would misread.
const bigEndian = 1 << 8

var byteOrder = uint32(binary.NativeEndian.Uint16([]byte{0, 1})&1) * bigEndian

func elementCode(kind reflect.Kind) uint32 { return uint32(fixedSize(kind)) | byteOrder }

func elementName(code uint32) string {
	name := reflect.Kind(code &^ bigEndian).String()
	if code&bigEndian != 0 {
		return "big-endian " + name
	}
	return name
}

// elementType is for a signature of this rank's own.
func (s Signature) elementType() *element { return &elements[s.element&^bigEndian] }

func (p *Plan) fold(into, from []byte) {
	p.element.fold(messages.ReduceOp(p.Signature.reduce), into, into, from)
}

// element is how to fold one type of number.
type element struct {
	size int
	// fold combines a and b into dst, which may be a.
	fold func(op messages.ReduceOp, dst, a, b []byte)
}

var elements = [reflect.UnsafePointer + 1]element{
	reflect.Int8: {1, fold[int8]}, reflect.Int16: {2, fold[int16]},
	reflect.Int32: {4, fold[int32]}, reflect.Int64: {8, fold[int64]},
	reflect.Uint8: {1, fold[uint8]}, reflect.Uint16: {2, fold[uint16]},
	reflect.Uint32: {4, fold[uint32]}, reflect.Uint64: {8, fold[uint64]},
	reflect.Float32: {4, fold[float32]}, reflect.Float64: {8, fold[float64]},
}

// fixedSize replaces the kinds whose size depends on the host.
func fixedSize(kind reflect.Kind) reflect.Kind {
	switch {
	case kind == reflect.Int && strconv.IntSize == 64:
		return reflect.Int64
	case kind == reflect.Int:
		return reflect.Int32
	case kind == reflect.Uint && strconv.IntSize == 64:
		return reflect.Uint64
	case kind == reflect.Uint:
		return reflect.Uint32
	}
	return kind
}

func fold[T messages.Number](op messages.ReduceOp, into, left, right []byte) {
	dst := numbers[T](into)
	a, b := numbers[T](left)[:len(dst)], numbers[T](right)[:len(dst)]
	switch op {
	case messages.Sum:
		// This is most of a large all-reduce, and the compiler neither vectorizes nor unrolls.
		n := addVectors(dst, a, b)
		dst, a, b = dst[n:], a[n:], b[n:]
		for ; len(dst) >= 4 && len(a) >= 4 && len(b) >= 4; dst, a, b = dst[4:], a[4:], b[4:] {
			dst[0], dst[1], dst[2], dst[3] = a[0]+b[0], a[1]+b[1], a[2]+b[2], a[3]+b[3]
		}
		for i := range dst {
			dst[i] = a[i] + b[i]
		}
	case messages.Min:
		for i := range dst {
			dst[i] = min(a[i], b[i])
		}
	case messages.Max:
		for i := range dst {
			dst[i] = max(a[i], b[i])
		}
	}
}

// numbers relies on Go aligning an allocation whose length is a multiple of 8 to 8.
func numbers[T messages.Number](b []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(T(0))))
}
