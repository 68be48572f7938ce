package parttest

import (
	"fmt"

	"github.com/muster/muster/internal/mesh"
	"github.com/muster/muster/internal/wire"
)

// Link is a peers.Link that writes each frame into the transcript, as in
//
//	to 20 in world (low): envelope number=7 length=2 + "hi"
//
// Frames in the Urgent lane name none.
type Link struct {
	// Late is what Withdraw reports, and CanShare what Share does.
	Late, CanShare bool

	transcript *Transcript
	seat       int // 0 for the root
	streams    uint64
	expected   map[uint64][]byte
}

// NewLink returns a link to a seat, or with 0 to the root.
func (s *Transcript) NewLink(seat int) *Link {
	return &Link{transcript: s, seat: seat, expected: map[uint64][]byte{}}
}

func (l *Link) record(lane mesh.Lane, frame *wire.Frame, text string) {
	if l.seat == 0 {
		l.transcript.Logf("to root: %s", text)
		return
	}
	if frame.GetTo() != Port(l.seat) || frame.GetEpochId() != EpochID {
		l.transcript.T.Errorf("a frame for seat %d has the header %v", l.seat, frame)
	}
	where := ""
	if frame.GetGroup() != 0 {
		where = " in " + l.transcript.GroupName(frame.GetGroup())
	}
	l.note(where + map[mesh.Lane]string{mesh.High: " (high)", mesh.Low: " (low)"}[lane] + ": " + text)
}

func (l *Link) note(text string) {
	l.transcript.lines = append(l.transcript.lines, line{fmt.Sprint("to ", l.seat, text), l.seat})
}

// Peer returns the seat, which is also its endpoint's number.
func (l *Link) Peer() uint64 { return uint64(l.seat) }

// Down returns nil: a test tells the parts of a failure itself.
func (l *Link) Down() *mesh.Down { return nil }

// IsLocal reports false: nothing but frames passes between a test and its rank.
func (l *Link) IsLocal() bool { return false }

// Lively reports false: no heartbeats pass either.
func (l *Link) Lively() bool { return false }

// Send records a frame.
func (l *Link) Send(lane mesh.Lane, frame *wire.Frame, payload []byte) {
	if text := Body(frame); len(payload) > 0 {
		l.record(lane, frame, text+" + "+Data(payload))
	} else {
		l.record(lane, frame, text)
	}
}

// SendNow is Send.
func (l *Link) SendNow(lane mesh.Lane, frame *wire.Frame, payload []byte) {
	l.Send(lane, frame, payload)
}

// NewStream counts from 1.
func (l *Link) NewStream() uint64 {
	l.streams++
	return l.streams
}

// Attempt returns the stream on which a body travels after n pauses.
func Attempt(stream uint64, n int) uint64 { return stream + uint64(n)<<48 }

func streamName(stream uint64) string {
	if n := stream >> 48; n > 0 {
		return fmt.Sprintf("stream %d, attempt %d", uint32(stream), n)
	}
	return fmt.Sprint("stream ", stream)
}

// Stream records a body.
func (l *Link) Stream(_ *mesh.Port, lane mesh.Lane, stream uint64, frame *wire.Frame, payload []byte) {
	l.record(lane, frame, streamName(stream)+" + "+Data(payload))
}

// Share records a body, if the link CanShare.
func (l *Link) Share(stream uint64, frame *wire.Frame, payload []byte, _ uint64) bool {
	if l.CanShare {
		l.record(mesh.High, frame, streamName(stream)+" in shared memory + "+Data(payload))
	}
	return l.CanShare
}

// Withdraw records that a body is cut short, unless that is too Late.
func (l *Link) Withdraw(stream uint64) bool {
	if !l.Late {
		l.note(": withdrawn " + streamName(stream))
	}
	return l.Late
}

// Expect notes where Land puts a body.
func (l *Link) Expect(stream uint64, buf []byte) bool {
	former, known := l.expected[stream]
	copy(buf, former)
	l.expected[stream] = buf
	return known
}

// Forget undoes Expect.
func (l *Link) Forget(stream uint64) { delete(l.expected, stream) }

// Expected counts the buffers that the link may still write to.
func (l *Link) Expected() int { return len(l.expected) }

// Land reads a body as a real link does, and returns its frame's payload.
func (l *Link) Land(stream uint64, body []byte) []byte {
	buf, known := l.expected[stream]
	if l.Forget(stream); !known {
		buf = make([]byte, len(body))
	}
	copy(buf, body)
	return buf
}

// Root is a peers.Root. It is up unless it is Gone, which refuses, or Silent.
type Root struct {
	Gone, Silent bool
	link         *Link
}

// Up implements peers.Root.
func (r *Root) Up() bool { return !r.Gone && !r.Silent }

// Lively implements peers.Root.
func (r *Root) Lively() bool { return r.link.Lively() }

// Dialing implements peers.Root.
func (r *Root) Dialing() bool { return r.Silent }

// Unanswered implements peers.Root.
func (r *Root) Unanswered() bool { return r.Silent }

// Send records a frame if the root is up.
func (r *Root) Send(frame *wire.Frame, payload []byte) {
	if r.Up() {
		r.link.Send(mesh.High, frame, payload)
	}
}
