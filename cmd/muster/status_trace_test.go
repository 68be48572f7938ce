//go:build unix

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster"
)

// readTrace checks what the format asks of each event, and describes each track's calls.
func readTrace(t *testing.T, data []byte) map[string][]string {
	t.Helper()
	var file struct {
		TraceEvents []struct {
			Name, Ph string
			Ts, Dur  *float64
			Pid, Tid *int
			Args     json.RawMessage
		}
	}
	if err := json.Unmarshal(data, &file); err != nil {
		t.Fatal(err)
	}
	names, ends, tracks := map[int]string{}, map[int]float64{}, map[string][]string{}
	for i, e := range file.TraceEvents {
		switch {
		case e.Ts == nil || e.Pid == nil || e.Tid == nil || e.Ph != "M" && (e.Ph != "X" || e.Dur == nil):
			t.Fatalf("event %d lacks a field: %+v", i, e)
		case e.Name == "thread_name":
			var args struct{ Name string }
			if err := json.Unmarshal(e.Args, &args); err != nil {
				t.Fatal(err)
			}
			names[*e.Tid] = args.Name
		case e.Ph == "X":
			if *e.Ts < ends[*e.Tid] || *e.Dur < 0 {
				t.Errorf("event %d begins at %v, before %v, or ends before it begins", i, *e.Ts, ends[*e.Tid])
			}
			ends[*e.Tid] = *e.Ts + *e.Dur - 0.0005
			tracks[names[*e.Tid]] = append(tracks[names[*e.Tid]], e.Name+" "+string(e.Args))
		}
	}
	return tracks
}

func trackOf(rank int) string { return fmt.Sprintf("rank %d (node-a pid %d)", rank, os.Getpid()) }

func TestStatusWritesATrace(t *testing.T) {
	j := newWatchedJob(t, 2)
	j.rank(0, func(ctx context.Context, g *muster.Group) {
		for range 300 {
			_ = muster.AllReduce(ctx, g, make([]int32, 3), muster.Sum)
		}
		_ = g.Send(ctx, 1, 0, []byte("hello"))
	})
	j.rank(1, func(ctx context.Context, g *muster.Group) {
		for range 300 {
			_ = muster.AllReduce(ctx, g, make([]int32, 3), muster.Sum)
		}
		_, _ = g.Recv(ctx, muster.AnyRank, muster.AnyTag)
		_ = g.Barrier(ctx)
	})
	awaitVerdict(t, j.env, `^rank 0 has not entered barrier #301`)

	dir := t.TempDir()
	path, link := filepath.Join(dir, "calls.json"), filepath.Join(dir, "link")
	succeed(t, command(t, j.env, "status", "--trace", path))
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	tracks := readTrace(t, data)
	for rank, want := range [][]string{
		{`all-reduce {"seq":299,"bytes":12}`, `all-reduce {"seq":300,"bytes":12}`, `send {"peer":1,"tag":0,"bytes":5}`},
		{`all-reduce {"seq":300,"bytes":12}`, `recv {"peer":0,"tag":0,"bytes":5}`, `barrier {"seq":301,"unfinished":true}`},
	} {
		if got := tracks[trackOf(rank)]; len(tracks) != 2 || len(got) != 256 || !slices.Equal(got[253:], want) {
			t.Errorf("of %d tracks, that of rank %d has %d calls, want 256 that end in %q: %q", len(tracks), rank, len(got), want, got)
		}
	}
	if piped, err := command(t, j.env, "status", "--trace", "-").Output(); err != nil || len(readTrace(t, piped)) != 2 {
		t.Errorf("the standard output got %q: %v", piped, err)
	}

	const earlier = "an earlier trace"
	for _, err := range []error{os.WriteFile(path, []byte(earlier), 0), os.Chmod(path, 0o640), os.Symlink(path, link)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	full := command(t, j.env, "status", "--trace", link)
	full.Args = append([]string{"sh", "-c", `ulimit -f 1; exec "$@"`, "sh", full.Path}, full.Args[1:]...)
	if full.Path, err = exec.LookPath("sh"); err != nil {
		t.Fatal(err)
	}
	wantNoTrace(t, full, "cannot write the trace", path, earlier)
	wantNoTrace(t, command(t, j.env, "status", "--trace", dir), "is a directory", path, earlier)

	succeed(t, command(t, j.env, "status", "--trace", link))
	data, _ = os.ReadFile(path)
	entries, _ := os.ReadDir(dir)
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o640 || len(readTrace(t, data)) != 2 || len(entries) != 2 {
		t.Errorf("through a link, the file became %v, beside %v: %v", info, entries, err)
	}
}

func wantNoTrace(t *testing.T, cmd *exec.Cmd, complaint, path, content string) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), complaint) {
		t.Errorf("%v ended with %v, and said %q, not %q", cmd.Args, err, out, complaint)
	}
	if data, err := os.ReadFile(path); err != nil || string(data) != content {
		t.Errorf("%v left %.40q: %v", cmd.Args, data, err)
	}
}

func TestStatusKeepsTheFileWithoutATrace(t *testing.T) {
	j := newWatchedJob(t, 2)
	path := filepath.Join(t.TempDir(), "calls.json")
	if err := os.WriteFile(path, []byte("earlier"), 0o600); err != nil {
		t.Fatal(err)
	}
	wrongSecret := []string{"MUSTER_ADDR=" + j.id.Addr(), "MUSTER_SECRET=wrong"}
	wantNoTrace(t, command(t, wrongSecret, "status", "--trace", path), "rejected", path, "earlier")
	wantNoTrace(t, command(t, j.env, "status", "--trace", path), "no rank has checked in yet", path, "earlier")
	wantNoTrace(t, command(t, j.env, "status", "--trace", path, "--watch"), "watch", path, "earlier")
	wantNoTrace(t, command(t, j.env, "status", "--trace", ""), "--trace needs", path, "earlier")
}

func TestStatusTracesARankThatWaitsToRejoin(t *testing.T) {
	j := newWatchedJob(t, 2)
	j.rank(0, func(ctx context.Context, g *muster.Group) {
		_ = g.Barrier(ctx)
		_, _ = g.Recv(ctx, 1, 0)
		_, _ = g.Rejoin(ctx)
	})
	j.rank(1, func(ctx context.Context, g *muster.Group) {
		_ = g.Barrier(ctx)
		_ = g.Send(ctx, 0, 0, nil)
	})
	awaitVerdict(t, j.env, `for epoch 2`)
	data, err := command(t, j.env, "status", "--trace", "-").Output()
	if err != nil {
		t.Fatal(err)
	}
	if got, want := readTrace(t, data)[trackOf(0)], []string{`barrier {"seq":1}`, `recv {"peer":1,"tag":0}`}; !slices.Equal(got, want) {
		t.Errorf("rank 0 has the calls %q, want %q", got, want)
	}
}
