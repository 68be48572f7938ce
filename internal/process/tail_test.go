package process

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
)

func frames(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintf(&text, "frame %d\n", i)
	}
	return text.String()
}

func TestTailKeepsTheCauseOfACrash(t *testing.T) {
	for _, cause := range []string{
		"panic: runtime error: index out of range [3] with length 3",
		"fatal error: concurrent map writes",
		"SIGSEGV: segmentation violation",
		"thread 'main' panicked at src/main.rs:2:5:",
		"thread 'main' (4121) panicked at src/main.rs:2:5:",
		"terminate called after throwing an instance of 'std::bad_alloc'",
		"train: train.c:7: main: Assertion `n > 0' failed.",
		"==4121==ERROR: AddressSanitizer: heap-use-after-free on address 0x602000000010",
		`Exception in thread "main" java.lang.IllegalStateException: no shard`,
		"Fatal Python error: Segmentation fault",
		"[rank3]: torch.OutOfMemoryError: CUDA out of memory.",
		"Error: ENOENT: no such file or directory",
	} {
		text := frames(20) + cause + "\r\n\n" + frames(30) + "SIGQUIT: quit\n" + frames(500) + "no end"
		want := []string{cause, "frame 0", "frame 1", "frame 2", "frame 3", "…", "frame 497", "frame 498", "frame 499", "no end"}
		for _, size := range []int{1, 7, len(text)} {
			var tail tail
			for piece := range slices.Chunk([]byte(text), size) {
				_, _ = tail.Write(piece)
			}
			if got := tail.lines(); !slices.Equal(got, want) {
				t.Errorf("in pieces of %d, got %q, want %q", size, got, want)
			}
		}
	}
}

func TestTailChoosesAmongCauses(t *testing.T) {
	for _, c := range []struct {
		early string
		pause time.Duration
		late  string
		first string
	}{
		{"ValueError: retried\n" + frames(9), 0, "panic: real\n" + frames(30), "panic: real"},
		{"panic: survived\n" + frames(9), time.Hour, frames(30), "frame 20"},
		{"panic: survived\n", time.Hour, "SIGBUS: bus error\n" + frames(30), "SIGBUS: bus error"},
		{"panic: real\n" + frames(30), time.Hour, "Aborted (core dumped)\n", "panic: real"},
		{frames(8), 0, "panic: in view\n" + frames(2), "frame 1"},
		{"", 0, "panic: " + strings.Repeat("x", 1<<20) + "\n" + frames(30), "panic: xxx"},
	} {
		var tail tail
		now := time.Now()
		tail.add([]byte(c.early), now)
		tail.add([]byte(c.late), now.Add(c.pause))
		if got := tail.lines(); len(got) != tailLines || !strings.HasPrefix(got[0], c.first) || len(got[0]) > lineBytes {
			t.Errorf("got %.40q, want ten lines from %q", got, c.first)
		}
	}
}

// FuzzTail holds that any stderr leaves a few harmless lines, however its writes were cut.
func FuzzTail(f *testing.F) {
	f.Add("start\r\npanic: \x1b[2J\n\tmain.go:7\n"+frames(20)+"SIGSEGV: \xff", uint8(3))
	f.Fuzz(func(t *testing.T, stderr string, cut uint8) {
		var whole, pieces tail
		now := time.Now()
		whole.add([]byte(stderr), now)
		for piece := range slices.Chunk([]byte(stderr), int(cut)+1) {
			pieces.add(piece, now)
		}
		got := whole.lines()
		harmful := strings.ContainsFunc(strings.Join(got, ""), func(r rune) bool { return !unicode.IsGraphic(r) })
		if other := pieces.lines(); harmful || len(got) > tailLines || !slices.Equal(got, other) {
			t.Errorf("whole it leaves %q, and in pieces %q", got, other)
		}
	})
}
