package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

// Only what has one of these names is ever read or removed. Each name in Dir itself
// begins with the format's version, so that a release can tell what it does not know.
const (
	directoryName = "muster-v1-%012d-%016x"
	gapName       = "muster-v1-%012d-%012d.passed"
	partName      = "part-%06d-of-%06d"
)

var (
	versioned = regexp.MustCompile(`^muster-v(\d{1,9})-\d{12}`)
	temporary = regexp.MustCompile(`^(.*)\.[0-9a-f]{16}\.tmp$`)
)

func (n name) directory() string { return fmt.Sprintf(directoryName, n.Seq, n.ID) }
func (g gap) file() string       { return fmt.Sprintf(gapName, g.First, g.Last) }

// parseName returns the two numbers in a name, if the format gives exactly that name.
func parseName(format, text string) (a, b uint64, ok bool) {
	_, err := fmt.Sscanf(text, padding.ReplaceAllString(format, "%"), &a, &b)
	return a, b, err == nil && fmt.Sprintf(format, a, b) == text
}

// padding is a least width in printing, but would be the greatest in scanning.
var padding = regexp.MustCompile(`%0\d+`)

// listing is what Dir holds, going by names alone.
type listing struct {
	checkpoints []stored // oldest first
	gaps        []gap
}

// stored is a checkpoint in Dir, whole or not.
type stored struct {
	label            // without its step
	Present int      // how many of its parts have a file
	files   []string // ours, temporary ones included
}

func (s stored) seemsWhole() bool { return s.Parts > 0 && s.Present == s.Parts }

// highest returns the highest sequence number that Dir knows of.
func (l *listing) highest() (seq uint64) {
	for _, c := range l.checkpoints {
		seq = max(seq, c.Name.Seq)
	}
	for _, g := range l.gaps {
		seq = max(seq, g.Last)
	}
	return seq
}

func (d dir) list() (*listing, error) {
	entries, err := os.ReadDir(string(d))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	l := &listing{}
	for _, entry := range entries {
		if match := versioned.FindStringSubmatch(entry.Name()); match != nil {
			if version, _ := strconv.ParseUint(match[1], 10, 64); version > formatVersion {
				return nil, fmt.Errorf("%q %w", filepath.Join(string(d), entry.Name()), newerFormat(version))
			}
		}
		if first, last, ok := parseName(gapName, entry.Name()); ok && !entry.IsDir() && validSeq(first) && validSeq(last) {
			l.gaps = append(l.gaps, gap{first, last})
		}
		if seq, id, ok := parseName(directoryName, entry.Name()); ok && !entry.Type().IsRegular() && validSeq(seq) {
			c, err := d.listParts(name{seq, id})
			if err != nil {
				return nil, err
			}
			l.checkpoints = append(l.checkpoints, c)
		}
	}
	slices.SortFunc(l.checkpoints, func(a, b stored) int { return a.Name.compare(b.Name) })
	return l, nil
}

// validSeq leaves room to count on.
func validSeq(seq uint64) bool { return seq > 0 && seq < 1<<63 }

func (d dir) listParts(n name) (stored, error) {
	c := stored{label: label{Name: n}}
	entries, err := os.ReadDir(d.pathOf(n))
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // it may be on its way out
		return c, err
	}
	present := map[int]int{} // by the number of parts, which a stray file may get wrong
	for _, entry := range entries {
		final := temporary.ReplaceAllString(entry.Name(), "$1")
		part, parts, ok := parseName(partName, final)
		if !ok || entry.IsDir() || part >= parts || parts > maxParts {
			continue
		}
		c.files = append(c.files, entry.Name())
		if final == entry.Name() {
			present[int(parts)]++
		}
		if c.Parts == 0 || present[int(parts)] > c.Present {
			c.Parts, c.Present = int(parts), present[int(parts)]
		}
	}
	return c, nil
}
