package roster_test

import (
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/internal/rootctl"
	"github.com/muster/muster/internal/roster"
	"github.com/muster/muster/internal/wire"
)

// evicting is a job that has an alarm, and may evict.
type evicting struct{ *job }

func (evicting) WakeAt(time.Time)                     {}
func (evicting) Evicted(rootctl.Evicted, roster.Addr) {}

// contested returns a running job in which rank 2 has answered a rival's claim.
func contested(t *testing.T) *job {
	j := newJob(t)
	j.roster = roster.New(evicting{j}, 0)
	j.form(lastIn(0), lastIn(0), lastIn(0))
	j.checkIn(2, 400)
	j.joins[2]--
	j.pong(2, endpointOf(2), 0)
	j.expectRefused(wire.Refusal_REJECTED)
	return j
}

func TestAReplacementMayBeatTheNewsOfAnEviction(t *testing.T) {
	j := contested(t)
	j.from(0, endpointOf(0), &wire.Frame{Body: &wire.Frame_Evict{Evict: &wire.Evict{Rank: 2, Epoch: 1}}})
	j.expectRefused(wire.Refusal_EVICTED, 2)
	j.roster.Tick(time.Time{}.Add(time.Minute))
	j.checkIn(0, endpointOf(0), lastIn(1))
	j.checkIn(1, endpointOf(1), lastIn(1))
	j.answerPings()
	j.expectRefused(wire.Refusal_REJECTED)
	j.expectEpoch(2, "with the replacement")
}

func TestASecondClaimOnAMembersSeatIsRefused(t *testing.T) {
	for name, then := range map[string]func(*job){
		"in time": func(j *job) { j.roster.Tick(time.Time{}.Add(time.Second)) },
		"at a close": func(j *job) {
			j.from(2, endpointOf(2), &wire.Frame{Body: &wire.Frame_Bye{Bye: &wire.Bye{Final: true}}})
		},
	} {
		j := contested(t)
		then(j)
		if j.expectRefused(wire.Refusal_REJECTED, 2); !strings.HasPrefix(j.lastRefusal, "two claims on rank 2") {
			t.Errorf("%s: %s", name, j.lastRefusal)
		}
	}
}
