package fault_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/messages"
)

func FuzzText(f *testing.F) {
	for _, s := range []string{
		"plain, naïve 文字", "\x1b[2J\x1b]0;title\a", "two\nlines\r", "\xff\xfe", "\u202egnirts", "\u009b",
		strings.Repeat("é", 5000), strings.Repeat("\x00", 5000), strings.Repeat("a", 2047) + "\x00b",
	} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, s string) {
		got := fault.Text(s)
		if len(got) > 2100 || !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsGraphic(r) }) {
			t.Fatalf("%q is not one bounded, harmless line", got)
		}
		if again := fault.Text(got); again != got {
			t.Fatalf("a second hop changes %.20q…%q into …%q", got, got[max(len(got)-12, 0):], again[max(len(again)-12, 0):])
		}
	})
}

func TestTextKeepsWhatItEscapesReadable(t *testing.T) {
	if got, want := fault.Text("it's \"naïve\"\n\x1b"), `it's "naïve"\n\x1b`; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestCopiesLeaveASharedPoisonAlone(t *testing.T) {
	poison := fault.New(messages.ErrLost, []int{5}, "rank 5 is lost")
	err := fault.In("barrier", 17, fault.Also(poison, context.Canceled))
	if err.Error() != "muster: barrier #17: rank 5 is lost" || !errors.Is(err, messages.ErrAborted) || !errors.Is(err, context.Canceled) {
		t.Fatalf("got %q, which must match both the poison and the context", err)
	}
	err.Ranks[0] = 0
	if poison.Ranks[0] != 5 || poison.Op != "" || errors.Is(poison, context.Canceled) {
		t.Fatalf("the poison has become %+v", *poison)
	}
}
