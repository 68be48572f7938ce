package collective

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"reflect"
	"strconv"
	"unsafe"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

var reduceNames = map[messages.ReduceOp]string{messages.Sum: "sum", messages.Min: "min", messages.Max: "max"}

func reduceName(op messages.ReduceOp) string {
	return cmp.Or(reduceNames[op], fmt.Sprint("operation ", int(op)))
}

// bigEndian marks the elements of such hosts, whose bytes others would misread.
const bigEndian = 1 << 8

func elementCode(kind reflect.Kind) uint32 {
	if binary.NativeEndian.Uint16([]byte{0, 1}) == 1 {
		return uint32(kind) | bigEndian
	}
	return uint32(kind)
}

func elementName(code uint32) string {
	name := reflect.Kind(code &^ bigEndian).String()
	if code&bigEndian != 0 {
		return "big-endian " + name
	}
	return name
}

// setElement puts the type of a collective's values in its signature.
func (p *Plan) setElement(kind reflect.Kind) *messages.Error {
	kind = sized(kind)
	element := elements[kind]
	if element.fold == nil {
		return fault.Invalid("the values do not come from NumbersOf or PartsOf")
	}
	p.element, p.Signature.element = element, elementCode(kind)
	return nil
}

// setReduction puts a reduction's operation, and the type and number of its values,
// in the signature.
func (p *Plan) setReduction(a arguments) *messages.Error {
	if err := p.setElement(a.kind); err != nil {
		return err
	}
	if a.reduce < messages.Sum || a.reduce > messages.Max {
		return fault.Invalid("the operation %d is not Sum, Min or Max", a.reduce)
	}
	p.Signature.reduce, p.Signature.length = uint32(a.reduce), uint64(len(a.data)/p.element.size)
	return nil
}

func (p *Plan) fold(into, from []byte) {
	p.element.fold(messages.ReduceOp(p.Signature.reduce), into, from)
}

// element is how to fold one type of number.
type element struct {
	size int
	fold func(op messages.ReduceOp, into, from []byte)
}

var elements = [reflect.UnsafePointer + 1]element{
	reflect.Int8: {1, fold[int8]}, reflect.Int16: {2, fold[int16]},
	reflect.Int32: {4, fold[int32]}, reflect.Int64: {8, fold[int64]},
	reflect.Uint8: {1, fold[uint8]}, reflect.Uint16: {2, fold[uint16]},
	reflect.Uint32: {4, fold[uint32]}, reflect.Uint64: {8, fold[uint64]},
	reflect.Float32: {4, fold[float32]}, reflect.Float64: {8, fold[float64]},
}

// sized replaces the kinds whose size depends on the host.
func sized(kind reflect.Kind) reflect.Kind {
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

func fold[T messages.Number](op messages.ReduceOp, into, from []byte) {
	dst := numbers[T](into)
	src := numbers[T](from)[:len(dst)]
	switch op {
	case messages.Sum:
		// The compiler does not unroll, and this is most of a large all-reduce.
		for ; len(dst) >= 4 && len(src) >= 4; dst, src = dst[4:], src[4:] {
			dst[0] += src[0]
			dst[1] += src[1]
			dst[2] += src[2]
			dst[3] += src[3]
		}
		for i := range dst {
			dst[i] += src[i]
		}
	case messages.Min:
		for i := range dst {
			dst[i] = min(dst[i], src[i])
		}
	case messages.Max:
		for i := range dst {
			dst[i] = max(dst[i], src[i])
		}
	}
}

// numbers relies on Go aligning an allocation whose length is a multiple of 8 to 8.
func numbers[T messages.Number](b []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/int(unsafe.Sizeof(T(0))))
}
