package launch

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/muster/muster/internal/fault"
)

// maxLine is the length at which a rank's line is broken.
const maxLine = 1 << 20

var colour = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\x1b\[[\d;:]{0,64}m`) })

// console is the launcher's output. It writes whole lines and ignores errors: a
// job does not fail because its reader has left.
type console struct {
	mu             sync.Mutex // one for both streams, which are often one pipe
	stdout, stderr io.Writer
}

func (c *console) write(to io.Writer, lines []byte) {
	if len(lines) > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		_, _ = to.Write(lines)
	}
}

// Write takes the launcher's own log.
func (c *console) Write(line []byte) (int, error) {
	c.write(c.stderr, line)
	return len(line), nil
}

// say prints the launcher's own lines.
func (c *console) say(lines ...string) {
	var out []byte
	for _, line := range lines {
		out = fmt.Appendf(out, "muster: %s\n", fault.Text(line))
	}
	c.write(c.stderr, out)
}

func (c *console) streams(rank int) (stdout, stderr *stream) {
	prefix := fmt.Sprintf("[%d] ", rank)
	return &stream{console: c, to: c.stdout, prefix: prefix}, &stream{console: c, to: c.stderr, prefix: prefix}
}

// stream cuts one rank's stdout or stderr into lines. A carriage return ends a
// line too, so that a progress bar is seen but cannot overwrite the prefix.
type stream struct {
	console   *console
	to        io.Writer
	prefix    string
	line      []byte
	endedByCR bool
}

func (s *stream) Write(data []byte) (int, error) {
	var out []byte
	for _, b := range data {
		switch {
		case b == '\n' && s.endedByCR, b == '\r' && len(s.line) == 0:
		case b == '\n', b == '\r':
			out = s.endLine(out)
			s.endedByCR = b == '\r'
		default:
			if len(s.line) >= maxLine && (utf8.RuneStart(b) || len(s.line) >= maxLine+utf8.UTFMax) {
				out = s.endLine(out)
			}
			s.line = append(s.line, b)
		}
		s.endedByCR = s.endedByCR && b == '\r'
	}
	s.console.write(s.to, out)
	return len(data), nil
}

// finish prints a last line that has no end.
func (s *stream) finish() {
	if len(s.line) > 0 {
		s.console.write(s.to, s.endLine(nil))
	}
}

func (s *stream) endLine(out []byte) []byte {
	out = appendHarmless(append(out, s.prefix...), s.line)
	s.line = s.line[:0]
	return append(out, '\n')
}

// appendHarmless keeps text, tabs and colours, and escapes every other byte. A
// colour ends with its line.
func appendHarmless(out, line []byte) []byte {
	const reset = "\x1b[0m"
	var coloured bool
	for len(line) > 0 {
		r, size := utf8.DecodeRune(line)
		harmless := r == '\t' || (!unicode.IsControl(r) && (r != utf8.RuneError || size > 1))
		if r == '\x1b' {
			if code := colour().Find(line[:min(len(line), 80)]); code != nil {
				size, harmless, coloured = len(code), true, !bytes.Equal(code, []byte(reset))
			}
		}
		if harmless {
			out = append(out, line[:size]...)
		} else {
			size = 1
			out = fmt.Appendf(out, `\x%02x`, line[0])
		}
		line = line[size:]
	}
	if coloured {
		out = append(out, reset...)
	}
	return out
}
