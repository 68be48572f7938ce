package process

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/internal/fault"
)

const (
	tailLines = 10
	// causeLines reach from Go's "panic:" to the place that panicked.
	causeLines = 5
	// lineBytes is more than fault.Text keeps, so that it marks the cut.
	lineBytes = 4096
	// A process that writes tailLines more lines after this long has survived its error.
	staleAfter = time.Minute
)

// A crash's report begins with its cause, which its stacks then push far up.
var (
	crashBegins = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:` + strings.Join([]string{
			`panic: `, `fatal error: `, // Go
			`thread '.*panicked at `,                        // Rust
			`terminate called `, `libc\+\+abi: terminating`, // C++
			`\S+: \S+:\d+: .*Assertion .* failed`, // C
			`==\d+==ERROR: `,                      // the sanitizers
			`Exception in thread "`,               // Java
			`Fatal Python error: `,
			`(?:\[rank\d+\]: )?[\w.]*(?:Error|Exception): `, // Python, Node
		}, "|") + `)`)
	})
	// Go reports a fatal signal so, but also each further thread of another crash.
	signalBegins = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^SIG[A-Z]+: `) })
)

// tail keeps what explains an exit: the last lines of stderr and, if a runtime has
// reported a crash before those, the beginning of its report.
type tail struct {
	mu      sync.Mutex
	partial []byte
	count   int // of the lines so far, blank ones aside
	last    [tailLines][]byte

	cause   []string
	causeAt int // the number of its first line
	began   time.Time
	late    int // lines that came staleAfter later
}

func (t *tail) Write(data []byte) (int, error) {
	t.add(data, time.Now())
	return len(data), nil
}

func (t *tail) add(data []byte, now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		end := bytes.IndexAny(data, "\r\n")
		if end < 0 {
			t.extend(data)
			return
		}
		t.extend(data[:end])
		t.endLine(now)
		data = data[end+1:]
	}
}

func (t *tail) extend(text []byte) {
	t.partial = append(t.partial, text[:min(len(text), lineBytes-len(t.partial))]...)
}

func (t *tail) endLine(now time.Time) {
	line := t.partial
	if len(line) == 0 {
		return
	}
	if t.cause != nil && now.Sub(t.began) > staleAfter {
		if t.late++; t.late == tailLines {
			t.cause = nil
		}
	}
	switch {
	case t.cause != nil && len(t.cause) < causeLines && t.late == 0:
		t.cause = append(t.cause, printable(line))
	case crashBegins().Match(line), (t.cause == nil || t.late > 0) && signalBegins().Match(line):
		t.cause, t.causeAt, t.began, t.late = []string{printable(line)}, t.count, now, 0
	}
	oldest := &t.last[t.count%tailLines]
	*oldest, t.partial = line, (*oldest)[:0]
	t.count++
}

// lines returns at most tailLines, made safe to print.
func (t *tail) lines() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endLine(t.began)
	var lines []string
	first := max(0, t.count-tailLines)
	if t.cause != nil && t.causeAt < first {
		lines = append(slices.Clone(t.cause), "…")
		first += len(lines)
	}
	for i := first; i < t.count; i++ {
		lines = append(lines, printable(t.last[i%tailLines]))
	}
	return lines
}

func printable(line []byte) string {
	return fault.Text(strings.ReplaceAll(string(line), "\t", "    "))
}
