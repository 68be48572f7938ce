package main

import (
	"slices"

	"github.com/muster/muster/internal/bench"
)

var (
	barrier    = bench.Case{Op: "barrier"}
	smallCases = []bench.Case{
		barrier, {Op: "allgather", Bytes: 64}, {Op: "broadcast", Bytes: 1 << 10}, {Op: "allreduce", Bytes: 8}, {Op: "split"},
	}
	largeCases = []bench.Case{
		{Op: "allgather", Bytes: 64 << 10}, {Op: "broadcast", Bytes: 4 << 20}, {Op: "allreduce", Bytes: 4 << 20},
	}
	typedCases = []bench.Case{
		{Op: "alltoall", Bytes: 64}, {Op: "gather", Bytes: 64}, {Op: "scatter", Bytes: 64},
		{Op: "reduce", Bytes: 8}, {Op: "reducescatter", Bytes: 1 << 10},
		{Op: "alltoall", Bytes: 64 << 10}, {Op: "gather", Bytes: 4 << 20}, {Op: "scatter", Bytes: 4 << 20},
		{Op: "reduce", Bytes: 4 << 20}, {Op: "reducescatter", Bytes: 4 << 20},
	}
	overlaps   = []bench.Case{{Op: "overlap", Bytes: 8}, {Op: "overlap", Bytes: 4 << 20}}
	roundTrips = []bench.Case{{Op: "roundtrip", Bytes: 8}, {Op: "roundtrip", Bytes: 1 << 20}}
	// tcpCases are those that the summary also shows as a cluster runs them.
	tcpCases = []bench.Case{roundTrips[0], barrier, {Op: "allreduce", Bytes: 4 << 20}}
)

// targets are the most that muster's time may be, over a peer's, by size.
var targets = []struct {
	ours, peer string
	cases      []bench.Case
	limits     map[int]float64
}{
	{"muster", "mpi-shm", []bench.Case{barrier, {Op: "allreduce", Bytes: 8}, {Op: "allgather", Bytes: 64}},
		map[int]float64{2: 3, 8: 1, 32: 0.7, 128: 0.5}},
	{"muster", "mpi-shm", []bench.Case{{Op: "broadcast", Bytes: 1 << 10}, {Op: "split"}}, map[int]float64{2: 3, 8: 1, 32: 1, 128: 1}},
	{"muster", "mpi-shm", largeCases, map[int]float64{2: 1.2, 8: 1, 32: 1, 128: 1}},
	{"muster", "mpi-tcp", roundTrips[:1], map[int]float64{2: 0.4}},
	{"muster-tcp", "mpi-tcp", []bench.Case{roundTrips[0], barrier}, map[int]float64{2: 1.3}},
	{"muster", "mpi-tcp", smallCases, map[int]float64{8: 1.25, 32: 0.8, 128: 0.4}},
	{"muster", "mpi-tcp", slices.Concat(largeCases, typedCases), map[int]float64{8: 1, 32: 1, 128: 1}},
	{"muster", "gloo", slices.Concat(smallCases, largeCases), map[int]float64{8: 1, 32: 0.5, 128: 0.5}},
	{"muster", "mpi-tcp", []bench.Case{launch}, map[int]float64{8: 0.5, 32: 0.5, 128: 0.2}},
	{"muster-tcp", "net.Conn", roundTrips[:1], map[int]float64{2: 1.6}},
	{"muster-tcp", "net.Conn", roundTrips[1:], map[int]float64{2: 1.2}},
	{"muster-tls", "tls.Conn", roundTrips[1:], map[int]float64{2: 1.3}},
	{"muster", longerHalf, overlaps, map[int]float64{2: 1.3}},
}

// What one rank's process may hold, in a job of resourceRanks.
const (
	resourceRanks  = 128
	maxRSS         = 24 << 20
	maxDescriptors = 64
)

// target returns the limit against that peer's cell, or 0 if there is none.
func target(ours string, against cell) float64 {
	for _, t := range targets {
		if t.ours == ours && t.peer == against.peer && slices.Contains(t.cases, against.Case) {
			return t.limits[against.ranks]
		}
	}
	return 0
}
