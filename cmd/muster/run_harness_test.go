//go:build unix

package main

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/testkit/testjob"
)

// launched is a running `muster run`, whose two streams the test reads as one.
type launched struct {
	t     testing.TB
	cmd   *exec.Cmd
	lines chan string
	seen  []string
}

// launcherCommand returns `muster run flags -- program`, to run in dir, which is
// also where it lists its job.
func launcherCommand(dir string, env []string, flags string, program ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], slices.Concat([]string{"run"}, strings.Fields(flags), []string{"--"}, program)...)
	cmd.Dir = dir
	cmd.Env = append([]string{"MUSTER_TEST_MAIN=1", "PATH=" + os.Getenv("PATH"), "TMPDIR=" + dir, "GORACE=atexit_sleep_ms=0"}, env...)
	return cmd
}

func launchJob(t testing.TB, flags string, program ...string) *launched {
	t.Helper()
	return follow(t, launcherCommand(t.TempDir(), nil, flags, program...))
}

func shell(script string) []string { return []string{"sh", "-c", script} }

func follow(t testing.TB, cmd *exec.Cmd) *launched {
	t.Helper()
	out, err := cmd.StderrPipe()
	must(t, err)
	if cmd.Stdout == nil {
		cmd.Stdout = cmd.Stderr
	}
	must(t, cmd.Start())
	l := &launched{t: t, cmd: cmd, lines: make(chan string, 1024)}
	go func() {
		lines := bufio.NewScanner(out)
		lines.Buffer(nil, 8<<20)
		for lines.Scan() {
			l.lines <- withoutTime(lines.Text())
		}
		_ = cmd.Wait() // the outcome is in ProcessState
		close(l.lines)
	}()
	t.Cleanup(func() {
		l.kill()
		if text := l.output(); strings.Contains(text, "WRONG") || strings.Contains(text, "DATA RACE") || t.Failed() {
			t.Errorf("%q printed:\n%.20000s", cmd.Args[1:], text)
		}
	})
	return l
}

var ownLine = regexp.MustCompile(`^(muster: .*) \[\d{4}-\d\d-\d\dT[\d:]{8}(?:Z|[+-][\d:]{5})\]$`)

// withoutTime takes the time off the end of a launcher's own line.
func withoutTime(line string) string { return ownLine.ReplaceAllString(line, "$1") }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (l *launched) output() string { return strings.Join(l.seen, "\n") }

func (l *launched) next(waitingFor string) (line string, open bool) {
	l.t.Helper()
	select {
	case line, open = <-l.lines:
		if open {
			l.seen = append(l.seen, line)
		}
	case <-time.After(testjob.Patience):
		l.t.Fatalf("timed out waiting for %s", waitingFor)
	}
	return line, open
}

// expect returns the submatches of the first line, past or future, that matches.
func (l *launched) expect(format string, args ...any) []string {
	l.t.Helper()
	pattern := regexp.MustCompile(fmt.Sprintf(format, args...))
	for i := 0; ; i++ {
		if i == len(l.seen) {
			if _, open := l.next(pattern.String()); !open {
				l.t.Fatalf("the launcher ended (%v) without printing %s", l.cmd.ProcessState, pattern)
			}
		}
		if match := pattern.FindStringSubmatch(l.seen[i]); match != nil {
			return match
		}
	}
}

// number is expect for a pattern whose one submatch is a number.
func (l *launched) number(format string, args ...any) int {
	l.t.Helper()
	n, err := strconv.Atoi(l.expect(format, args...)[1])
	must(l.t, err)
	return n
}

// up waits until ranks first to end-1 have passed a barrier in the epoch, and
// returns their pids.
func (l *launched) up(epoch, first, end int) []int {
	l.t.Helper()
	var pids []int
	for rank := first; rank < end; rank++ {
		pids = append(pids, l.number(`^\[%d\] up %d (\d+)$`, rank, epoch))
	}
	return pids
}

// exits waits for the launcher's end and checks its code.
func (l *launched) exits(code int) {
	l.t.Helper()
	for open := true; open; {
		_, open = l.next("the launcher's exit")
	}
	if l.cmd.ProcessState.ExitCode() != code {
		l.t.Fatalf("the launcher ended with %v, want code %d", l.cmd.ProcessState, code)
	}
}

func (l *launched) never(text string) {
	l.t.Helper()
	if strings.Contains(l.output(), text) {
		l.t.Fatalf("the launcher printed %q", text)
	}
}

func (l *launched) signal(sig syscall.Signal) {
	l.t.Helper()
	must(l.t, l.cmd.Process.Signal(sig))
}

// insist repeats a signal until the launcher has ended.
func (l *launched) insist(sig syscall.Signal) {
	for deadline := time.Now().Add(testjob.Patience); l.cmd.Process.Signal(sig) == nil && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
	}
}

func (l *launched) kill() {
	_ = l.cmd.Process.Kill() // it may have ended already
	for line := range l.lines {
		l.seen = append(l.seen, line)
	}
}

func (l *launched) touch(name string) {
	l.t.Helper()
	must(l.t, os.WriteFile(filepath.Join(l.cmd.Dir, name), nil, 0o600))
}

// status returns what `muster status --json` prints beside the launcher.
func (l *launched) status() string {
	l.t.Helper()
	cmd := exec.CommandContext(l.t.Context(), os.Args[0], "status", "--json")
	cmd.Env = l.cmd.Env
	out, err := cmd.CombinedOutput()
	if err != nil {
		l.t.Fatalf("muster status: %v\n%s", err, out)
	}
	return string(out)
}

// finish lets the work of steady ranks end.
func (l *launched) finish() {
	l.t.Helper()
	l.touch("finish")
	l.signal(syscall.SIGUSR1)
}

// running reports whether a process exists and is no zombie.
func running(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

// awaitGone polls, as only a parent can wait for a process.
func awaitGone(t testing.TB, pids ...int) {
	t.Helper()
	deadline := time.Now().Add(testjob.Patience)
	for _, pid := range pids {
		for running(pid) {
			if time.Now().After(deadline) {
				t.Fatalf("process %d is still running", pid)
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
}

// unusedAddr returns a loopback address whose port no other test, launcher or
// outgoing connection will take.
func unusedAddr(t testing.TB) string {
	t.Helper()
	for port := 30000; port < 31000; port++ {
		addr := "127.0.0.1:" + strconv.Itoa(port)
		claim, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		t.Cleanup(func() { must(t, claim.Close()) })
		if probe, err := net.Listen("tcp", addr); err == nil {
			must(t, probe.Close())
			return addr
		}
	}
	t.Fatal("no port is free")
	return ""
}
