package transfer_test

import (
	"testing"

	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/parttest"
	"github.com/muster/muster/actors/rank/internal/transfer"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// rank is seat 10, with seat 20 for its peer. It owns every transfer.
type rank struct {
	*parttest.Rank
	link *parttest.Link
}

func newRank(t *testing.T, job parttest.Job) rank {
	job.Hosts = "ab"
	r := parttest.New(t, job)
	r.Meet(r.World, 20)
	return rank{r, r.Link(20)}
}

func (r rank) Sent(_ *transfer.Outgoing, err *messages.Error) {
	r.Logf("sent: %s", parttest.Outcome(err))
}

func (r rank) send(kind wire.Envelope_Kind, data []byte) *transfer.Outgoing {
	to, _ := r.World.Reach(20)
	out := r.Sender.Send(to, r.Sender.Envelope(kind, r.World.Whole, 0), data)
	if out != nil {
		out.Owner = r
	}
	return out
}

// offer returns a message that the peer has only the envelope of.
func offer(t *testing.T, data []byte) (rank, *transfer.Outgoing) {
	r := newRank(t, parttest.Job{})
	out := r.send(wire.Envelope_MESSAGE, data)
	r.Expect("to 20 in world (low): envelope length=5 stream=1")
	return r, out
}

// pulledTentatively returns one whose body is moving.
func pulledTentatively(t *testing.T, data []byte) (rank, *transfer.Outgoing) {
	r, out := offer(t, data)
	r.Sender.OnPull(r.link, &wire.Pull{Stream: 1, Tentative: true})
	r.Expect(`to 20 in world (low): stream 1 + "hello"`)
	return r, out
}

func (r rank) handover(step wire.Handover_Step) {
	r.Sender.OnHandover(r.link, &wire.Handover{Stream: 1, Step: step})
}

func (r rank) withdraw(out *transfer.Outgoing) { r.Logf("too late: %v", r.Sender.Withdraw(out)) }

func TestWithoutCreditTheBodyWaitsForAPull(t *testing.T) {
	r, _ := offer(t, []byte("hello"))
	r.Sender.OnPull(r.link, &wire.Pull{Stream: 1})
	r.Sender.OnPull(r.link, &wire.Pull{Stream: 1})
	r.Expect(`to 20 in world (low): stream 1 + "hello"`)
	r.Sender.OnSent(r.link, 1)
	r.Expect("sent: ok")
}

func TestCreditSendsEagerlyUntilItIsSpent(t *testing.T) {
	r := newRank(t, parttest.Job{})
	r.Sender.OnCredit(r.From(20), &wire.Credit{User: 30_000})
	if r.send(wire.Envelope_MESSAGE, []byte("hello")) != nil {
		t.Error("the buffer of a short message is still needed")
	}
	r.send(wire.Envelope_MESSAGE, make([]byte, 20_000))
	r.send(wire.Envelope_MESSAGE, make([]byte, 20_000))
	r.send(wire.Envelope_COLLECTIVE, make([]byte, 10_000))
	r.Expect(`
		to 20 in world (low): envelope length=5 + "hello"
		to 20 in world (low): envelope length=20000 stream=1 pushed
		to 20 in world (low): stream 1 + 20000 bytes
		to 20 in world (low): envelope length=20000 stream=2
		to 20 in world (high): envelope COLLECTIVE length=10000 + 10000 bytes`)
}

func TestBodyThatOthersGetTooGoesThroughSharedMemory(t *testing.T) {
	r, out := offer(t, []byte("hello"))
	out.Content, r.link.CanShare = 1, true
	r.Sender.OnPull(r.link, &wire.Pull{Stream: 1})
	r.Expect(`
		to 20 in world (high): stream 1 in shared memory + "hello"
		sent: ok`)
}

func TestPeerThatRefusesOrClosesFailsTheTransfer(t *testing.T) {
	for want, event := range map[string]func(rank){
		"ErrTooLarge: 5 bytes are above the limit of rank 20 (b pid 20), which is 4 (MaxMessage)": func(r rank) {
			r.Sender.OnPull(r.link, &wire.Pull{Stream: 1, Limit: 4})
		},
		"ErrPeerClosed{20}: the work of rank 20 (b pid 20) has returned": func(r rank) {
			r.Sender.OnPull(r.link, &wire.Pull{Stream: 1, Limit: 4, WorkDone: true})
		},
		"ErrPeerClosed{20}: rank 20 (b pid 20) has closed": func(r rank) { r.Groups.OnBye(r.From(20), groups.WorldKey, &wire.Bye{}) },
	} {
		r, _ := offer(t, []byte("hello"))
		event(r)
		r.Expect("to 20 in world (low): retract stream=1\nsent: " + want)
	}
}

func TestWithdrawnBodyArrivesWholeOrNotAtAll(t *testing.T) {
	for late, want := range map[bool]string{true: "too late: true", false: `
		to 20: withdrawn stream 1
		to 20 in world (low): retract stream=1
		too late: false`} {
		for _, tentative := range []bool{false, true} {
			r, out := offer(t, []byte("hello"))
			r.Sender.OnPull(r.link, &wire.Pull{Stream: 1, Tentative: tentative})
			r.Take()
			r.link.Late = late
			if r.withdraw(out); late && tentative {
				r.Expect("to 20 in world: handover stream=1 COMMITTED\n" + want)
			} else {
				r.Expect(want)
			}
		}
	}
}

func TestNothingFollowsAPossibleGap(t *testing.T) {
	r := newRank(t, parttest.Job{})
	r.Peers.Get(20).Suspected = true
	r.withdraw(r.send(wire.Envelope_COLLECTIVE, []byte("hello")))
	r.Expect("too late: false")
}

func TestTentativeBodyIsKeptUntilItIsReceived(t *testing.T) {
	r, _ := pulledTentatively(t, []byte("hello"))
	r.handover(wire.Handover_PAUSED)
	r.Sender.OnPull(r.link, &wire.Pull{Stream: 1, Tentative: true, Attempt: 1})
	r.Expect(`
		to 20: withdrawn stream 1
		to 20 in world (low): stream 1, attempt 1 + "hello"`)
	r.Sender.OnSent(r.link, parttest.Attempt(1, 1))
	r.Expect("")
	r.handover(wire.Handover_RECEIVED)
	r.Expect("sent: ok")
}

func TestCommittedBodyIsSentAgainFromACopy(t *testing.T) {
	data := []byte("hello")
	r, out := pulledTentatively(t, data)
	r.Sender.OnSent(r.link, 1)
	r.withdraw(out)
	clear(data)
	r.handover(wire.Handover_PAUSED)
	r.Sender.OnFlushed(r.World, r.From(20))
	r.Sender.OnPull(r.link, &wire.Pull{Stream: 1, Attempt: 1})
	r.Expect(`
		to 20 in world: handover stream=1 COMMITTED
		too late: true
		to 20 in world (low): stream 1, attempt 1 + "hello"`)
}

func TestCloseFailsASendThatThePeerHasNoRoomFor(t *testing.T) {
	r, _ := pulledTentatively(t, []byte("hello"))
	r.World.Close()
	r.Expect("to 20 in world (low): flush")
	r.Groups.OnFlushed(r.From(20), groups.WorldKey, &wire.Flushed{})
	r.Expect("")
	r.handover(wire.Handover_PAUSED) // it may never pull again
	r.Expect(`
		to 20: withdrawn stream 1
		to 20 in world (low): flush`)
	r.Groups.OnFlushed(r.From(20), groups.WorldKey, &wire.Flushed{})
	r.Expect(`
		to 20 in world (low): retract stream=1
		sent: ErrClosed: the group is closed
		to 20 in world (low): flush`)
}
