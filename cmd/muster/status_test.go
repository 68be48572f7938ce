//go:build unix

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

// A watchedJob has its root in another process, and its ranks in this one.
type watchedJob struct {
	*testing.T
	id   muster.ID
	env  []string
	size int
}

func newWatchedJob(t *testing.T, size int) watchedJob {
	t.Parallel()
	_, id := startRoot(t, nil, "--listen", "127.0.0.1:0")
	return watchedJob{t, id, []string{"MUSTER_ID=" + id.Token()}, size}
}

// rank joins, calls work, and stays until the test ends.
func (j watchedJob) rank(rank int, work func(context.Context, *muster.Group)) {
	var running sync.WaitGroup
	j.Cleanup(running.Wait)
	running.Go(func() {
		g, err := muster.Join(j.Context(), muster.Config{ID: j.id, Rank: rank, Size: j.size, Host: "node-a"})
		if err != nil {
			return
		}
		work(j.Context(), g)
		<-j.Context().Done()
		g.Abort(errors.New("the test is over"))
		_ = g.Close() // of a poisoned group
	})
}

func enterBarrier(ctx context.Context, g *muster.Group) { _ = g.Barrier(ctx) }

func stayOutOfTheBarrier(ctx context.Context, _ *muster.Group) { <-ctx.Done() }

// awaitVerdict follows `muster status --watch --json` until the verdict matches.
func awaitVerdict(t *testing.T, env []string, pattern string) (report muster.Report) {
	t.Helper()
	watch := command(t, env, "status", "--watch", "--json")
	reports := json.NewDecoder(startInBackground(t, watch))
	for want := regexp.MustCompile(pattern); !want.MatchString(report.Verdict); {
		last := report
		report = muster.Report{}
		if err := reports.Decode(&report); err != nil {
			t.Fatalf("%v, with no verdict like %q; the last report was %+v", err, pattern, last)
		}
	}
	return report
}

func wantText(t *testing.T, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(text) {
			t.Errorf("nothing like %q in:\n%s", pattern, text)
		}
	}
}

func TestStatusListsMissingRanksWhileForming(t *testing.T) {
	j := newWatchedJob(t, 8)
	for _, rank := range []int{0, 1, 2, 6} {
		j.rank(rank, enterBarrier)
	}
	awaitVerdict(t, j.env, `^ranks 3-5, 7 are missing; 4 of 8 ranks have waited \ds`)

	file := filepath.Join(t.TempDir(), "job.token")
	if err := os.WriteFile(file, []byte(j.id.Token()+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	out := succeed(t, command(t, nil, "status", "--token-file", file))
	wantText(t, out, fmt.Sprintf(`0-2, 6 +joining +node-a +%d +\d+s +join`, os.Getpid()), `3-5, 7 +missing`, `verdict: ranks 3-5, 7 are missing.*\n$`)
	if strings.Contains(out, j.id.Secret()) {
		t.Errorf("the secret is in:\n%s", out)
	}
}

func TestStatusNamesTheAbsentRankAndFetchesItsStacks(t *testing.T) {
	j := newWatchedJob(t, 4)
	j.rank(2, stayOutOfTheBarrier)
	for _, rank := range []int{0, 1, 3} {
		j.rank(rank, enterBarrier)
	}
	awaitVerdict(t, j.env, `^rank 2 has not entered barrier #1; 3 ranks have waited \d+s$`)

	asARank := []string{"MUSTER_ADDR=" + j.id.Addr(), "MUSTER_SECRET=" + j.id.Secret()}
	wantText(t, succeed(t, command(t, asARank, "status")), `0-1, 3 +waiting .* barrier #1\n2 +running`)
	wantText(t, succeed(t, command(t, j.env, "status", "--stacks", "2")), `stayOutOfTheBarrier.*\n .*status_test.go`)

	for want, cmd := range map[string]*exec.Cmd{
		"rank 4": command(t, j.env, "status", "--stacks", "4"),
		"secret": command(t, append(asARank, "MUSTER_SECRET=wrong"), "status"),
	} {
		if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%v, want %q in: %s", err, want, out)
		}
	}
}

func TestStatusFindsADeadlock(t *testing.T) {
	j := newWatchedJob(t, 2)
	for rank, tag := range []int{7, 9} {
		j.rank(rank, func(ctx context.Context, g *muster.Group) { _, _ = g.Recv(ctx, 1-rank, tag) })
	}
	awaitVerdict(t, j.env, `^deadlock: 0 waits for 1 \(tag 7\), 1 waits for 0 \(tag 9\)$`)
}

func TestStatusWorksWhileARankIsFrozen(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	j := newWatchedJob(t, 2)
	frozen := command(t, append(j.env, "MUSTER_RANK=1", "MUSTER_SIZE=2"), "bench", "--ops", "none")
	startInBackground(t, frozen)
	j.rank(0, stayOutOfTheBarrier)
	awaitVerdict(t, j.env, `^rank 0 has not entered`)
	if err := frozen.Process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	report := awaitVerdict(t, j.env, fmt.Sprintf(`^rank 1 \(.* pid %d\) does not answer`, frozen.Process.Pid))
	if report.Ranks[0].State != messages.RankRunning || report.Ranks[1].State != messages.RankSilent {
		t.Errorf("got %+v", report.Ranks)
	}
}

func TestWatchEndsWithTheJob(t *testing.T) {
	j := newWatchedJob(t, 1)
	watch := command(t, j.env, "status", "--watch")
	out := startInBackground(t, watch)
	if _, err := out.ReadString('\n'); err != nil {
		t.Fatal(err)
	}
	j.rank(0, func(_ context.Context, g *muster.Group) { _ = g.Close() })
	text, err := io.ReadAll(out)
	if err = errors.Join(err, watch.Wait()); err != nil {
		t.Error(err)
	}
	wantText(t, string(text), `verdict: no rank has checked in yet\n`, `verdict: the job has ended.*\n$`)
}

func TestStatusFindsLocalJobs(t *testing.T) {
	t.Parallel()
	env := []string{"TMPDIR=" + t.TempDir()}
	var pids []string
	for range 2 {
		launcher := command(t, env, "run", "-n", "1", "--", "sh", "-c", "echo started; exec sleep 60")
		if _, err := startInBackground(t, launcher).ReadString('\n'); err != nil {
			t.Fatal(err)
		}
		pids = append(pids, fmt.Sprint(launcher.Process.Pid))
	}
	wantText(t, succeed(t, command(t, env, "status")), "(?s)^job "+pids[0]+": sh .*verdict: .*\njob "+pids[1]+": sh .*verdict: ")
	if out := succeed(t, command(t, env, "status", "--job", pids[1])); strings.Contains(out, "job "+pids[0]) {
		t.Errorf("--job %s shows:\n%s", pids[1], out)
	}
	wantText(t, succeed(t, command(t, env, "__complete", "status", "--job", "")), pids[0], pids[1])
	if out, err := command(t, env, "status", "--stacks", "0").CombinedOutput(); err == nil || !strings.Contains(string(out), "--job") {
		t.Errorf("--stacks with two jobs: %v: %s", err, out)
	}
}
