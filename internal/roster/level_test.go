package roster_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/wire"
)

func oldRelease(*wire.CheckIn)    {}
func newRelease(in *wire.CheckIn) { in.Place.Level = 2 }
func needy(in *wire.CheckIn)      { in.Place.Level, in.NeedsLevel = 2, 2 }

func TestNoEpochFormsBelowANeededLevel(t *testing.T) {
	kinds := [][]option{{oldRelease}, {needy}, {newRelease}}
	for name, c := range map[string]struct {
		veterans []uint32
		refused  []uint32
	}{
		"first epoch":        {nil, []uint32{0, 1, 2}},
		"old replacement":    {[]uint32{1, 2}, []uint32{0}},
		"needy replacement":  {[]uint32{0, 2}, []uint32{1}},
		"both replaced":      {[]uint32{2}, []uint32{0}},
		"a need that is new": {[]uint32{0, 1, 2}, []uint32{1}},
	} {
		for _, order := range [][]uint32{{2, 0, 1}, {2, 1, 0}} {
			t.Run(name, func(t *testing.T) {
				j := newJob(t)
				for _, rank := range order {
					options := kinds[rank]
					if slices.Contains(c.veterans, rank) {
						options = append([]option{lastIn(1)}, options...)
					}
					j.checkIn(rank, endpointOf(rank), options...)
				}
				j.answerPings()
				j.expectEpoch(0, "with a level missing")
				j.expectRefused(wire.Refusal_REJECTED, c.refused...)
				text := j.lastRefusal
				if !strings.HasPrefix(text, "rank 0 (") || !strings.Contains(text, "level 1, but rank 1 (") || !strings.HasSuffix(text, "level 2") {
					t.Errorf("the refusal says %q", text)
				}
			})
		}
	}
}

func TestReleasesMixWhileNobodyNeedsMore(t *testing.T) {
	j := newJob(t)
	j.form(oldRelease, newRelease, newRelease)
	j.expectEpoch(1, "with both releases")
}

func TestOldReplacementIsRefusedWhileTheNeedyRankStillRuns(t *testing.T) {
	j := newJob(t)
	j.form(newRelease, needy, newRelease)
	j.dies(endpointOf(0))
	j.checkIn(0, 400, oldRelease)
	j.expectRefused(wire.Refusal_REJECTED, 0)

	j.checkIn(0, 500, newRelease)
	j.checkIn(1, endpointOf(1), needy, lastIn(1))
	j.checkIn(2, endpointOf(2), newRelease, lastIn(1))
	j.answerPings()
	j.expectEpoch(2, "with a replacement of the new release")
}
