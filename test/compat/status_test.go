//go:build compat

package compat

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster"
	"github.com/muster/muster/messages"
)

func TestStatusReadsTheOtherReleasesTokenFileAndRoot(t *testing.T) {
	for _, r := range releases {
		t.Run(string(r)+" root", func(t *testing.T) {
			sh := newShell(t)
			path, token := startRoot(sh, r)
			for rank := range 4 {
				sh.background(sh.command("MUSTER_ID="+token, "MUSTER_SIZE=4", fmt.Sprint("MUSTER_RANK=", rank),
					releases[rank%2].worker(), "-absent", "1"))
			}
			checkStatus(sh, r.other().muster(), "status", "--token-file", path)

			want := "calls traced: 1, of ranks 1, 3; nothing came from ranks 0, 2"
			if r == first {
				want = "of the first release"
			}
			trace := sh.command(current.muster(), "status", "--token-file", path, "--trace", filepath.Join(sh.dir, "calls.json"))
			trace.Stderr = nil
			if out, err := trace.CombinedOutput(); (err != nil) != (r == first) || !strings.Contains(string(out), want) {
				t.Errorf("the trace ended with %v and %q, want %q", err, out, want)
			}
		})
	}
}

func TestStatusFindsTheOtherReleasesJob(t *testing.T) {
	for _, r := range releases {
		t.Run(string(r)+" launcher", func(t *testing.T) {
			sh := newShell(t)
			sh.background(sh.command(r.muster(), "run", "-n", "4", "--", r.worker(), "-absent", "1"))
			await(t, "the job to be listed", func() bool { return sh.command(r.muster(), "status").Run() == nil })
			checkStatus(sh, r.other().muster(), "status")
		})
	}
}

// startRoot returns the file to which a root has printed its token, and that file's text.
func startRoot(sh shell, r release) (path, token string) {
	path = filepath.Join(sh.dir, "job.token")
	file, err := os.Create(path)
	if err != nil {
		sh.t.Fatal(err)
	}
	defer file.Close() //nolint:errcheck // the root writes to its own copy
	root := sh.command(r.muster(), "root", "--listen", "127.0.0.1:0")
	root.Stdout = file
	sh.background(root)
	await(sh.t, "the token", func() bool {
		text, _ := os.ReadFile(path)
		token = string(text)
		return strings.HasSuffix(token, "\n")
	})
	return path, token
}

// checkStatus expects a job of four ranks, whose rank 1 stays out of a barrier.
func checkStatus(sh shell, status ...string) {
	t := sh.t
	var report muster.Report
	await(t, "a verdict on the barrier", func() bool {
		report = muster.Report{}
		if err := json.Unmarshal([]byte(sh.output(append(status, "--json")...)), &report); err != nil {
			t.Fatal(err)
		}
		return strings.HasPrefix(report.Verdict, "rank 1 has not entered barrier #1; 3 ranks")
	})
	if report.Size != 4 || report.Epoch != 1 || report.State != messages.JobRunning || !slices.Equal(report.Blamed, []int{1}) {
		t.Errorf("got %+v", report)
	}
	for _, rank := range report.Ranks {
		if waits := rank.State == messages.RankWaiting; waits == (rank.Rank == 1) || rank.PID == 0 {
			t.Errorf("got %+v", rank)
		}
		if stacks := sh.output(append(status, "--stacks", fmt.Sprint(rank.Rank))...); !strings.Contains(stacks, "main.work") {
			t.Errorf("the stacks of rank %d lack main.work:\n%s", rank.Rank, stacks)
		}
	}
}
