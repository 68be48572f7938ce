package stacks_test

import (
	"context"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/actors/supervisor/internal/stacks"
)

const lib = "github.com/muster/muster"

// dump makes a goroutine of each list of functions. A function's line is its place in the list.
func dump(goroutines ...string) []byte {
	var out []byte
	for i, functions := range goroutines {
		out = fmt.Appendf(out, "goroutine %d [select, 2 minutes]:\n", i+1)
		for line, function := range strings.Fields(functions) {
			out = fmt.Appendf(out, "%s({0x1, 0x2}, ...)\n\t/my src/f.go:%d +0x1d\n", function, line+1)
		}
		out = append(out, "created by main.main in goroutine 1\n\t/src/main.go:9 +0x25\n\n"...)
	}
	return out
}

func TestWhere(t *testing.T) {
	const (
		run     = " " + lib + ".callWork " + lib + ".Run main.main"
		waiting = lib + ".(*conn).ask " + lib + ".AllReduce[...] main.sum" + run
	)
	for name, c := range map[string]struct {
		dump []byte
		want string
	}{
		"nothing":                {nil, ""},
		"no dump":                {[]byte("(\n\t\n\n\tx\n)("), ""},
		"the standard library":   {dump("sync.(*Mutex).Lock net/http.Get main.load" + run), "main.load (f.go:3)"},
		"three frames at most":   {dump("app/io.(*T).a main.b main.c main.d" + run), "io.(*T).a (f.go:1), called from main.b (f.go:2), called from main.c (f.go:3)"},
		"other goroutines":       {dump("main.serve", "time.Sleep main.load"+run), "main.load (f.go:2)"},
		"a call of the library":  {dump(waiting), "main.sum (f.go:3)"},
		"ranks that wait for it": {dump(waiting, "main.load"+run, waiting), "main.load (f.go:1)"},
		"two places":             {dump("main.load"+run, "main.save"+run), ""},
		"a program without Run":  {dump("main.serve", "main.load main.main"), "main.load (f.go:1), called from main.main (f.go:2)"},
		"a module like ours":     {dump(lib + "ing.Load" + run), "mustering.Load (f.go:1)"},
		"a dump that is cut":     {dump("main.load"+run, waiting)[:330], "main.load (f.go:1)"},
	} {
		if got := stacks.Where(c.dump); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func hang(entered, released chan struct{}) {
	close(entered)
	<-released
}

func TestWhereReadsTheRuntimesOwnDump(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	entered, released := make(chan struct{}), make(chan struct{})
	var rank sync.WaitGroup
	rank.Go(func() {
		defer cancel()
		if err := muster.Run(ctx, muster.Config{Size: 1, HostRoot: true}, func(context.Context, *muster.Group) error {
			hang(entered, released)
			return nil
		}); err != nil {
			t.Error(err)
		}
	})
	select {
	case <-entered:
	case <-ctx.Done():
	}
	buf := make([]byte, 1<<20)
	got := stacks.Where(buf[:runtime.Stack(buf, true)])
	close(released)
	rank.Wait()
	if !regexp.MustCompile(`^stacks_test.hang \(stacks_test.go:\d+\), called from stacks_test.TestWhere\S+ \(stacks_test.go:\d+\)$`).MatchString(got) {
		t.Errorf("got %q", got)
	}
}

func FuzzWhere(f *testing.F) {
	f.Add([]byte("goroutine 1 [sleep]:\ntime.Sleep(0x1)\n\t/go/time.go:3 +0x1\nmain.load[...]({})\n\t/app/data.go:31 +0x2\nmain.main()\n\t/app/main.go:5\n\n"))
	f.Fuzz(func(t *testing.T, dump []byte) {
		if where := stacks.Where(dump); strings.Contains(where, "\n") || where != "" && !strings.HasSuffix(where, ")") {
			t.Errorf("got %q", where)
		}
	})
}
