//go:build unix

package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func slow(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
}

func TestRunSetsWhatTorchrunSetsForPython(t *testing.T) {
	for env, want := range map[string]string{
		"": "1,1",
		"PYTHONUNBUFFERED= TORCH_NCCL_ASYNC_ERROR_HANDLING=3": ",3",
		"NCCL_ASYNC_ERROR_HANDLING=0":                         "1,",
	} {
		l := follow(t, launcherCommand(t.TempDir(), strings.Fields(env), "-n 1", shell(`echo $PYTHONUNBUFFERED,$TORCH_NCCL_ASYNC_ERROR_HANDLING`)...))
		l.expect(`^\[0\] %s$`, want)
		l.exits(0)
	}
}

// launchUnread starts a job, and returns its stdout for the test to read or not.
func launchUnread(t *testing.T, flags string, program ...string) (*launched, *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { must(t, r.Close()) })
	cmd := launcherCommand(t.TempDir(), nil, flags, program...)
	cmd.Stdout = w
	l := follow(t, cmd)
	must(t, w.Close())
	return l, r
}

func TestRunRawOutputComesAtOnceAndUnchanged(t *testing.T) {
	const bar = "\r10%\x1b[A\xff"
	l, stdout := launchUnread(t, "-n 1 --raw", shell(`printf '\r10%%\033[A\377'; echo bare >&2; exec sleep 60`)...)
	l.expect(`^bare$`)
	got := make([]byte, len(bar))
	if _, err := io.ReadFull(stdout, got); err != nil || string(got) != bar {
		t.Errorf("got %q, %v, want %q", got, err, bar)
	}
}

// blockStdout writes less than the rank's own pipe holds, but with the prefixes it
// is more than the launcher's does.
const blockStdout = `yes '' | head -n 15000;`

func TestRunUnreadStdoutHoldsUpNothingElse(t *testing.T) {
	slow(t)
	l, _ := launchUnread(t, "-n 1 --max-restarts 1 --log-dir logs", shell(blockStdout+`sleep 0.2; echo more; echo cause >&2; exit 3`)...)
	l.exits(3)
	l.expect(`^\[0\] cause$`)
	l.expect(`restart 1 of 1`)
	l.expect(`^muster:   \| cause$`)
	l.expect(`^muster: stdout is not being read`)
	if log, err := os.ReadFile(filepath.Join(l.cmd.Dir, "logs/rank-0.attempt-1.log")); err != nil || len(log) != 15000+len("more\ncause\n") {
		t.Errorf("the log has %d bytes: %v", len(log), err)
	}
}

func TestRunUnreadStderrHoldsUpNoRestart(t *testing.T) {
	slow(t)
	r, w, err := os.Pipe()
	must(t, err)
	cmd := command(t, nil, "run", "-n", "1", "--max-restarts", "1", "sh", "-c", `echo up; exec >&2;`+blockStdout+`exit 3`)
	cmd.Stderr = w
	if out, err := cmd.Output(); cmd.ProcessState.ExitCode() != 3 || string(out) != "[0] up\n[0] up\n" {
		t.Errorf("it printed %q, and ended with %v", out, err)
	}
	must(t, w.Close())
	must(t, r.Close())
}

func TestRunSucceedsOnlyWithAllOfItsOutputRead(t *testing.T) {
	slow(t)
	read, stdout := launchUnread(t, "-n 1", shell(blockStdout)...)
	stopped, _ := launchUnread(t, "-n 1", shell(blockStdout)...)
	stopped.expect(`waiting for its stdout to be read`)
	stopped.signal(syscall.SIGTERM)
	read.expect(`waiting for its stdout to be read`)
	if out, err := io.ReadAll(stdout); err != nil || string(out) != strings.Repeat("[0] \n", 15000) {
		t.Errorf("a late reader got %d bytes: %v", len(out), err)
	}
	read.exits(0)
	stopped.exits(143)
}

func TestRunKeepsTheLogsOfEarlierJobs(t *testing.T) {
	dir := t.TempDir()
	for _, word := range []string{"first", "second", "third"} {
		follow(t, launcherCommand(dir, nil, "-n 1 --log-dir .", "echo", word)).exits(0)
	}
	for suffix, want := range map[string]string{".1": "first\n", ".2": "second\n", "": "third\n"} {
		if got, err := os.ReadFile(filepath.Join(dir, "rank-0.attempt-0.log"+suffix)); string(got) != want {
			t.Errorf("log%s has %q, %v, want %q", suffix, got, err, want)
		}
	}
}

func TestRunVerdictShowsAPanic(t *testing.T) {
	l := follow(t, launcherCommand(t.TempDir(), []string{"GOTRACEBACK=all"}, "-n 1 --restart never", rank("panic")...))
	l.exits(2)
	l.expect(`^muster:   \| panic: no such shard$`)
	l.expect(`^muster:   \| +\S+/run_ranks_test.go:\d+`)
}
