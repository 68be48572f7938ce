package matching_test

import (
	"testing"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/matching"
	"github.com/muster/muster/actors/rank/internal/parttest"
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

const anyRank, anyTag = messages.AnyRank, messages.AnyTag

type rank struct {
	*parttest.Rank
	matcher *matching.Matcher
}

func wireUp(t *testing.T, job parttest.Job) rank {
	r := rank{Rank: parttest.New(t, job)}
	r.matcher = matching.New(r.Parts)
	r.Drop = r.matcher.Drop
	return r
}

// newRank returns rank 0 of three, which has given ranks 1 and 2 their credit.
func newRank(t *testing.T) rank {
	r := wireUp(t, parttest.Job{Hosts: "abc"})
	for _, seat := range []int{20, 30} {
		r.Receiver.Discard(r.Envelope(seat, r.World, &wire.Envelope{}, ""))
	}
	r.Take()
	return r
}

func (r rank) recv(from, tag int, buf []byte) messages.RequestID {
	q := r.Request(requests.Recv, "recv", r.World.Whole)
	r.matcher.Recv(q, from, tag, buf)
	return q.ID
}

func (r rank) send(to, tag int, data []byte) messages.RequestID {
	q := r.Request(requests.Send, "send", r.World.Whole)
	r.matcher.Send(q, to, tag, data)
	return q.ID
}

func (r rank) arrive(envelope *wire.Envelope, payload string) {
	r.matcher.OnMessage(r.Envelope(parttest.Seat(int(envelope.GetSource())), r.World, envelope, payload), envelope)
}

func (r rank) message(from, tag int, text string) {
	r.arrive(&wire.Envelope{Source: uint32(from), Number: uint64(tag)}, text)
}

// offer has rank 1 announce a message with tag 0.
func (r rank) offer(stream uint64, length int) {
	r.arrive(&wire.Envelope{Source: 1, Stream: stream, Length: uint64(length)}, "")
}

func TestEarliestMessageMeetsEarliestReceive(t *testing.T) {
	r := newRank(t)
	r.message(2, 7, "a")
	r.message(1, 8, "b")
	r.message(1, 7, "c")
	r.recv(1, 7, nil)
	r.recv(anyRank, anyTag, make([]byte, 9))
	r.recv(2, anyTag, nil)
	r.recv(anyRank, 7, nil)
	r.message(2, 7, "d")
	r.message(2, 7, "e")
	r.Expect(`
		answer 1: "c" from 1 with tag 7
		answer 2: "a" from 2 with tag 7
		answer 3: "d" from 2 with tag 7
		answer 4: "e" from 2 with tag 7`)
}

func TestSendGoesToTheSeatAndNamesItsRankInTheView(t *testing.T) {
	r := newRank(t)
	subset, _ := r.World.Whole.Subset([]int{2, 0}, 0)
	r.Sender.OnCredit(r.From(30), &wire.Credit{User: 1000})
	r.matcher.Send(r.Request(requests.Send, "send", subset), 0, 7, []byte("hi"))
	r.Expect(`
		to 30 in world (low): envelope view source=1 number=7 length=2 + "hi"
		answer 1: ok`)
}

func TestBadArgumentsSendNothing(t *testing.T) {
	r := newRank(t)
	r.send(20, 0, nil)
	r.send(1, -1, nil)
	r.send(1, 0, make([]byte, parttest.MaxMessage+1))
	r.recv(20, 0, nil)
	r.recv(1, -2, nil)
	r.Expect(`
		answer 1: error: send: rank 20 is out of range for size 3
		answer 2: error: send: tag -1 is negative
		answer 3: ErrTooLarge: send: 4194305 bytes are above the limit of 4194304 (MaxMessage)
		answer 4: error: recv: rank 20 is out of range for size 3
		answer 5: error: recv: tag -2 is negative, and is not AnyTag`)
}

func TestMessageAboveTheLimitIsDeclined(t *testing.T) {
	r := newRank(t)
	r.recv(1, 0, nil)
	r.offer(1, parttest.MaxMessage+1)
	r.Expect("to 20: pull stream=1 limit=4194304")
}

func TestReceivesThatCannotTakeAMessageLeaveItToTheNext(t *testing.T) {
	r := newRank(t)
	r.recv(1, 0, make([]byte, 2))
	r.Abandon(r.recv(1, 0, nil))
	r.recv(1, 0, nil)
	r.message(1, 0, "hello")
	r.Expect(`
		answer 1: ErrTruncated: recv: the message from rank 1 with tag 0 has 5 bytes, and the buffer only 2
		answer 2: error: recv: the requester has stopped or timed out
		answer 3: "hello" from 1 with tag 0`)
}

func TestCancelledReceivePutsItsMessageBackInLine(t *testing.T) {
	r := newRank(t)
	first := r.recv(1, 0, make([]byte, 5))
	r.offer(1, 5)
	r.message(1, 0, "second")
	r.Cancel(first)
	r.Abandon(r.recv(1, 0, nil))
	r.Body(20, 1, []byte("first"))
	r.Expect(`
		to 20: pull stream=1
		answer 1: error: recv: context canceled after 0s of waiting for rank 20 (b pid 20), tag 0
		answer 2: error: recv: the requester has stopped or timed out`)
	r.recv(1, 0, nil)
	r.recv(1, 0, nil)
	r.Expect(`
		answer 3: "first" from 1 with tag 0
		answer 4: "second" from 1 with tag 0`)
}

func TestReceiveWhoseMessageIsRetractedTakesTheNext(t *testing.T) {
	r := newRank(t)
	r.offer(1, 5)
	r.recv(1, 0, nil)
	r.message(1, 0, "next")
	r.Receiver.OnRetract(r.Link(20), 1)
	r.Expect(`
		to 20: pull stream=1
		answer 1: "next" from 1 with tag 0`)
}

func TestReceiveWatchesASenderAndEndsOnceNoneIsLeft(t *testing.T) {
	r := wireUp(t, parttest.Job{Hosts: "abc"})
	r.recv(anyRank, 0, nil)
	r.recv(1, 0, nil)
	r.Expect("to 20 in world: watch")
	r.Groups.OnBye(r.From(20), groups.WorldKey, &wire.Bye{})
	r.Expect(`
		to 30 in world: watch
		to root: quit closed=20
		answer 2: ErrPeerClosed{20}: recv: rank 20 (b pid 20) has closed`)
	r.Groups.OnPeerWorkDone(r.From(30))
	r.recv(2, 0, nil)
	r.Expect(`
		answer 3: ErrPeerClosed{30}: recv: the work of rank 30 (c pid 30) has returned
		answer 1: ErrPeerClosed: recv: every other rank has closed, or its work has returned`)
}

func TestRankWhoseWorkIsDoneFreesTheSendersThatWait(t *testing.T) {
	r := newRank(t)
	r.offer(1, parttest.MaxUnexpected)
	r.matcher.OnWorkDone()
	r.offer(2, parttest.MaxUnexpected)
	r.offer(3, 5)
	r.Expect(`
		to 20: pull stream=1 limit=4194304 work_done
		to 20: pull stream=2 limit=4194304 work_done
		to 20: pull stream=3`)
}

func TestUnreceivedNamesSeatsAndCountsTheRest(t *testing.T) {
	r := newRank(t)
	for _, tag := range []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 0} {
		r.message(1, tag, "")
	}
	r.message(2, 0, "")
	r.Logf("%s", parttest.Outcome(r.matcher.Unreceived(r.World)))
	r.Expect("ErrUnreceived{20, 30}: messages were never received: 2 from rank 20 with tag 0, 1 from rank 20 with tag 1, " +
		"1 from rank 20 with tag 2, 1 from rank 20 with tag 3, 1 from rank 20 with tag 4, 1 from rank 20 with tag 5, " +
		"1 from rank 20 with tag 6, 1 from rank 20 with tag 7, and 2 more")
}

func TestMessageThatCloseCutsShortIsUnreceived(t *testing.T) {
	r := newRank(t)
	r.Drop = func(g *groups.Group) { r.Logf("%s", parttest.Outcome(r.matcher.Unreceived(g))) }
	r.recv(1, 0, nil)
	r.offer(1, 5)
	r.World.Close()
	r.Expect(`
		to 20: pull stream=1
		ErrUnreceived{20}: messages were never received: 1 from rank 20 with tag 0
		answer 1: ErrClosed: recv: the group is closed`)
}
