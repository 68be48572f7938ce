package main

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/muster/muster/bench/internal/markdown"
	"github.com/muster/muster/internal/bench"
)

var titles = map[string]string{
	"muster":     "muster",
	"muster-tcp": "muster, TCP, 8 a host",
	"mpi-tcp":    "Open MPI, TCP",
	"mpi-shm":    "Open MPI, shared memory",
	"gloo":       "Gloo",
	"net.Conn":   "net.Conn",
	"muster-tls": "muster, TCP, encrypted",
	"tls.Conn":   "tls.Conn",
	longerHalf:   "the longer half",
}

func (r *results) print(p plan) {
	fmt.Printf("%d cores, %s, %d rounds (round trips: %d). Ratios are muster's time over the peer's: the median of the rounds, then their range.\n",
		runtime.NumCPU(), runtime.Version(), p.rounds, p.rounds*roundTripTurns)
	if slices.Contains(p.parts, "collectives") {
		r.printCollectives(p)
	}
	if slices.Contains(p.parts, "launch") {
		markdown.Table("Launch, form, exit", "N", "muster run", "mpirun", "Gloo", "over mpirun", "target")
		for _, n := range p.sizes {
			markdown.Row(slices.Concat([]string{strconv.Itoa(n)},
				r.times(n, launch, "muster", "mpi-tcp", "gloo"), r.against("muster", cell{"mpi-tcp", n, launch}))...)
		}
	}
	if slices.Contains(p.parts, "roundtrip") {
		r.printRoundTrips()
	}
	if slices.Contains(p.parts, "overlap") {
		markdown.Table("Computing during all-reduces, at N = 2", "size", "transfer", "computing", "both", "over the longer", "target")
		for _, c := range overlaps {
			markdown.Row(slices.Concat([]string{c.Size()},
				r.times(2, c, transferAlone, computeAlone, "muster"), r.against("muster", cell{longerHalf, 2, c}))...)
		}
	}
	if len(r.resources) > 0 {
		r.printResources()
	}
	r.printMisses(p)
	r.printSummary(p)
}

func (r *results) printRoundTrips() {
	markdown.Table("Round trip: times", "size", "muster", "muster, TCP", "net.Conn", titles["mpi-tcp"], titles["mpi-shm"], titles["gloo"])
	for _, c := range roundTrips {
		markdown.Row(append([]string{c.Size()}, r.times(2, c, "muster", "muster-tcp", "net.Conn", "mpi-tcp", "mpi-shm", "gloo")...)...)
	}
	markdown.Table("Round trip: ratios", "size", "over Open MPI, TCP", "target", "with TCP, over that", "target", "with TCP, over net.Conn", "target")
	for _, c := range roundTrips {
		markdown.Row(slices.Concat([]string{c.Size()}, r.against("muster", cell{"mpi-tcp", 2, c}),
			r.against("muster-tcp", cell{"mpi-tcp", 2, c}), r.against("muster-tcp", cell{"net.Conn", 2, c}))...)
	}
	markdown.Table("Round trip: encrypted", "size", titles["muster-tls"], titles["tls.Conn"], "over tls.Conn", "target")
	for _, c := range roundTrips {
		markdown.Row(slices.Concat([]string{c.Size()}, r.times(2, c, "muster-tls", "tls.Conn"), r.against("muster-tls", cell{"tls.Conn", 2, c}))...)
	}
}

func (r *results) printCollectives(p plan) {
	peers := []string{"muster", "mpi-tcp", "gloo", "mpi-shm", "muster-tcp"}
	rows := func(cells func(n int, c bench.Case) []string) {
		for _, c := range p.cases {
			for _, n := range p.sizes {
				markdown.Row(append([]string{c.String(), strconv.Itoa(n)}, cells(n, c)...)...)
			}
		}
	}
	columns := []string{"operation", "N"}
	for _, peer := range peers {
		columns = append(columns, titles[peer])
	}
	markdown.Table("Collectives: times", columns...)
	rows(func(n int, c bench.Case) []string { return r.times(n, c, peers...) })

	markdown.Table("Collectives: ratios", "operation", "N", "over Open MPI, shared memory", "target", "over Open MPI, TCP", "target",
		"over Gloo", "target", "with TCP and 8 a host, over Open MPI, TCP", "target")
	rows(func(n int, c bench.Case) []string {
		return slices.Concat(
			r.against("muster", cell{"mpi-shm", n, c}), r.against("muster", cell{"mpi-tcp", n, c}),
			r.against("muster", cell{"gloo", n, c}), r.against("muster-tcp", cell{"mpi-tcp", n, c}))
	})
}

func (r *results) printResources() {
	markdown.Table("The most that one rank's process holds", "N", "peak RSS", "target", "descriptors", "target")
	for _, n := range slices.Sorted(maps.Keys(r.resources)) {
		most := r.resources[n]
		row := []string{strconv.Itoa(n), humanize.IBytes(uint64(most.PeakRSS)), "", fmt.Sprint(most.Descriptors), ""}
		if n == resourceRanks {
			row[2] = markdown.Target(humanize.IBytes(maxRSS), most.PeakRSS <= maxRSS)
			row[4] = markdown.Target(strconv.Itoa(maxDescriptors), most.Descriptors <= maxDescriptors)
		}
		markdown.Row(row...)
	}
}

// median returns a cell's microseconds over the rounds, or 0 if it has none.
func (r *results) median(c cell) float64 {
	if len(r.micros[c]) == 0 {
		return 0
	}
	return bench.Median(slices.Collect(maps.Values(r.micros[c])))
}

func (r *results) times(ranks int, c bench.Case, peers ...string) (cells []string) {
	for _, peer := range peers {
		text := ""
		if micros := r.median(cell{peer, ranks, c}); micros > 0 {
			text = markdown.Duration(time.Duration(micros * float64(time.Microsecond)))
		}
		cells = append(cells, text)
	}
	return cells
}

// against returns two cells: the ratio and its target.
func (r *results) against(ours string, peer cell) []string {
	cells := make([]string, 2)
	ratio, ok := r.ratio(ours, peer)
	if ok {
		cells[0] = ratio.String()
	}
	if ratio.limit > 0 {
		cells[1] = markdown.Target(markdown.Number(ratio.limit), !ratio.missed())
	}
	return cells
}
