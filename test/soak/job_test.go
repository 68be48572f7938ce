//go:build soak && unix

package soak

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	size           = 6
	failureTimeout = time.Second
	// patience outlasts the launcher's longest back-off.
	patience = 2 * time.Minute
	// tailLines is how much of the job's output a failure shows.
	tailLines = 80
)

// job follows a launcher by what its ranks report.
type job struct {
	*testing.T
	launcher *exec.Cmd
	stopFile string
	lines    <-chan string
	tail     []string

	holders [size]*holder // the latest process of each rank
	started int
	steps   uint64
	// harmedIn is the latest epoch that each rank's faults may have ended.
	harmedIn [size]uint64
	epoch    uint64
}

type holder struct {
	// On Linux this holds a pidfd, so no signal can reach a later user of the pid.
	process *os.Process
	doomed  bool
	last    report
}

func startJob(t *testing.T) *job {
	dir := t.TempDir()
	command := filepath.Join(dir, "muster")
	if out, err := exec.Command("go", "build", "-o", command, "../../cmd/muster").CombinedOutput(); err != nil {
		t.Fatalf("building the command: %v\n%s", err, out)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	j := &job{T: t, stopFile: filepath.Join(dir, "stop")}
	j.launcher = exec.CommandContext(t.Context(), command, "run", "-n", fmt.Sprint(size),
		"--restart", "failed", "--max-restarts", fmt.Sprint(*faultsFlag), "--", self)
	j.launcher.Env = append(os.Environ(), "TMPDIR="+dir, stopVariable+"="+j.stopFile, "MUSTER_FAILURE_TIMEOUT="+failureTimeout.String())
	j.launcher.Cancel = func() error { return j.launcher.Process.Signal(syscall.SIGTERM) }
	j.launcher.WaitDelay = patience
	output, err := j.launcher.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	j.launcher.Stderr = j.launcher.Stdout
	if err := j.launcher.Start(); err != nil {
		t.Fatal(err)
	}
	lines := make(chan string, 1024)
	j.lines = lines
	go func() {
		defer close(lines)
		for scanner := bufio.NewScanner(output); scanner.Scan(); {
			lines <- scanner.Text()
		}
	}()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the end of the output:\n%s", strings.Join(j.tail, "\n"))
		}
		for line := range lines {
			t.Log(line)
		}
		_ = j.launcher.Wait() // a test that got so far has checked it
	})
	return j
}

func (j *job) note(line string) {
	j.tail = append(j.tail[max(len(j.tail)-tailLines, 0):], time.Now().Format("15:04:05.000 ")+line)
}

// follow reads the output until done, and reports whether that came in time.
func (j *job) follow(limit time.Duration, done func() bool) bool {
	for timeout := time.After(limit); !done(); {
		select {
		case line, open := <-j.lines:
			if !open {
				j.Fatalf("the launcher has ended: %v", j.launcher.Wait())
			}
			j.read(line)
		case <-timeout:
			return false
		}
	}
	return true
}

func (j *job) pass(d time.Duration) { j.follow(d, func() bool { return false }) }

func (j *job) read(line string) {
	j.note(line)
	var r report
	if i := strings.Index(line, `{"Event"`); i < 0 || json.Unmarshal([]byte(line[i:]), &r) != nil {
		return
	}
	switch r.Event {
	case "started":
		if h := j.holders[r.Rank]; h != nil {
			if !h.doomed {
				j.Fatalf("rank %d was replaced, though nothing was done to pid %d", r.Rank, h.last.PID)
			}
			_ = h.process.Release()
		}
		process, err := os.FindProcess(r.PID)
		if err != nil {
			j.Fatal(err)
		}
		j.holders[r.Rank] = &holder{process: process, last: r}
		j.started++
	case "lost":
		for _, rank := range r.Blamed {
			if r.Epoch > j.harmedIn[rank] {
				j.Fatalf("rank %d blames rank %d, which was left alone in epoch %d: %s", r.Rank, rank, r.Epoch, r.Cause)
			}
		}
	}
	if h := j.holders[r.Rank]; h.last.PID == r.PID {
		h.last = r
	}
}

// awaitRecovery waits until every rank has taken a step in one epoch.
func (j *job) awaitRecovery() {
	recovered := j.follow(patience, func() bool {
		for _, h := range j.holders {
			if h == nil || h.doomed || h.last.Event != "resumed" || h.last.Epoch != j.holders[0].last.Epoch {
				return false
			}
		}
		return true
	})
	if !recovered {
		j.Fatalf("the job has not recovered after %v", patience)
	}
	latest := j.holders[0].last
	if latest.Epoch < j.epoch || latest.Steps < j.steps {
		j.Fatalf("the job fell back from step %d in epoch %d to step %d in epoch %d", j.steps, j.epoch, latest.Steps, latest.Epoch)
	}
	j.epoch, j.steps = latest.Epoch, latest.Steps
	for rank := range j.harmedIn {
		j.harmedIn[rank] = min(j.harmedIn[rank], j.epoch-1)
	}
}

// finish ends the job, and returns each rank's last report.
func (j *job) finish() (reports []report) {
	if err := os.WriteFile(j.stopFile, nil, 0o600); err != nil {
		j.Fatal(err)
	}
	defer time.AfterFunc(patience, func() { _ = j.launcher.Cancel() }).Stop()
	for line := range j.lines {
		j.read(line)
	}
	if err := j.launcher.Wait(); err != nil {
		j.Fatalf("the launcher: %v", err)
	}
	for _, h := range j.holders {
		reports = append(reports, h.last)
	}
	return reports
}
