package collective

import (
	"encoding/binary"

	"github.com/muster/muster/internal/schedule"
	"github.com/muster/muster/messages"
)

// lengthSize is the room for the length in front of each part.
const lengthSize = 8

func planAllGather(p *Plan, a arguments) *messages.Error {
	err := p.start(a.data, upAndDown)
	if err == nil {
		p.mover, p.buf = joined{}, behindLength(len(a.data), a.data)
	}
	return err
}

func behindLength(length int, data []byte) []byte {
	return append(binary.BigEndian.AppendUint64(make([]byte, 0, lengthSize+len(data)), uint64(length)), data...)
}

// joined appends parts of any size on their way up the tree, each behind its
// length, and brings them all down again.
type joined struct{ whole }

func (joined) expect(p *Plan, _ schedule.Transfer, length int) ([]byte, error) {
	return nil, asError(p.planner.checkLength(length - lengthSize*p.planner.Layout.Size()))
}

func (j joined) absorb(p *Plan, t schedule.Transfer, data []byte) (kept bool, err error) {
	if !t.Combine {
		return j.whole.absorb(p, t, data)
	}
	p.buf = append(p.buf, data...)
	_, err = j.expect(p, t, len(p.buf))
	return false, err
}

func (joined) result(p *Plan) (messages.Reply, error) {
	layout, rest := p.planner.Layout, p.buf
	parts := make([][]byte, layout.Size())
	for position := range parts {
		if len(rest) < lengthSize || binary.BigEndian.Uint64(rest) > uint64(len(rest)-lengthSize) {
			return messages.Reply{}, ErrMalformed
		}
		end := lengthSize + int(binary.BigEndian.Uint64(rest))
		parts[layout.Rank(position)], rest = rest[lengthSize:end:end], rest[end:]
	}
	return messages.Reply{Parts: parts}, nil
}
