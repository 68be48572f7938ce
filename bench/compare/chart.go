package main

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"time"
)

// The chart's layout, in pixels.
const (
	labelWidth = 130
	panelWidth = 250
	panelGap   = 30
	chartTop   = 70
	rowHeight  = 30
)

// Okabe and Ito's colours, which survive colour blindness. Muster's come last,
// to be drawn on top.
var marks = []struct{ peer, style string }{
	{"gloo", `fill="#009e73"`},
	{"mpi-shm", `fill="white" stroke="#e69f00" stroke-width="2"`},
	{"mpi-tcp", `fill="#e69f00"`},
	{"muster-tcp", `fill="white" stroke="#0072b2" stroke-width="2"`},
	{"muster", `fill="#0072b2"`},
}

// draw plots each peer's time as a dot on a logarithmic axis, with a row for
// each case and a panel for each size.
func (r *results) draw(p plan) []byte {
	var svg bytes.Buffer
	emit := func(format string, args ...any) { fmt.Fprintf(&svg, format+"\n", args...) }
	cases := append(slices.Clone(p.cases), launch)
	width, bottom := labelWidth+max(len(p.sizes), 3)*(panelWidth+panelGap), chartTop+len(cases)*rowHeight
	emit(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">`, width, bottom+50)
	emit(`<rect width="100%%" height="100%%" fill="white"/>`)
	emit(`<text x="%d" y="%d">Time for one operation, on a logarithmic axis. Further left is faster.</text>`, labelWidth, bottom+40)
	for i, mark := range marks {
		x := 20 + (len(marks)-1-i)*195
		emit(`<circle cx="%d" cy="20" r="4.5" %s/><text x="%d" y="24">%s</text>`, x, mark.style, x+10, titles[mark.peer])
	}
	for row, c := range cases {
		y := chartTop + row*rowHeight
		emit(`<line x1="10" x2="%d" y1="%d" y2="%[2]d" stroke="#eee"/><text x="10" y="%d">%v</text>`, width-10, y, y+19, c)
	}
	for panel, n := range p.sizes {
		left := labelWidth + panel*(panelWidth+panelGap)
		first, last := r.decades(n)
		xOf := func(decade float64) float64 { return float64(left) + (decade-first)/(last-first)*panelWidth }
		emit(`<text x="%d" y="%d" font-weight="bold">%d ranks</text>`, left, chartTop-10, n)
		for decade := first; decade <= last; decade++ {
			emit(`<line x1="%.1f" x2="%.1[1]f" y1="%d" y2="%d" stroke="#ccc"/>`, xOf(decade), chartTop, bottom)
			emit(`<text x="%.1f" y="%d" text-anchor="middle" font-size="9">%v</text>`,
				xOf(decade), bottom+14, time.Duration(math.Pow10(int(decade)+3)))
		}
		for row, c := range cases {
			for i, mark := range marks {
				if micros := r.median(cell{mark.peer, n, c}); micros > 0 {
					y := chartTop + row*rowHeight + 23 - 4*i // staggered, so that ties show
					emit(`<circle cx="%.1f" cy="%d" r="4" %s/>`, xOf(math.Log10(micros)), y, mark.style)
				}
			}
		}
	}
	emit(`</svg>`)
	return svg.Bytes()
}

// decades returns the powers of ten, in microseconds, that enclose a panel's times.
func (r *results) decades(ranks int) (first, last float64) {
	first, last = 3, 4
	for c := range r.micros {
		if c.ranks == ranks {
			decade := math.Log10(r.median(c))
			first, last = min(first, math.Floor(decade)), max(last, math.Ceil(decade))
		}
	}
	return first, last
}
