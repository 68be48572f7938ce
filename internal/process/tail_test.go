package process

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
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
