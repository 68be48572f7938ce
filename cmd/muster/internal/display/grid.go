package display

import (
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/fatih/color"

	"github.com/muster/muster/messages"
)

// A look has a glyph as well as a colour, so that it reads without colour too.
type look struct {
	state  messages.RankState
	glyph  string
	colour *color.Color
}

var blame = look{"at fault", "!", color.New(color.FgHiRed, color.Bold)}

// looks run from the least alarming to the most.
var looks = []look{
	{messages.RankVacant, ".", color.New(color.FgHiBlack)},
	{messages.RankClosed, "-", color.New(color.FgHiBlack)},
	{messages.RankRunning, "▪", color.New(color.FgGreen)},
	{messages.RankJoining, "j", color.New(color.FgCyan)},
	{messages.RankWaiting, "w", color.New(color.FgYellow)},
	{messages.RankPoisoned, "p", color.New(color.FgMagenta)},
	blame,
	{messages.RankMissing, "_", color.New(color.BgRed, color.FgHiWhite)},
	{messages.RankSilent, "?", color.New(color.BgRed, color.FgHiWhite)},
	{messages.RankLost, "X", color.New(color.BgRed, color.FgHiWhite)},
}

// alarm returns an index into looks.
func alarm(state messages.RankState, blamed bool) int {
	i := slices.IndexFunc(looks, func(l look) bool { return l.state == state })
	if blamed {
		return max(i, slices.Index(looks, blame))
	}
	return max(i, 0)
}

// grid returns at most height lines of cells, then a legend. Where a cell stands
// for several ranks it shows the most alarming, so one bad rank is never hidden.
func grid(r *messages.Report, blamed map[int]bool, width, height int) (lines []string) {
	size := len(r.Ranks)
	margin := len(strconv.Itoa(size - 1))
	// Powers of two line up with hosts.
	columns := 1 << (bits.Len(uint(max(width-margin-1, 1))) - 1)
	perCell := 1 << bits.Len(uint((size-1)/(columns*height)))
	used := make([]bool, len(looks))
	for first := 0; first < size; first += columns * perCell {
		var line strings.Builder
		for cell := first; cell < min(first+columns*perCell, size); cell += perCell {
			worst := 0
			for rank := cell; rank < min(cell+perCell, size); rank++ {
				worst = max(worst, alarm(r.Ranks[rank].State, blamed[rank]))
			}
			used[worst] = true
			line.WriteString(looks[worst].colour.Sprint(looks[worst].glyph))
		}
		lines = append(lines, fmt.Sprintf("%*d %s", margin, first, line.String()))
	}
	var legend []string
	for i, look := range looks {
		if used[i] {
			legend = append(legend, look.colour.Sprint(look.glyph)+" "+string(look.state))
		}
	}
	if perCell > 1 {
		legend = append(legend, fmt.Sprintf("(%d ranks a cell)", perCell))
	}
	return append(lines, strings.Repeat(" ", margin+1)+strings.Join(legend, "  "))
}
