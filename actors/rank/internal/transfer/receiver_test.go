package transfer_test

import (
	"bytes"
	"testing"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/parttest"
	"github.com/muster/muster/actors/rank/internal/transfer"
	"github.com/muster/muster/internal/wire"
)

// Two of the first length fit the budget, and the second never does.
const fits, huge = 400_000, 2 << 20

func (r rank) Arrived(in *transfer.Incoming)   { r.Logf("arrived: %s", parttest.Data(in.Data)) }
func (r rank) Retracted(in *transfer.Incoming) { r.Logf("retracted: %d bytes", in.Length) }

// newReceiver returns a rank that has given its peer credit already.
func newReceiver(t *testing.T, job parttest.Job) rank {
	r := newRank(t, job)
	r.Receiver.Discard(r.offered(9, 1))
	r.Expect("to 20: credit user=65536")
	return r
}

func (r rank) offered(stream uint64, length int) *transfer.Incoming {
	return r.Envelope(20, r.World, &wire.Envelope{Stream: stream, Length: uint64(length)}, "")
}

func TestUnexpectedBodiesArePulledInOrderAsRoomIsMade(t *testing.T) {
	r := newReceiver(t, parttest.Job{})
	var held []*transfer.Incoming
	for stream, length := range []int{fits, fits, huge, fits, fits} {
		held = append(held, r.offered(uint64(stream+1), length))
		r.Receiver.Hold(held[stream], r)
	}
	r.Expect(`
		to 20: pull stream=1
		to 20: pull stream=2`)
	r.Body(20, 1, make([]byte, fits))
	r.Expect("arrived: 400000 bytes")
	r.Receiver.Keep(held[0])
	r.Expect("to 20: pull stream=4")
	r.Receiver.OnRetract(r.link, 2)
	r.Expect(`
		retracted: 400000 bytes
		to 20: pull stream=5`)
}

func TestCancelledReceiveWithNoRoomLeavesTheBodyWithItsSender(t *testing.T) {
	r := newReceiver(t, parttest.Job{})
	in, buf, body := r.offered(1, huge), make([]byte, huge), bytes.Repeat([]byte{7}, huge)
	r.Receiver.Try(in, r, buf)
	r.Receiver.GiveBack(in)
	r.Receiver.Hold(in, r)
	r.Expect(`
		to 20: pull stream=1 tentative
		to 20: handover stream=1 PAUSED`)
	if in.Data != nil || r.link.Expected() > 0 {
		t.Error("a paused body has a buffer")
	}

	r.Receiver.Try(in, r, buf)
	r.Body(20, 1, make([]byte, huge)) // the first attempt, which was on its way
	r.Expect("to 20: pull stream=1 tentative attempt=1")
	r.Body(20, parttest.Attempt(1, 1), body)
	r.Expect(`
		to 20: handover stream=1 RECEIVED
		arrived: 2097152 bytes`)
	if !bytes.Equal(buf, body) {
		t.Error("the body is not in the buffer")
	}
}

func TestCommittedBodyIsTakenWithoutRoom(t *testing.T) {
	r := newReceiver(t, parttest.Job{})
	in := r.offered(1, huge)
	r.Receiver.Try(in, r, nil)
	r.Receiver.GiveBack(in)
	r.Receiver.Hold(in, r)
	r.Take()
	r.Receiver.OnHandover(r.link, &wire.Handover{Stream: 1, Step: wire.Handover_COMMITTED})
	r.Expect("to 20: pull stream=1 attempt=1")
}

func TestBodyThatCannotPauseMovesOutOfTheCallersBuffer(t *testing.T) {
	for name, c := range map[string]struct {
		job    parttest.Job
		length int
		landed bool
	}{
		"the budget has room":         {parttest.Job{}, fits, false},
		"it has just landed":          {parttest.Job{}, fits, true},
		"a peer of the first release": {parttest.Job{Old: 20}, huge, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReceiver(t, c.job)
			in, buf, body := r.offered(1, c.length), make([]byte, c.length), bytes.Repeat([]byte{7}, c.length)
			r.Receiver.Try(in, r, buf)
			r.Expect("to 20: pull stream=1")
			var payload []byte
			if c.landed {
				payload = r.link.Land(1, body)
			}
			r.Receiver.GiveBack(in)
			if r.Receiver.Hold(in, r); !c.landed {
				payload = r.link.Land(1, body)
			}
			clear(buf)
			r.Receiver.OnBody(r.link, 1, payload)
			if r.Expect("arrived: " + parttest.Data(body)); !bytes.Equal(in.Data, body) {
				t.Error("the body is damaged")
			}
		})
	}
}

func TestPushedBodyMayOvertakeItsBuffer(t *testing.T) {
	r := newReceiver(t, parttest.Job{})
	payload := r.link.Land(1, []byte("hello"))
	in := r.Envelope(20, r.World, &wire.Envelope{Stream: 1, Length: 5, Pushed: true}, "")
	r.Receiver.Take(in, r, make([]byte, 5))
	r.Receiver.OnBody(r.link, 1, payload)
	if r.Expect(`arrived: "hello"`); in.Borrowed || r.link.Expected() > 0 {
		t.Error("the unused buffer is still in use")
	}
}

func TestPushedBodiesCountWhileTheirReceivesMayBeCancelled(t *testing.T) {
	const length = 50_000
	r := newReceiver(t, parttest.Job{})
	pushed := 0
	for credited := true; credited && pushed <= parttest.MaxUnexpected; credited = r.Take() != nil {
		pushed += length
		r.Receiver.Try(r.Envelope(20, r.World, &wire.Envelope{Stream: uint64(pushed), Length: length, Pushed: true}, ""), r, nil)
	}
	if pushed > parttest.MaxUnexpected || pushed < parttest.MaxUnexpected*3/4 {
		t.Errorf("the peer got credit for %d bytes, with a budget of %d", pushed, parttest.MaxUnexpected)
	}
}

func TestCreditIsToppedUpInHalves(t *testing.T) {
	for kind, want := range map[wire.Envelope_Kind]struct {
		after  int
		credit string
	}{wire.Envelope_MESSAGE: {2, "user=33408"}, wire.Envelope_COLLECTIVE: {16, "collective=267264"}} {
		r := newReceiver(t, parttest.Job{})
		for range want.after {
			r.Expect("")
			r.Receiver.Discard(r.Envelope(20, r.World, &wire.Envelope{Kind: kind}, string(make([]byte, 16<<10))))
		}
		r.Expect("to 20: credit " + want.credit)
	}
}

func TestDataOfASuspectOrAnEndedGroupIsDropped(t *testing.T) {
	r := newReceiver(t, parttest.Job{})
	if r.Receiver.OnEnvelope(r.From(20), nil, r.link, &wire.Envelope{}, []byte("hello")) != nil {
		t.Error("data for no group is kept")
	}
	if r.Peers.Get(20).Suspected = true; r.offered(1, 5) != nil {
		t.Error("data that may follow a gap is kept")
	}
}

func TestBodyOfARankThatHasClosedIsGivenUp(t *testing.T) {
	r := newReceiver(t, parttest.Job{})
	r.Receiver.Try(r.offered(1, huge), r, nil)
	r.Groups.OnBye(r.From(20), groups.WorldKey, &wire.Bye{})
	r.Expect(`
		to 20: pull stream=1 tentative
		retracted: 2097152 bytes`)
}
