package collective

import (
	"encoding/binary"
	"math"

	"github.com/muster/muster/internal/pool"
	"github.com/muster/muster/internal/schedule"
)

const (
	// labelSize has 4 bytes each for the two ranks, and 8 for the length. That keeps
	// the parts in a bundle aligned.
	labelSize = 16
	// minBundle is large enough for the pool to recycle.
	minBundle = 512
	// maxBundled is how many small parts for each rank a bundle may hold. No route
	// comes near it.
	maxBundled = 256
)

// bundle is what one send of a route carries: a label for each part that is not
// empty, followed by the part if that is small.
type bundle struct {
	schedule.Transfer
	step int
	data []byte
}

// label says whose a part is. From and to are ranks.
type label struct{ from, to, length int }

func (b *bundle) add(l label, small []byte) {
	if b.data == nil {
		b.data = pool.Get(minBundle)[:0]
	}
	data := pool.Grow(b.data, labelSize+len(small))
	data = binary.BigEndian.AppendUint32(data, uint32(l.from))
	data = binary.BigEndian.AppendUint32(data, uint32(l.to))
	b.data = append(binary.BigEndian.AppendUint64(data, uint64(l.length)), small...)
}

func (b *bundle) free() {
	pool.Put(b.data)
	b.data = nil
}

// cutPart reads the first part of a bundle, in a group of that size.
func cutPart(data []byte, size, maxSmall int) (l label, small, rest []byte, err error) {
	if len(data) < labelSize {
		return label{}, nil, nil, ErrMalformed
	}
	from, to, length := binary.BigEndian.Uint32(data), binary.BigEndian.Uint32(data[4:]), binary.BigEndian.Uint64(data[8:])
	end := labelSize
	if length <= uint64(maxSmall) {
		end += int(length)
	}
	if max(from, to) >= uint32(size) || from == to || length > math.MaxInt || end > len(data) {
		return label{}, nil, nil, ErrMalformed
	}
	return label{int(from), int(to), int(length)}, data[labelSize:end:end], data[end:], nil
}
