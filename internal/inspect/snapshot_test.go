package inspect

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

// FuzzStatus takes a root's answer, with the ranks' waits, loads and totals. Its text stays
// text, it names no rank beyond the job, and its statistics can be served as counters.
func FuzzStatus(f *testing.F) {
	seat := func(state messages.RankState, a *wire.Activity) *wire.Status_Seat {
		return &wire.Status_Seat{Host: "a\x1b[2J\n", Pid: 7, State: string(state), Note: "\u202e", Activity: a}
	}
	waiting := func(op string, ranks ...uint32) *wire.Status_Seat {
		return seat(messages.RankWaiting, &wire.Activity{Waits: []*wire.Activity_Wait{{Op: op, Number: 1, Ranks: ranks, AgeNs: int64(time.Minute)}}})
	}
	loaded := func(waited uint32, seats ...uint32) *wire.Status_Seat {
		return seat(messages.RankRunning, &wire.Activity{
			Load:   &wire.Load{SpanMs: 10000, WaitedMs: waited, Seats: seats},
			Totals: []*wire.Total{{Op: 1, Calls: 2, WaitedNs: math.MaxUint64}, {Op: 2, WaitedNs: math.MaxInt64}, {Op: 2, WaitedNs: 1}, {Op: 99}},
		})
	}
	for _, seats := range [][]*wire.Status_Seat{
		{waiting("recv", 1, 2), waiting("recv", 0, 1), waiting("barrier", 0, 9)},
		{loaded(9000, 1, 2), loaded(10), loaded(9000, 1, 2)},
		{waiting("barrier", 1, 2), seat(messages.RankSilent, nil), seat(messages.RankVacant, nil)},
	} {
		data, _ := proto.Marshal(&wire.Status{State: string(messages.JobRunning), Epoch: 1, Seats: seats})
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		status := &wire.Status{}
		if proto.Unmarshal(data, status) != nil {
			return
		}
		s := snapshotOf(status, time.Unix(1e9, 0))
		named := slices.Clone(s.Report.Blamed)
		text := fmt.Sprint(*s.Report)
		for seat, rank := range s.Report.Ranks {
			for _, w := range rank.Waits {
				named = append(named, w.For...)
			}
			stats := s.Stats(seat)
			for op, sum := range stats {
				if text += op; sum.Time < 0 || len(stats) > tally.MaxOps {
					t.Fatalf("rank %d has the statistics %v", seat, stats)
				}
			}
		}
		if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Errorf("the report is %q", text)
		}
		if slices.ContainsFunc(named, func(rank int) bool { return rank < 0 || rank >= s.Report.Size }) {
			t.Errorf("it names %v of %d ranks", named, s.Report.Size)
		}
	})
}
