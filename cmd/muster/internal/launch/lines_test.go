package launch

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func printed(pieces ...string) string {
	var out strings.Builder
	s := &stream{outlet: &outlet{}, to: &out, prefix: "[7] "}
	for _, piece := range pieces {
		_, _ = s.Write([]byte(piece))
	}
	_ = s.Close()
	return out.String()
}

func TestLines(t *testing.T) {
	long := strings.Repeat("x", maxLine-1)
	for in, want := range map[string]string{
		"a\n\nb":            "[7] a\n[7] \n[7] b\n",
		"a\r\n\r\nb\r\n":    "[7] a\n[7] \n[7] b\n",
		"\r10%\r20%\n":      "[7] 10%\n[7] 20%\n",
		"\x1b[31mred\tné\n": "[7] \x1b[31mred\tné\x1b[0m\n",
		"\x1b]0;t\a\u009b":  `[7] \x1b]0;t\x07\xc2\x9b` + "\n",
		long + "éz":         "[7] " + long + "é\n[7] z\n",
	} {
		if got := printed(in); got != want {
			t.Errorf("%.40q is printed as %.40q, want %.40q", in, got, want)
		}
	}
}

func FuzzLines(f *testing.F) {
	f.Add("a\r\n\x1b[1mé\xff\x1b[2J", uint(3))
	f.Fuzz(func(t *testing.T, in string, cut uint) {
		cut %= uint(len(in) + 1)
		got := printed(in[:cut], in[cut:])
		if whole := printed(in); got != whole {
			t.Fatalf("in pieces %q, whole %q", got, whole)
		}
		for line := range strings.Lines(got) {
			if !strings.HasPrefix(line, "[7] ") || !strings.HasSuffix(line, "\n") || !utf8.ValidString(line) {
				t.Fatalf("bad line %q", line)
			}
			for i, r := range line {
				if unicode.IsControl(r) && r != '\t' && r != '\n' && !colour().MatchString(line[i:]) {
					t.Fatalf("%q holds %q", line, r)
				}
			}
		}
	})
}
