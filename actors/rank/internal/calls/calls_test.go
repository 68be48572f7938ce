package calls_test

import (
	"errors"
	"testing"

	"github.com/muster/muster/actors/rank/internal/calls"
	"github.com/muster/muster/actors/rank/internal/groups"
	"github.com/muster/muster/actors/rank/internal/parttest"
	"github.com/muster/muster/actors/rank/internal/requests"
	"github.com/muster/muster/internal/wire"
)

const handlerLimit = 1024

// rank is seat 10 of three. It and its peers have given each other credit.
type rank struct {
	*parttest.Rank
	caller *calls.Caller
	server *calls.Server
}

// proxies numbers its jobs from 1.
type proxies struct {
	*parttest.Transcript
	jobs uint64
}

func (p *proxies) Call(_ *groups.Group, from int, method string, request []byte) uint64 {
	p.jobs++
	p.Logf("job %d: %s(%s) from %d", p.jobs, method, parttest.Data(request), from)
	return p.jobs
}

func (p *proxies) Cancel(job uint64) { p.Logf("cancel job %d", job) }

func newRank(t *testing.T) rank {
	r := rank{Rank: parttest.New(t, parttest.Job{Hosts: "abc"})}
	r.caller, r.server = calls.NewCaller(r.Parts), calls.NewServer(r.Parts, &proxies{Transcript: r.Transcript})
	r.Drop = r.server.Drop
	r.FollowUp = func() bool {
		r.server.FollowUp()
		return false
	}
	r.OnNews = func(news groups.News) {
		if news.What == groups.MembersClosed {
			r.server.OnMembersClosed(news.Group)
		}
	}
	for _, seat := range []int{20, 30} {
		r.Sender.OnCredit(r.From(seat), &wire.Credit{User: 10_000})
		r.Receiver.Discard(r.Envelope(seat, r.World, &wire.Envelope{}, ""))
	}
	r.Take()
	return r
}

func (r rank) call(to int, method string, data []byte) {
	r.caller.Call(r.Request(requests.Call, "call", r.World.Whole), to, method, data)
}

// calling returns a rank that waits for the reply to its first call.
func calling(t *testing.T) rank {
	r := newRank(t)
	r.call(1, "get", []byte("key"))
	r.Expect(`to 20 in world (low): envelope REQUEST number=1 length=3 "get" + "key"`)
	return r
}

func (r rank) reply(seat int, envelope *wire.Envelope, payload string) {
	envelope.Kind = wire.Envelope_REPLY
	r.caller.OnReply(r.Envelope(seat, r.World, envelope, payload), envelope)
}

// request has seat 20 call, with the body in a stream if it has a length.
func (r rank) request(number uint64, length int) {
	envelope := &wire.Envelope{Kind: wire.Envelope_REQUEST, Number: number, Method: "get", Length: uint64(length)}
	if length > 0 {
		envelope.Stream = number
	}
	r.server.OnCall(r.Envelope(20, r.World, envelope, ""), envelope)
}

func TestOnlyTheCalleesReplyAnswersACall(t *testing.T) {
	r := calling(t)
	r.reply(30, &wire.Envelope{Number: 1}, "wrong")
	r.reply(20, &wire.Envelope{Number: 2, Stream: 1, Length: 5}, "")
	r.reply(20, &wire.Envelope{Number: 1, Stream: 2, Length: 5}, "")
	r.Body(20, 2, []byte("value"))
	r.Expect(`
		to 20: pull stream=1 limit=4194304
		to 20: pull stream=2
		answer 1: "value"`)
}

func TestEachWayInWhichACallFails(t *testing.T) {
	const cancel = "to 20 in world (low): cancel_call number=1\n"
	for want, event := range map[string]func(rank){
		`answer 1: error{20}: call: "get" on rank 20 (b pid 20): no\nsuch key`: func(r rank) {
			r.reply(20, &wire.Envelope{Number: 1, Error: "no\nsuch key"}, "")
		},
		`to 20: pull stream=1 limit=4194304
		answer 1: ErrTooLarge: call: 4194305 bytes are above the limit of 4194304 (MaxMessage)`: func(r rank) {
			r.reply(20, &wire.Envelope{Number: 1, Stream: 1, Length: parttest.MaxMessage + 1}, "")
		},
		cancel + "answer 1: error: call: context canceled after 0s": func(r rank) { r.Cancel(1) },
		cancel + `to root: quit closed=20
		answer 1: ErrPeerClosed{20}: call: rank 20 (b pid 20) has closed`: func(r rank) {
			r.Groups.OnBye(r.From(20), groups.WorldKey, &wire.Bye{})
		},
	} {
		r := calling(t)
		event(r)
		r.Expect(want)
		r.reply(20, &wire.Envelope{Number: 1}, "late")
	}
}

