package probe_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/muster/muster/internal/probe"
	"github.com/muster/muster/internal/ranges"
	"github.com/muster/muster/internal/wire"
)

func TestOnePingServesAllThatWait(t *testing.T) {
	var w probe.Witness[string]
	var got []string
	ask := func(prober string) {
		if w.Add(probe.Prober[string]{Addr: prober}) {
			got = append(got, "ping")
		}
	}
	answer := func(finding wire.ProbeResult_Finding) {
		w.Answer(30, finding, ranges.Of(40), func(to string, frame *wire.Frame) {
			result := frame.GetProbeResult()
			got = append(got, fmt.Sprintf("to %s: %d is %v, %v has left", to, result.GetRank(), result.GetFinding(), ranges.Set(result.GetGone())))
		})
	}
	ask("a")
	ask("b")
	answer(wire.ProbeResult_ALIVE)
	answer(wire.ProbeResult_UNKNOWN)
	ask("c")
	answer(wire.ProbeResult_UNREACHABLE)
	want := []string{
		"ping", "to a: 30 is ALIVE, 40 has left", "to b: 30 is ALIVE, 40 has left",
		"ping", "to c: 30 is UNREACHABLE, 40 has left",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestGoodbyeOutweighsAFailedLink(t *testing.T) {
	for known, want := range map[probe.Knowledge]wire.ProbeResult_Finding{
		{}:                             wire.ProbeResult_ALIVE,
		{OutOfReach: true}:             wire.ProbeResult_UNREACHABLE,
		{OutOfReach: true, Left: true}: wire.ProbeResult_UNKNOWN,
		{OutOfReach: true, Left: true, Healthy: true}: wire.ProbeResult_CLOSED,
	} {
		if got := known.Finding(); got != want {
			t.Errorf("%+v: got %v, want %v", known, got, want)
		}
	}
}
