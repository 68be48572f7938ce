package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/internal/bench"
)

func TestRatiosPairTheSameRound(t *testing.T) {
	r := results{micros: map[cell]map[int]float64{
		{"muster", 32, barrier}:  {0: 10, 1: 90, 2: 60},
		{"mpi-tcp", 32, barrier}: {0: 20, 1: 100, 2: 100},
		{"gloo", 32, barrier}:    {1: 100}, // its other rounds failed
	}}
	for peer, want := range map[string][]string{
		"mpi-tcp": {"0.60 (0.50–0.90)", "≤ 0.8, met"},
		"gloo":    {"0.90 (0.90–0.90)", "≤ 0.5, **missed**"},
		"mpi-shm": {"", ""},
	} {
		if got := r.against("muster", cell{peer, 32, barrier}); !slices.Equal(got, want) {
			t.Errorf("against %s: got %q, want %q", peer, got, want)
		}
	}
}

func TestTheDefaultCasesAreThoseWithTargets(t *testing.T) {
	cases, err := bench.ParseCases(strings.Join([]string{bench.Collectives, bench.Typed, bench.RoundTrips}, ","))
	if want := slices.Concat(smallCases, largeCases, typedCases, roundTrips); err != nil || !slices.Equal(cases, want) {
		t.Errorf("got %v, %v; want %v", cases, err, want)
	}
}

func TestSummaryMarksWhatMissesItsOwnTarget(t *testing.T) {
	r := results{micros: map[cell]map[int]float64{
		{"muster", 2, barrier}:     {0: 1.2},
		{"muster-tcp", 2, barrier}: {0: 18},
		{"mpi-shm", 2, barrier}:    {0: 0.3},
		{"mpi-tcp", 2, barrier}:    {0: 15},
		{"muster", 32, barrier}:    {0: 60},
		{"mpi-shm", 32, barrier}:   {0: 100},
	}}
	rows, sizes := r.summary(plan{cases: smallCases})
	var got []string
	for _, row := range rows {
		got = append(got, row.String())
		for _, n := range sizes {
			got = append(got, r.brief(row, n))
		}
	}
	if want := []string{"barrier", "**4.0** / 0.08", "0.60 / –", "barrier, TCP forced", "– / 1.20", ""}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
