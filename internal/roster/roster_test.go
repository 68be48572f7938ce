package roster_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/muster/muster/internal/roster"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// job plays three ranks against a roster, and keeps the pings that they are owed.
type job struct {
	roster.Effects
	t            *testing.T
	roster       *roster.Roster
	pings        map[uint64]uint64        // the last round, by endpoint
	refusals     map[uint32]*wire.Refusal // the last, by rank
	joins        [3]uint32                // a rank takes a new port for each
	lastRefusal  string
	epoch        uint64
	unresponsive []int
}

func newJob(t *testing.T) *job {
	j := &job{t: t, pings: map[uint64]uint64{}, refusals: map[uint32]*wire.Refusal{}}
	j.roster = roster.New(j, 0)
	return j
}

func (j *job) Formed(m messages.Formed) { j.epoch = m.Epoch }

func (*job) Aborted(messages.Aborted)   {}
func (*job) Closed(messages.Closed)     {}
func (*job) Finished(messages.Finished) {}

func (j *job) Unresponsive(m messages.Unresponsive) {
	j.unresponsive = append(j.unresponsive, m.Member.Rank)
}

func (j *job) Send(to roster.Addr, frame *wire.Frame, _ []byte) {
	if ping := frame.GetPing(); ping != nil {
		j.pings[to.Endpoint] = ping.GetRound()
	}
	if refusal := frame.GetRefusal(); refusal != nil {
		j.refusals[to.Port%10-1] = refusal
	}
}

func (j *job) from(rank uint32, endpoint uint64, frame *wire.Frame) {
	frame.Rank = rank
	j.roster.Handle(roster.Addr{Endpoint: endpoint, Port: 10*j.joins[rank] + rank + 1}, frame, time.Time{})
}

type option func(*wire.CheckIn)

func lastIn(epoch uint64) option { return func(in *wire.CheckIn) { in.Since, in.Epoch = epoch, epoch } }

func endpointOf(rank uint32) uint64 { return 100 * uint64(rank+1) }

// form checks every rank in from an endpoint of its own, with the option of its number.
func (j *job) form(options ...option) {
	for rank, o := range options {
		j.checkIn(uint32(rank), endpointOf(uint32(rank)), o)
	}
	j.answerPings()
}

func (j *job) answerPings() {
	for endpoint, round := range j.pings {
		j.pong(0, endpoint, round)
	}
}

func (j *job) dies(endpoint uint64) { j.roster.Down(roster.Addr{Endpoint: endpoint}, "", time.Time{}) }

// expectRefused checks who has been refused since it was last called.
func (j *job) expectRefused(kind wire.Refusal_Kind, ranks ...uint32) {
	j.t.Helper()
	if got := slices.Sorted(maps.Keys(j.refusals)); !slices.Equal(got, ranks) {
		j.t.Fatalf("ranks %v are refused, want %v: %v", got, ranks, j.refusals)
	}
	for rank, refusal := range j.refusals {
		if refusal.GetKind() != kind {
			j.t.Fatalf("rank %d is refused with %v, want %v", rank, refusal, kind)
		}
		j.lastRefusal = refusal.GetCause().GetText()
	}
	clear(j.refusals)
}

func (j *job) checkIn(rank uint32, endpoint uint64, options ...option) {
	in := &wire.CheckIn{Size: 3, Incarnation: 10*endpoint + uint64(rank), Place: &wire.Place{Endpoint: endpoint}}
	for _, o := range options {
		o(in)
	}
	j.joins[rank]++
	j.from(rank, endpoint, &wire.Frame{Body: &wire.Frame_CheckIn{CheckIn: in}})
}

func (j *job) pong(rank uint32, endpoint, round uint64) {
	j.from(rank, endpoint, &wire.Frame{Body: &wire.Frame_Pong{Pong: &wire.Pong{Round: round}}})
}

func (j *job) expectEpoch(want uint64, when string) {
	j.t.Helper()
	if j.epoch != want {
		j.t.Fatalf("%s, the epoch is %d, want %d", when, j.epoch, want)
	}
}

func TestOneAnswerConfirmsAnEndpoint(t *testing.T) {
	j := newJob(t)
	j.checkIn(0, 100)
	j.checkIn(1, 100)
	j.checkIn(2, 200)
	j.pong(2, 200, j.pings[200])
	j.expectEpoch(0, "before the first endpoint's answer")
	j.pong(0, 100, j.pings[100])
	j.expectEpoch(1, "after the answer")
}

func TestRankThatLeavesVoidsTheConfirmation(t *testing.T) {
	for name, leave := range map[string]func(*job){
		"dies": func(j *job) { j.roster.Down(roster.Addr{Endpoint: 200}, "", time.Time{}) },
		"gives up": func(j *job) {
			j.from(1, 200, &wire.Frame{Body: &wire.Frame_Poll{Poll: &wire.Poll{Leaving: true}}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			j := newJob(t)
			j.checkIn(0, 100)
			j.checkIn(1, 200)
			j.checkIn(2, 300)
			first := j.pings[100]
			j.pong(1, 200, first)
			j.pong(2, 300, first)
			leave(j)
			j.pong(0, 100, first)
			j.expectEpoch(0, "with a seat empty")

			j.checkIn(1, 400)
			j.pong(1, 400, j.pings[400])
			j.pong(2, 300, j.pings[300])
			j.pong(0, 100, first)
			j.expectEpoch(0, "with one answer to an earlier round")
			j.pong(0, 100, j.pings[100])
			j.expectEpoch(1, "with all answers")
		})
	}
}

func TestSuccessorOfASilentRankIsNotReportedInItsPlace(t *testing.T) {
	j := newJob(t)
	j.checkIn(0, 100)
	j.checkIn(1, 200)
	j.checkIn(1, 300)
	j.roster.Down(roster.Addr{Endpoint: 200}, "silent for 10s", time.Time{})
	j.roster.Down(roster.Addr{Endpoint: 100}, "silent for 10s", time.Time{})
	if !slices.Equal(j.unresponsive, []int{0}) {
		t.Errorf("ranks %v are reported as unresponsive, want only rank 0", j.unresponsive)
	}
}
