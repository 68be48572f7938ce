// Package parttest is the kit for testing the rank's parts with no socket and no real
// clock. All that a part sends or answers becomes a line of a transcript, so a test
// reads "this happens; expect exactly these lines".
package parttest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/actors/rank/internal/clock"
)

// Transcript has the lines that have not been expected yet, and a clock set by hand.
type Transcript struct {
	T     testing.TB
	Clock clock.Clock
	// Settle does the follow-up work of the parts under test.
	Settle func()

	lines  []line
	splits map[uint64]int // numbered as they first appear
}

type line struct {
	text string
	to   int // the seat, for a frame to a peer
}

// NewTranscript returns an empty one, which the test must leave empty.
func NewTranscript(t testing.TB) *Transcript {
	s := &Transcript{T: t, Settle: func() {}, splits: map[uint64]int{}}
	s.Clock.Set(time.Unix(1e9, 0))
	t.Cleanup(func() {
		if !t.Failed() {
			s.Expect("")
		}
	})
	return s
}

// Logf adds a line.
func (s *Transcript) Logf(format string, args ...any) {
	s.lines = append(s.lines, line{text: fmt.Sprintf(format, args...)})
}

// Expect ends the message in hand, and compares what has happened since the last
// call with the lines of want. Frames to different peers have no order, so those that
// follow each other are listed by seat.
func (s *Transcript) Expect(want string) {
	s.T.Helper()
	var wanted []string
	for text := range strings.Lines(want) {
		if text = strings.TrimSpace(text); text != "" {
			wanted = append(wanted, text)
		}
	}
	if got := s.Take(); !slices.Equal(got, wanted) {
		s.T.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(wanted, "\n"))
	}
}

// Take is Expect for lines that are not the test's subject. It returns them.
func (s *Transcript) Take() (texts []string) {
	s.Settle()
	for rest := s.lines; len(rest) > 0; {
		frames := slices.IndexFunc(append(rest, line{}), func(l line) bool { return l.to == 0 })
		slices.SortStableFunc(rest[:frames], func(a, b line) int { return cmp.Compare(a.to, b.to) })
		rest = rest[max(frames, 1):]
	}
	for _, l := range s.lines {
		texts = append(texts, l.text)
	}
	s.lines = nil
	return texts
}

// Pass lets time pass, and fires each timer when it is due.
func (s *Transcript) Pass(d time.Duration) {
	end := s.Clock.Now().Add(d)
	for s.Settle(); !s.Clock.Next().IsZero() && !s.Clock.Next().After(end); s.Settle() {
		if due := s.Clock.Next(); due.After(s.Clock.Now()) {
			s.Clock.Set(due)
		}
		s.Clock.FireNext()
	}
	s.Clock.Set(end)
}
