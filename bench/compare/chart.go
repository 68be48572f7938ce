package main

import (
	"bytes"
	"fmt"
	"math"
	"slices"
)

// The chart's layout, in pixels.
const (
	labelWidth = 190
	panelWidth = 180
	panelGap   = 24
	chartTop   = 64
	rowHeight  = 20
)

// The ends of the chart's axis. A ratio beyond them is drawn at the end.
const leastRatio, greatestRatio = 1.0 / 30, 30

// Okabe and Ito's colours, which survive colour blindness. Shared memory comes
// last, to be drawn on top.
var marks = []struct{ peer, style string }{
	{"gloo", `r="3" fill="#009e73"`},
	{"mpi-tcp", `r="4" fill="white" stroke="#e69f00" stroke-width="2"`},
	{"mpi-shm", `r="4.5" fill="#0072b2"`},
}

// draw plots muster's time over each peer's as a dot on a logarithmic axis, with
// the rows of the summary and a panel for each size.
func (r *results) draw(p plan) []byte {
	var svg bytes.Buffer
	emit := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	rows, sizes := r.summary(p)
	width, bottom := labelWidth+max(len(sizes), 3)*(panelWidth+panelGap), chartTop+len(rows)*rowHeight
	emit(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">`, width, bottom+50)
	emit(`<rect width="%d" height="%d" fill="white"/>`, width, bottom+50)
	emit(`<text x="10" y="24">muster's time over that of</text>`)
	for i, mark := range slices.Backward(marks) {
		x := labelWidth + (len(marks)-1-i)*(panelWidth+panelGap)
		emit(`<circle cx="%d" cy="20" %s/><text x="%d" y="24">%s</text>`, x, mark.style, x+10, titles[mark.peer])
	}
	emit(`<text x="%d" y="%d">The axis is logarithmic, and stops at 1/30 and 30. In the shaded half, muster is the faster.</text>`, labelWidth, bottom+40)
	for i, row := range rows {
		emit(`<text x="10" y="%d">%v</text>`, chartTop+i*rowHeight+14, row)
	}
	for panel, n := range sizes {
		left := labelWidth + panel*(panelWidth+panelGap)
		xOf := func(ratio float64) float64 {
			ratio = min(max(ratio, leastRatio), greatestRatio)
			return float64(left) + math.Log(ratio/leastRatio)/math.Log(greatestRatio/leastRatio)*panelWidth
		}
		emit(`<text x="%d" y="%d" font-weight="bold">%d ranks</text>`, left, chartTop-10, n)
		emit(`<rect x="%d" y="%d" width="%d" height="%d" fill="#f0f4f8"/>`, left, chartTop, panelWidth/2, bottom-chartTop)
		for _, ratio := range []float64{0.1, 0.3, 1, 3, 10} {
			emit(`<line x1="%.1f" x2="%.1[1]f" y1="%d" y2="%d" stroke="#ccc"/>`, xOf(ratio), chartTop, bottom)
			emit(`<text x="%.1f" y="%d" text-anchor="middle" font-size="10">%v</text>`, xOf(ratio), bottom+14, ratio)
		}
		for i, row := range rows {
			y := chartTop + i*rowHeight
			emit(`<line x1="%d" x2="%d" y1="%d" y2="%[3]d" stroke="#e4e4e4"/>`, left, left+panelWidth, y)
			for _, mark := range marks {
				if ratio, ok := r.ratio(row.ours, cell{mark.peer, n, row.Case}); ok && row.isHeldAgainst(mark.peer) {
					emit(`<circle cx="%.1f" cy="%d" %s/>`, xOf(ratio.median), y+rowHeight/2, mark.style)
				}
			}
		}
	}
	emit(`</svg>`)
	return svg.Bytes()
}
