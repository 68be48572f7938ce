package matching_test

import (
	"math/rand/v2"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/parttest"
	"github.com/muster/muster/actors/rank/internal/transfer"
	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/wire"
)

// end is one of two ranks, and its link to the other. A frame is queued, written, read
// and handled in separate steps, as on a real link, so a test can act between any two.
type end struct {
	rank
	link  link
	other *end

	lanes   [mesh.Low + 1][]packet
	written []packet
	mailbox []func()
	// incoming has all data that was ever announced to this end.
	incoming map[*transfer.Incoming]bool
}

type packet struct {
	frame   *wire.Frame
	payload []byte
	stream  uint64
}

func connect(a, b rank) (*end, *end) {
	x, y := &end{rank: a}, &end{rank: b}
	x.other, y.other = y, x
	for _, e := range []*end{x, y} {
		seat := e.other.Peers.Seat
		e.link, e.incoming = link{e.NewLink(seat), e}, map[*transfer.Incoming]bool{}
		e.Peers.Get(seat).Hear(e.link, &wire.Frame{})
	}
	return x, y
}

// link queues what the kit's link would only record.
type link struct {
	*parttest.Link
	end *end
}

func (l link) Send(lane mesh.Lane, frame *wire.Frame, payload []byte) {
	l.end.lanes[lane] = append(l.end.lanes[lane], packet{proto.CloneOf(frame), slices.Clone(payload), 0})
}

func (l link) Stream(_ *mesh.Port, lane mesh.Lane, stream uint64, frame *wire.Frame, payload []byte) {
	l.end.lanes[lane] = append(l.end.lanes[lane], packet{frame, payload, stream})
}

func (l link) Withdraw(stream uint64) (late bool) {
	low := &l.end.lanes[mesh.Low]
	queued := len(*low)
	*low = slices.DeleteFunc(*low, func(p packet) bool { return p.stream == stream })
	return len(*low) == queued
}

// step takes one of the steps that are possible, and reports whether any was.
func (e *end) step(random *rand.Rand) bool {
	steps := []func(*rand.Rand) bool{e.write, e.read, e.handle}
	for _, i := range random.Perm(len(steps)) {
		if steps[i](random) {
			return true
		}
	}
	return false
}

func (e *end) write(random *rand.Rand) bool {
	for lane, queue := range e.lanes {
		if len(queue) == 0 {
			continue
		}
		i := 0
		for i < len(queue)-1 && queue[i].stream != 0 && random.IntN(2) == 0 { // later frames may overtake a body
			i++
		}
		p := queue[i]
		if e.lanes[lane] = slices.Delete(queue, i, i+1); p.stream != 0 {
			p.payload = slices.Clone(p.payload)
			e.mailbox = append(e.mailbox, func() { e.Sender.OnSent(e.link, p.stream) })
		}
		e.written = append(e.written, p)
		return true
	}
	return false
}

func (e *end) read(*rand.Rand) bool {
	if len(e.other.written) == 0 {
		return false
	}
	p := e.other.written[0]
	if e.other.written = e.other.written[1:]; p.stream != 0 {
		p.payload = e.link.Land(p.stream, p.payload)
	}
	e.mailbox = append(e.mailbox, func() { e.route(p) })
	return true
}

func (e *end) handle(*rand.Rand) bool {
	if len(e.mailbox) == 0 {
		return false
	}
	next := e.mailbox[0]
	e.mailbox = e.mailbox[1:]
	next()
	e.Take()
	return true
}

func (e *end) route(p packet) {
	from, l := e.Peers.Get(e.other.Peers.Seat), e.link
	switch f := p.frame; {
	case f.GetEnvelope() != nil:
		if in := e.Receiver.OnEnvelope(from, e.Groups.Admit(from, groups.WorldKey), l, f.GetEnvelope(), p.payload); in != nil {
			e.incoming[in] = true
			e.matcher.OnMessage(in, f.GetEnvelope())
		}
	case f.GetPayload() != nil:
		e.Receiver.OnBody(l, p.stream, p.payload)
	case f.GetRetract() != nil:
		e.Receiver.OnRetract(l, f.GetRetract().GetStream())
	case f.GetPull() != nil:
		e.Sender.OnPull(l, f.GetPull())
	case f.GetHandover() != nil:
		e.Sender.OnHandover(l, f.GetHandover())
		e.Receiver.OnHandover(l, f.GetHandover())
	case f.GetCredit() != nil:
		e.Sender.OnCredit(from, f.GetCredit())
	case f.GetFlush() != nil:
		e.Groups.OnFlush(from, groups.WorldKey)
	case f.GetFlushed() != nil:
		e.Groups.OnFlushed(from, groups.WorldKey, f.GetFlushed())
	case f.GetBye() != nil:
		e.Groups.OnBye(from, f.GetGroup(), f.GetBye())
	}
}
