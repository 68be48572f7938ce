package roster_test

import (
	"testing"

	"github.com/muster/muster/internal/roster"
	"github.com/muster/muster/internal/wire"
)

func TestOnlyTheOldestEvictionIsForgotten(t *testing.T) {
	const remembered = 4096
	j := newJob(t)
	j.roster = roster.New(evicting{j}, 0)
	holderOf := func(epoch uint64) uint64 { return 1000 + epoch }
	for epoch := uint64(1); epoch <= remembered+1; epoch++ {
		j.checkIn(0, endpointOf(0), lastIn(epoch-1))
		j.checkIn(1, endpointOf(1), lastIn(epoch-1))
		j.checkIn(2, holderOf(epoch))
		j.answerPings()
		clear(j.pings)
		j.expectEpoch(epoch, "with a replacement")
		j.from(0, endpointOf(0), &wire.Frame{Body: &wire.Frame_Evict{Evict: &wire.Evict{Rank: 2, Epoch: epoch}}})
		j.expectRefused(wire.Refusal_EVICTED, 2)
	}
	j.checkIn(2, holderOf(2))
	j.expectRefused(wire.Refusal_EVICTED, 2)
	j.checkIn(2, holderOf(1))
	j.expectRefused(wire.Refusal_EVICTED)
}
