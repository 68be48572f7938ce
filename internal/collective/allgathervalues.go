package collective

import (
	"encoding/binary"
	"math"

	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/messages"
)

func planAllGatherValues(p *Plan, a arguments) *messages.Error {
	if err := p.start(a.data, upAndDown); err != nil {
		return err
	}
	short := a.data
	if len(short) > schedule.ShortPart(p.planner.Layout) {
		short = nil
	}
	p.mover, p.buf = &lengthsFirst{mine: a.data}, behindLength(len(a.data), short)
	return nil
}

// lengthsFirst joins the lengths of all parts, with those parts that are short. The
// long ones then move in place, in one new buffer.
type lengthsFirst struct {
	whole
	mine []byte
	err  error
}

func (*lengthsFirst) expect(p *Plan, _ schedule.Transfer, length int) ([]byte, error) {
	if layout := p.planner.Layout; length > layout.Size()*(lengthSize+schedule.ShortPart(layout)) {
		return nil, ErrMalformed
	}
	return nil, nil
}

func (f *lengthsFirst) absorb(p *Plan, t schedule.Transfer, data []byte) (kept bool, err error) {
	if !t.Combine {
		return f.whole.absorb(p, t, data)
	}
	p.buf = append(p.buf, data...)
	return false, nil
}

func (f *lengthsFirst) stepped(p *Plan) {
	if p.next < len(p.steps) {
		return
	}
	layout, rank := p.planner.Layout, p.planner.Rank
	parts, offsets, err := readLengths(p)
	if f.err = err; err != nil {
		return
	}
	p.mover, p.buf = &longParts{parts: parts}, make([]byte, offsets[layout.Size()])
	for position := range layout.Size() {
		if lo, hi := offsets[position], offsets[position+1]; lo < hi {
			parts[layout.Rank(position)] = p.buf[lo:hi:hi]
		}
	}
	if len(p.buf) > 0 {
		copy(parts[rank], f.mine)
		p.extend(schedule.AllGatherUneven(layout, rank, offsets))
	}
}

// readLengths returns the short parts by rank, and the offsets of the long ones by
// position.
func readLengths(p *Plan) (parts [][]byte, offsets []int, err error) {
	layout, rest, total := p.planner.Layout, p.buf, 0
	parts, offsets = make([][]byte, layout.Size()), make([]int, layout.Size()+1)
	for position := range parts {
		if len(rest) < lengthSize || binary.BigEndian.Uint64(rest) > uint64(math.MaxInt-total) {
			return nil, nil, ErrMalformed
		}
		length := int(binary.BigEndian.Uint64(rest))
		rest, total, offsets[position+1] = rest[lengthSize:], total+length, offsets[position]
		switch {
		case length%p.element.size != 0:
			return nil, nil, ErrMalformed
		case length > schedule.ShortPart(layout):
			offsets[position+1] += length
		case length > len(rest):
			return nil, nil, ErrMalformed
		default:
			parts[layout.Rank(position)], rest = rest[:length:length], rest[length:]
		}
	}
	return parts, offsets, asError(p.planner.checkLength(total))
}

func (*lengthsFirst) laterPeers(p *Plan) []int {
	layout, rank := p.planner.Layout, p.planner.Rank
	return append(schedule.Peers(p.steps), schedule.AllGatherPeers(layout, rank)...)
}

// result is reached only if the lengths were refused.
func (f *lengthsFirst) result(*Plan) (messages.Reply, error) { return messages.Reply{}, f.err }

// longParts is the second phase of lengthsFirst.
type longParts struct {
	inPlace
	parts [][]byte
}

func (l *longParts) result(*Plan) (messages.Reply, error) { return messages.Reply{Parts: l.parts}, nil }
