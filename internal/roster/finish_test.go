package roster_test

import (
	"maps"
	"testing"
	"time"

	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/roster"
	"github.com/muster/muster/internal/wire"
)

func start(id uint64) option       { return func(in *wire.CheckIn) { in.Start = id } }
func finished(epoch uint64) option { return func(in *wire.CheckIn) { in.Finished = epoch } }

// saysFinished has a rank close with the news that all have finished.
func (j *job) saysFinished(rank uint32) {
	j.from(rank, endpointOf(rank), &wire.Frame{Body: &wire.Frame_Bye{Bye: &wire.Bye{Final: true, Finished: true}}})
}

// finishedJob has had starts 1 to 3 finish epoch 1.
func finishedJob(t *testing.T) *job {
	j := newJob(t)
	j.form(start(1), start(2), start(3))
	j.saysFinished(0)
	j.expectRefused(wire.Refusal_FINISHED, 0, 1, 2)
	j.saysFinished(1)
	j.saysFinished(2)
	return j
}

func TestOnlyThoseWhoTookPartFormAfterAFinish(t *testing.T) {
	j := finishedJob(t)
	j.form(start(1), start(2), start(4))
	j.expectRefused(wire.Refusal_FINISHED, 2)
	j.checkIn(2, 400, start(3), lastIn(1))
	j.expectRefused(wire.Refusal_FINISHED, 2)
	j.expectEpoch(1, "with a rank that is still at its first Run")
	j.checkIn(2, 500, start(3))
	j.answerPings()
	j.expectEpoch(2, "with all that took part")
}

func TestFirstReleaseIsNotToldWhatItWouldTakeForSuccess(t *testing.T) {
	j := newJob(t)
	j.form(oldRelease, oldRelease, oldRelease)
	j.saysFinished(0)
	j.expectRefused(wire.Refusal_FINISHED, 0, 1, 2)
	j.checkIn(0, 400)
	j.expectRefused(wire.Refusal_CLOSED, 0)
	j.checkIn(1, endpointOf(1), lastIn(1))
	j.expectRefused(wire.Refusal_FINISHED, 1)
}

func TestReplacementThatBeatsTheNewsIsRefusedWithIt(t *testing.T) {
	j := newJob(t)
	j.form(start(1), start(2), start(3))
	j.dies(endpointOf(2))
	j.checkIn(2, 400, start(4))
	j.expectRefused(wire.Refusal_FINISHED)
	j.saysFinished(0)
	j.expectRefused(wire.Refusal_FINISHED, 0, 1, 2)
}

func TestRankOfAnEarlierEpochDoesNotShareTheFinish(t *testing.T) {
	j := newJob(t)
	j.form(lastIn(1), lastIn(1), start(3))
	j.saysFinished(0)
	j.expectRefused(wire.Refusal_FINISHED, 0, 1, 2)
	j.checkIn(2, 400, lastIn(1))
	j.expectRefused(wire.Refusal_EVICTED, 2)
}

func TestNewRootLearnsOfAFinishFromTheNextRun(t *testing.T) {
	for _, hosted := range []bool{false, true} {
		j := newJob(t)
		if hosted {
			j.roster.HostedBy(0)
		}
		j.checkIn(1, 200, start(2), lastIn(5)) // it has missed the finish
		j.checkIn(2, 300, start(4))            // a replacement
		j.checkIn(0, 100, start(1), finished(5))
		j.expectRefused(wire.Refusal_FINISHED, 1, 2)
		j.checkIn(1, 400, start(2), finished(5))
		j.checkIn(2, 500, start(3), finished(5))
		j.answerPings()
		j.expectEpoch(6, "with all at their next Run")
	}
}

func TestHostedRootLeavesNewcomersToItsSuccessor(t *testing.T) {
	j := finishedJob(t)
	j.roster.HostedBy(0)
	j.checkIn(1, 400, start(4))
	j.expectRefused(wire.Refusal_FINISHED)
	if waiting := j.roster.Waiting(); waiting.Len() != 0 {
		t.Errorf("%s was seated", waiting.Named())
	}
}

func TestStartingOverVoidsEvenALateFinish(t *testing.T) {
	j := newJob(t)
	j.form(start(1), start(2), start(3))
	j.roster.StartOver()
	for rank := range uint32(3) {
		j.saysFinished(rank)
	}
	j.form(start(4), finished(1), start(6))
	j.expectRefused(wire.Refusal_FINISHED)
	j.expectEpoch(2, "after starting over")
}

func TestAnswerThatOutlivesItsSenderFormsNoEpoch(t *testing.T) {
	for name, report := range map[string]func(*roster.Roster){
		"a death":       func(r *roster.Roster) { r.OnDead(rootctl.Dead{Start: 3}, time.Time{}) },
		"a fresh start": (*roster.Roster).StartOver,
	} {
		j := newJob(t)
		for rank := range uint32(3) {
			j.checkIn(rank, endpointOf(rank), start(uint64(rank+1)))
		}
		asked := maps.Clone(j.pings)
		report(j.roster)
		for endpoint, round := range asked {
			j.pong(0, endpoint, round)
		}
		j.expectEpoch(0, "after "+name)
		j.dies(endpointOf(2))
		j.checkIn(2, 400, start(4))
		j.answerPings()
		j.expectEpoch(1, "with a replacement after "+name)
	}
}
