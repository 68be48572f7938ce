package launch

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"sync"
	"unicode"
	"unicode/utf8"
)

// maxLine is the length at which a rank's line is broken.
const maxLine = 1 << 20

var colour = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\x1b\[[\d;:]{0,64}m`) })

// stream cuts one rank's stdout or stderr into lines, unless it is raw. A carriage
// return ends a line too, so that a progress bar is seen but cannot overwrite the prefix.
type stream struct {
	outlet    *outlet
	to        io.Writer
	raw       bool
	prefix    string
	line      []byte
	endedByCR bool
}

func (s *stream) Write(data []byte) (int, error) {
	if s.raw {
		s.outlet.write(s.to, data)
		return len(data), nil
	}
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
	s.outlet.write(s.to, out)
	return len(data), nil
}

// Close prints a last line that has no end.
func (s *stream) Close() error {
	if len(s.line) > 0 {
		s.outlet.write(s.to, s.endLine(nil))
	}
	s.outlet.release()
	return nil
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
