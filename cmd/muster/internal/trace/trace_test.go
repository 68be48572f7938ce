package trace_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/cmd/muster/internal/trace"
	"github.com/muster/muster/internal/collective"
	"github.com/muster/muster/internal/tally"
	"github.com/muster/muster/internal/wire"
	"github.com/muster/muster/messages"
)

type event struct {
	Name, Ph string
	Ts, Dur  float64
	Tid      int
	Args     struct {
		Name string
		Seq  int
	}
}

func decode(t *testing.T, ranks ...trace.Rank) (calls []event, tracks []string) {
	t.Helper()
	data, err := trace.Encode("job", ranks)
	if err != nil {
		t.Fatal(err)
	}
	var file struct{ TraceEvents []event }
	if err := json.Unmarshal(data, &file); err != nil {
		t.Fatal(err)
	}
	for _, e := range file.TraceEvents {
		if e.Ph == "X" {
			calls = append(calls, e)
		} else if e.Name == "thread_name" {
			tracks = append(tracks, e.Args.Name)
		}
	}
	return calls, tracks
}

// Ranks leave each barrier within 20 µs of the last one's entering, and the round trips
// alone would put them up to 50 ms apart.
func TestCollectivesAlignTheTracks(t *testing.T) {
	const size, steps, step, latency = 12, 30, int64(time.Millisecond), int64(20 * time.Microsecond)
	barrier := uint32(tally.OpOf(collective.Barrier))
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var ranks []trace.Rank
		for rank := range size {
			way := random.Int64N(50 * step)
			now := (steps+1)*step + way
			calls := &wire.Trace{Epoch: 2, EpochAgeNs: now, RoundTripNs: way + random.Int64N(50*step)}
			// An earlier epoch has used the same numbers, at other times.
			calls.Calls = append(calls.Calls, &wire.Trace_Call{Op: barrier, Number: 1, AgeNs: now + int64(rank+1)*int64(time.Second)})
			for n := int64(1); n <= steps; n++ {
				entered := n * step
				if n%size != int64(rank) {
					entered -= random.Int64N(step / 2)
				}
				calls.Calls = append(calls.Calls, &wire.Trace_Call{Op: barrier, Number: n, AgeNs: now - entered, DurationNs: n*step + random.Int64N(latency) - entered})
			}
			ranks = append(ranks, trace.Rank{Status: &messages.RankStatus{Rank: rank}, Trace: calls})
		}
		calls, _ := decode(t, ranks...)
		for n := 2; n <= steps; n++ {
			lastIn, firstOut, lastOut := 0.0, math.Inf(1), 0.0
			for _, c := range calls {
				if c.Args.Seq == n {
					lastIn, firstOut, lastOut = max(lastIn, c.Ts), min(firstOut, c.Ts+c.Dur), max(lastOut, c.Ts+c.Dur)
				}
			}
			if firstOut < lastIn-0.001 || lastOut > lastIn+40 {
				t.Fatalf("seed %d: the last rank enters barrier #%d at %v µs, and they leave from %v to %v", seed, n, lastIn, firstOut, lastOut)
			}
		}
	}
}

func TestOverlappingCallsGetTracksOfTheirOwn(t *testing.T) {
	recv := func(from, to int64) *wire.Trace_Call {
		return &wire.Trace_Call{Op: uint32(tally.Recv), AgeNs: (100 - from) * 1000, DurationNs: (to - from) * 1000}
	}
	calls, tracks := decode(t,
		trace.Rank{Status: &messages.RankStatus{Rank: 3}, Trace: &wire.Trace{Calls: []*wire.Trace_Call{recv(15, 30), recv(10, 20), recv(20, 25)}}},
		trace.Rank{Status: &messages.RankStatus{Rank: 5}, Trace: &wire.Trace{}})
	if want := []string{"rank 3", "rank 3, overlapping (1)", "rank 5"}; !slices.Equal(tracks, want) {
		t.Errorf("the tracks are %q, want %q", tracks, want)
	}
	var got [][3]float64
	for _, c := range calls {
		got = append(got, [3]float64{float64(c.Tid - calls[0].Tid), c.Ts, c.Dur})
	}
	if want := [][3]float64{{0, 0, 10}, {0, 10, 5}, {1, 5, 15}}; !slices.Equal(got, want) {
		t.Errorf("the calls' lanes, starts and lengths are %v, want %v", got, want)
	}
}

func TestWhatPeersSayStaysText(t *testing.T) {
	calls, tracks := decode(t, trace.Rank{
		Status: &messages.RankStatus{Host: "a\"}]\n\x1b[2J\xff", PID: 7},
		Trace:  &wire.Trace{Calls: []*wire.Trace_Call{{Op: 256 + uint32(tally.Send), DurationNs: -5}, {}}},
	})
	if len(tracks) != 1 || !strings.Contains(tracks[0], `a"}]`) || strings.ContainsAny(tracks[0], "\n\x1b") {
		t.Errorf("the tracks are %q", tracks)
	}
	if len(calls) != 2 || calls[0].Name != "collective 252" || calls[0].Dur != 0 || calls[1].Name != "unknown" {
		t.Errorf("the calls are %+v", calls)
	}
}

// FuzzTraces takes two ranks' answers. Whatever they are, every call is drawn, none before
// time 0, and none of a track across another.
func FuzzTraces(f *testing.F) {
	barrier := uint32(tally.OpOf(collective.Barrier))
	encoded := func(roundTrip, age, duration int64) []byte {
		data, _ := proto.Marshal(&wire.Trace{RoundTripNs: roundTrip, EpochAgeNs: math.MaxInt64, Calls: []*wire.Trace_Call{
			{Op: barrier, Number: 1, AgeNs: age, DurationNs: duration}, {Op: uint32(tally.Send), AgeNs: 900, DurationNs: 300},
		}})
		return data
	}
	f.Add(encoded(10, 1000, 500), encoded(4000, 700, 100))
	f.Add(encoded(math.MinInt64, math.MaxInt64, 1), encoded(math.MaxInt64, math.MinInt64+1, math.MaxInt64))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		a, b := &wire.Trace{}, &wire.Trace{}
		if proto.Unmarshal(first, a) != nil || proto.Unmarshal(second, b) != nil {
			return
		}
		calls, _ := decode(t, trace.Rank{Status: &messages.RankStatus{}, Trace: a}, trace.Rank{Status: &messages.RankStatus{Rank: 1}, Trace: b})
		if want := len(a.GetCalls()) + len(b.GetCalls()); len(calls) != want {
			t.Fatalf("%d of %d calls are drawn", len(calls), want)
		}
		ends := map[int]float64{}
		for _, c := range calls {
			const rounding = 1 + 1e-12
			if c.Dur < 0 || c.Ts*rounding < ends[c.Tid] {
				t.Fatalf("%+v begins before %v", c, ends[c.Tid])
			}
			ends[c.Tid] = c.Ts + c.Dur
		}
	})
}
