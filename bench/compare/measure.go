package main

import (
	"context"
	"errors"
	"log"
	"slices"
	"time"

	"github.com/muster/muster/internal/bench"
)

// launch is the case of starting the ranks, passing one barrier and exiting.
var launch = bench.Case{Op: "launch, form, exit"}

// A round trip is quick to time, and may take twice as long for a whole connection,
// so it gets that many times the rounds.
const roundTripTurns = 7

// An overlap is compared with its own halves, which stand in for peers.
const transferAlone, computeAlone, longerHalf = "transfer", "compute", "longer"

// glooOps are those that Gloo's driver has.
var glooOps = []string{"barrier", "split", "allgather", "broadcast", "allreduce", "roundtrip"}

// A cell is one peer's figure for one case and size.
type cell struct {
	peer  string
	ranks int
	bench.Case
}

type results struct {
	// micros holds a cell's time in each round that it completed.
	micros    map[cell]map[int]float64
	resources map[int]*bench.Resources // muster's, by size
}

// A turn is one peer's part in one round.
type turn struct {
	*results
	plan
	peer  string
	round int
}

// measure lets the peers take turns at one size, in an order that shifts each
// round, so that whatever else the machine does hits them alike.
func (p plan) measure(ctx context.Context) (*results, error) {
	r := &results{micros: map[cell]map[int]float64{}, resources: map[int]*bench.Resources{}}
	var errs []error
	inTurns := func(part string, ranks int, measure func(turn, context.Context, int) error, peers ...string) {
		rounds := p.rounds
		if part == "roundtrip" {
			rounds *= roundTripTurns
		}
		for round := range rounds {
			for i := range peers {
				peer := peers[(i+round)%len(peers)]
				if ctx.Err() == nil && slices.Contains(p.parts, part) && slices.Contains(p.peers, peer) {
					start := time.Now()
					errs = append(errs, measure(turn{r, p, peer, round}, ctx, ranks))
					log.Printf("%s, %d ranks, round %d: %s took %.1fs", part, ranks, round+1, peer, time.Since(start).Seconds())
				}
			}
		}
	}
	inTurns("roundtrip", 2, turn.roundTrips, "muster-tcp", "net.Conn", "muster", "mpi-tcp", "mpi-shm", "gloo", "muster-tls", "tls.Conn")
	inTurns("overlap", 2, turn.overlaps, "muster")
	for _, ranks := range p.sizes {
		inTurns("collectives", ranks, turn.collectives, "mpi-shm", "muster", "mpi-tcp", "muster-tcp", "gloo")
		inTurns("launch", ranks, turn.launches, "muster", "mpi-tcp", "gloo")
		inTurns("resources", ranks, turn.holdings, "muster")
	}
	return r, errors.Join(append(errs, ctx.Err())...)
}

func (t turn) record(ranks int, c bench.Case, micros float64) {
	key := cell{t.peer, ranks, c}
	if t.micros[key] == nil {
		t.micros[key] = map[int]float64{}
	}
	t.micros[key][t.round] = micros
}

func (t turn) time(ctx context.Context, ranks int, cases []bench.Case) error {
	report, err := t.run(ctx, job{peer: t.peer, ranks: ranks, cases: cases})
	for _, result := range report.Results {
		t.record(ranks, result.Case, result.Median)
	}
	return err
}

func (t turn) collectives(ctx context.Context, ranks int) error {
	return t.time(ctx, ranks, slices.DeleteFunc(slices.Clone(t.cases), func(c bench.Case) bool {
		return t.peer == "gloo" && !slices.Contains(glooOps, c.Op)
	}))
}

func (t turn) overlaps(ctx context.Context, ranks int) error {
	report, err := t.run(ctx, job{peer: t.peer, ranks: ranks, cases: overlaps, oneThread: true})
	for _, r := range report.Results {
		for peer, micros := range map[string]float64{t.peer: r.Median, transferAlone: r.Transfer, computeAlone: r.Compute, longerHalf: r.Longer()} {
			turn{t.results, t.plan, peer, t.round}.record(ranks, r.Case, micros)
		}
	}
	return err
}

func (t turn) roundTrips(ctx context.Context, ranks int) error { return t.time(ctx, ranks, roundTrips) }

func (t turn) launches(ctx context.Context, ranks int) error {
	var samples []float64
	for began := time.Now(); len(samples) == 0 || time.Since(began) < 2*t.budget; {
		start := time.Now()
		if _, err := t.run(ctx, job{peer: t.peer, ranks: ranks}); err != nil {
			return err
		}
		samples = append(samples, float64(time.Since(start).Microseconds()))
	}
	t.record(ranks, launch, bench.Median(samples))
	return nil
}

// holdings runs only the small cases: the large ones' buffers are the caller's.
func (t turn) holdings(ctx context.Context, ranks int) error {
	report, err := t.run(ctx, job{peer: t.peer, ranks: ranks, cases: smallCases, resources: true})
	if err != nil {
		return err
	}
	most := report.Resources
	if old := t.resources[ranks]; old != nil {
		most.PeakRSS, most.Descriptors = max(most.PeakRSS, old.PeakRSS), max(most.Descriptors, old.Descriptors)
	}
	t.resources[ranks] = most
	return nil
}
