package roster_test

import (
	"testing"
	"time"

	"github.com/muster/muster/internal/wire"
)

func TestRetiredRankMakesWayAndStaysOut(t *testing.T) {
	for _, stated := range []uint64{3, 0} { // the first release states no start
		j := newJob(t)
		j.form(start(1), start(2), start(stated))
		j.roster.Retire(2, 3, time.Time{})
		j.expectRefused(wire.Refusal_EVICTED, 2)
		j.from(2, endpointOf(2), &wire.Frame{Body: &wire.Frame_Bye{Bye: &wire.Bye{Final: true}}})
		j.form(lastIn(1), lastIn(1), lastIn(1))
		j.expectRefused(wire.Refusal_EVICTED, 2)
		j.expectEpoch(1, "with the retired rank")
		j.checkIn(2, 400, start(4))
		j.answerPings()
		j.expectRefused(wire.Refusal_EVICTED)
		j.expectEpoch(2, "with its replacement")
	}
}

func TestRetiredStartThatComesLateFailsNobodyElse(t *testing.T) {
	j := newJob(t)
	j.roster.Retire(2, 3, time.Time{})
	j.checkIn(2, 400, start(4))
	j.checkIn(2, 300, start(3))
	j.expectRefused(wire.Refusal_EVICTED, 2)
	j.form(start(1), start(2))
	j.expectEpoch(1, "with its replacement")
}
