package checkpoint

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/muster/muster"
)

const (
	// maxListed bounds the parts, files and checkpoints that one error names.
	maxListed = 8
	// maxText bounds what one rank tells the others of a problem, in characters.
	maxText = 1024
)

var errNoGroup = errors.New("the group is nil")

// failure returns err as the outcome of op, and nil for nil. The program made no
// all-reduce or receive, so those names are left out.
func failure(op string, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := err.(*muster.Error); ok { //nolint:errorlint // a wrapper has text of its own to keep
		return &muster.Error{Op: op, Ranks: inner.Ranks, Err: inner.Err}
	}
	return &muster.Error{Op: op, Err: err}
}

// blame returns err as the fault of one rank of g.
func blame(g *muster.Group, rank int, err error) error {
	return &muster.Error{Ranks: []int{g.Member(rank).Rank}, Err: fmt.Errorf("%s: %w", who(g, rank), err)}
}

func who(g *muster.Group, rank int) string {
	m := g.Member(rank)
	return fmt.Sprintf("rank %d (%s pid %d)", m.Rank, m.Host, m.PID)
}

// plain returns text as one bounded line that no terminal acts upon.
func plain(text string) string {
	text = fmt.Sprintf("%.*s", maxText, text)
	if !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return text
	}
	return strconv.QuoteToGraphic(text)
}

// listOf joins the first few items, and counts the rest.
func listOf(items []string, separator string) string {
	if len(items) <= maxListed {
		return strings.Join(items, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(items[:maxListed], separator), separator, len(items)-maxListed)
}

// partsNamed returns text such as "parts 1, 4-7" for ascending numbers.
func partsNamed(parts []int) string {
	if len(parts) == 1 {
		return fmt.Sprint("part ", parts[0])
	}
	var runs []string
	for first, i := 0, 0; i < len(parts); i++ {
		if i+1 < len(parts) && parts[i+1] == parts[i]+1 {
			continue
		}
		run := strconv.Itoa(parts[first])
		if i > first {
			run += "-" + strconv.Itoa(parts[i])
		}
		runs, first = append(runs, run), i+1
	}
	return "parts " + listOf(runs, ", ")
}
