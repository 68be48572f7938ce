package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/bench/internal/markdown"
	"github.com/muster/muster/internal/bench"
)

// A row of the summary is a case, as one of muster's two configurations ran it.
type row struct {
	ours string
	bench.Case
}

func (r row) String() string {
	switch r.ours {
	case "muster-tcp":
		return r.Case.String() + ", TCP forced"
	case "muster-tls":
		return r.Case.String() + ", TCP forced and encrypted"
	}
	return r.Case.String()
}

// isHeldAgainst keeps TCP from being compared with shared memory.
func (r row) isHeldAgainst(peer string) bool { return r.ours != "muster-tcp" || peer != "mpi-shm" }

// summary returns the rows and the sizes that were measured.
func (r *results) summary(p plan) (rows []row, sizes []int) {
	var all []row
	for _, c := range slices.Concat(p.cases, roundTrips, []bench.Case{launch}) {
		all = append(all, row{"muster", c})
	}
	for _, c := range tcpCases {
		all = append(all, row{"muster-tcp", c})
	}
	for _, candidate := range all {
		for c := range r.micros {
			if c.peer == candidate.ours && c.Case == candidate.Case {
				sizes = append(sizes, c.ranks)
				if !slices.Contains(rows, candidate) {
					rows = append(rows, candidate)
				}
			}
		}
	}
	slices.Sort(sizes)
	return rows, slices.Compact(sizes)
}

// printSummary prints the one table that docs/performance.md holds.
func (r *results) printSummary(p plan) {
	rows, sizes := r.summary(p)
	columns := []string{"operation"}
	for _, n := range sizes {
		columns = append(columns, fmt.Sprint("N = ", n))
	}
	markdown.Table("muster's time over that of Open MPI's shared memory / TCP; bold misses a target", columns...)
	for _, row := range rows {
		cells := []string{row.String()}
		for _, n := range sizes {
			cells = append(cells, r.brief(row, n))
		}
		markdown.Row(cells...)
	}
}

// brief returns one cell of the summary.
func (r *results) brief(row row, ranks int) string {
	figures, measured := []string{"–", "–"}, false
	for i, peer := range []string{"mpi-shm", "mpi-tcp"} {
		ratio, ok := r.ratio(row.ours, cell{peer, ranks, row.Case})
		if !ok || !row.isHeldAgainst(peer) {
			continue
		}
		figures[i], measured = ratio.short(), true
		if ratio.missed() {
			figures[i] = "**" + figures[i] + "**"
		}
	}
	if !measured {
		return ""
	}
	return strings.Join(figures, " / ")
}

func (r *results) printMisses(p plan) {
	markdown.Table("Ratios that miss their targets", "operation", "N", "over", "ratio", "target")
	for _, t := range targets {
		for _, c := range t.cases {
			for _, n := range slices.Compact(slices.Sorted(slices.Values(append([]int{2}, p.sizes...)))) {
				if ratio, ok := r.ratio(t.ours, cell{t.peer, n, c}); ok && ratio.missed() {
					markdown.Row(row{t.ours, c}.String(), strconv.Itoa(n), titles[t.peer], ratio.String(), markdown.Number(ratio.limit))
				}
			}
		}
	}
}