func TestBadMethodNameSendsNothing(t *testing.T) {
	r := newRank(t)
	r.call(1, "a\nb", nil)
	r.Expect("answer 1: error: call: a method's name must be printable text of at most 255 bytes")
}

func TestHandlersResultGoesBackToItsCaller(t *testing.T) {
	r := newRank(t)
	r.request(7, 3)
	r.request(8, 0)
	r.request(9, 0)
	r.request(10, parttest.MaxMessage+1)
	r.Body(20, 7, []byte("key"))
	r.Expect(`
		to 20: pull stream=7
		job 1: get("") from 20
		job 2: get("") from 20
		to 20: pull stream=10 limit=4194304
		to 20 in world (low): envelope REPLY number=10 "4194305 bytes are above the limit of 4194304 (MaxMessage)" too_large
		job 3: get("key") from 20`)
	r.server.OnResult(3, []byte("value"), nil)
	r.server.OnResult(2, []byte("ignored"), errors.New(""))
	r.server.OnResult(1, make([]byte, parttest.MaxMessage+2), nil)
	r.Expect(`
		to 20 in world (low): envelope REPLY number=7 length=5 + "value"
		to 20 in world (low): envelope REPLY number=9 "the handler failed"
		to 20 in world (low): envelope REPLY number=8 "4194306 bytes are above the limit of 4194304 (MaxMessage)" too_large`)
}

func TestHandlerIsCancelledWithItsCallOrGroup(t *testing.T) {
	for _, end := range []func(rank){
		func(r rank) { r.server.OnCancel(r.World, 20, 7) },
		func(r rank) { r.Groups.OnBye(r.From(20), groups.WorldKey, &wire.Bye{}) },
		func(r rank) { r.World.Close() },
	} {
		r := newRank(t)
		r.request(7, 0)
		r.server.OnCancel(r.World, 30, 7)
		r.Expect(`job 1: get("") from 20`)
		end(r)
		r.Expect("cancel job 1")
		r.server.OnResult(1, []byte("late"), nil)
	}
}

// full returns a rank with as many handlers as may run, and calls 2001 to 2003 waiting.
func full(t *testing.T) rank {
	r := newRank(t)
	for number := range uint64(handlerLimit) {
		r.request(number+1, 0)
	}
	r.Take()
	r.request(2001, 0)
	r.request(2002, 0)
	r.request(2003, parttest.MaxUnexpected)
	r.Expect("")
	return r
}

func TestCancelledHandlerKeepsItsPlaceUntilItReturns(t *testing.T) {
	r := full(t)
	r.server.OnCancel(r.World, 20, 1)
	r.server.OnCancel(r.World, 20, 2001)
	r.Expect("cancel job 1")
	r.server.OnResult(1, nil, nil)
	r.Expect(`job 1025: get("") from 20`)
	r.server.OnResult(1025, nil, nil)
	r.Expect(`
		to 20 in world (low): envelope REPLY number=2002
		to 20: pull stream=2003`)
	r.request(2004, 0)
	r.Expect("")
	r.Receiver.OnRetract(r.Link(20), 2003)
	r.Expect(`job 1026: get("") from 20`)
}

func TestEachWaitForAPeerAddsAPlaceWhileItLasts(t *testing.T) {
	r := full(t)
	r.call(1, "back", nil)
	r.Expect(`
		to 20 in world (low): envelope REQUEST number=1 "back"
		job 1025: get("") from 20`)
	r.reply(20, &wire.Envelope{Number: 1}, "done")
	r.server.OnResult(1, nil, nil)
	r.Expect(`
		to 20 in world (low): envelope REPLY number=1
		answer 1: "done"`)
}
