// Package bench is the method by which operations are timed and their results
// checked, for muster bench and the programs in bench. The drivers for other
// libraries, in bench/drivers, follow it step for step.
package bench

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/muster/muster/internal/limits"
)

// Collectives are the cases that have speed targets, and that every peer has.
const Collectives = "barrier,allgather:64,broadcast:1KiB,allreduce:8,split,allgather:64KiB,broadcast:4MiB,allreduce:4MiB"

// Typed are the other collectives that have speed targets.
const Typed = "alltoall:64,gather:64,scatter:64,reduce:8,reducescatter:1KiB," +
	"alltoall:64KiB,gather:4MiB,scatter:4MiB,reduce:4MiB,reducescatter:4MiB"

// RoundTrips are the point-to-point cases that have speed targets.
const RoundTrips = "roundtrip:8,roundtrip:1MiB"

// The operations, by what their size is.
var (
	sizeless = []string{"barrier", "split"}
	ofBuffer = []string{"broadcast", "allreduce", "reduce", "reducescatter", "roundtrip", "overlap"}
	ofPart   = []string{"allgather", "allgatherv", "gather", "scatter", "alltoall"}
)

// A Case is an operation and the size of its buffer, or of one part if it has one
// for each rank.
type Case struct {
	Op    string `json:"op"`
	Bytes int    `json:"bytes"`
}

func (c Case) String() string {
	if c.Bytes == 0 {
		return c.Op
	}
	return c.Op + " " + c.Size()
}

// Size returns text such as "64 KiB", or "" if the operation carries no data.
func (c Case) Size() string {
	if c.Bytes == 0 {
		return ""
	}
	return strings.Replace(humanize.IBytes(uint64(c.Bytes)), ".0 ", " ", 1)
}

// ParseCases reads a list such as "barrier,allgather:64KiB". An operation that
// carries data and is given no size stands for a sweep from 8 B to 2 MiB. The
// list "none" is empty.
func ParseCases(list string) ([]Case, error) {
	if list == "none" {
		return nil, nil
	}
	var cases []Case
	for item := range strings.SplitSeq(list, ",") {
		op, size, sized := strings.Cut(strings.TrimSpace(item), ":")
		carries := slices.Contains(ofBuffer, op) || slices.Contains(ofPart, op)
		switch {
		case !carries && (sized || !slices.Contains(sizeless, op)):
			return nil, fmt.Errorf("bad operation %q: want %s, or one of these with an optional :SIZE: %s",
				item, strings.Join(sizeless, ", "), strings.Join(slices.Concat(ofBuffer, ofPart), ", "))
		case !carries:
			cases = append(cases, Case{Op: op})
		case !sized:
			for bytes := WordSize; bytes <= 2<<20; bytes *= 8 {
				cases = append(cases, Case{op, bytes})
			}
		default:
			bytes, err := humanize.ParseBytes(size)
			if err != nil || bytes == 0 || bytes%WordSize != 0 || bytes > limits.Message {
				return nil, fmt.Errorf("bad size in %q: want a multiple of 8 bytes up to 1GiB, such as 64 or 4MiB", item)
			}
			cases = append(cases, Case{op, int(bytes)})
		}
	}
	return cases, nil
}

// Fits reports why a group of that size cannot run the case.
func (c Case) Fits(size int) error {
	switch {
	case (c.Op == "roundtrip" || c.Op == "overlap") && size < 2:
		return fmt.Errorf("%v needs two ranks", c)
	case slices.Contains(ofPart, c.Op) && int64(c.Bytes)*int64(size) > limits.Message:
		return fmt.Errorf("%v for each of %d ranks is more than 1 GiB", c, size)
	}
	return nil
}
