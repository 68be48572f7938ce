// Package markdown prints the benchmarks' results as docs/performance.md holds them.
package markdown

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Table starts a table under a heading.
func Table(heading string, columns ...string) {
	fmt.Printf("\n### %s\n\n", heading)
	Row(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}

// Row prints one row of the current table.
func Row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }

// Target shows a limit, and whether it was kept.
func Target(limit string, met bool) string {
	if met {
		return "≤ " + limit + ", met"
	}
	return "≤ " + limit + ", **missed**"
}

// Number rounds to three significant digits.
func Number(x float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64) // its own output
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// Duration rounds to three significant digits, in a unit that suits.
func Duration(d time.Duration) string {
	switch {
	case d < time.Millisecond:
		return Number(d.Seconds()*1e6) + " µs"
	case d < time.Second:
		return Number(d.Seconds()*1e3) + " ms"
	}
	return Number(d.Seconds()) + " s"
}
