//go:build compat

package compat

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// patience is long so that a loaded machine fails no test.
const patience = 2 * time.Minute

// release names a directory of programs.
type release string

const (
	first   release = "first"
	current release = "current"
)

var (
	releases = []release{first, current}
	programs string // holds a directory for each release
)

func (r release) muster() string { return filepath.Join(programs, string(r), "muster") }
func (r release) worker() string { return filepath.Join(programs, string(r), "worker") }

func (r release) other() release {
	if r == first {
		return current
	}
	return first
}

func TestMain(m *testing.M) {
	var err error
	if programs, err = os.MkdirTemp("", "compat"); err == nil {
		defer os.RemoveAll(programs) //nolint:errcheck // temporary
		err = build()
	}
	if err != nil {
		panic(err)
	}
	m.Run()
}

func build() error {
	source := filepath.Join(programs, "source")
	if err := os.CopyFS(filepath.Join(source, "test/compat/worker"), os.DirFS("worker")); err != nil {
		return err
	}
	compile := func(r release, dir string) []string {
		return []string{"go", "-C", dir, "build", "-o", filepath.Dir(r.muster()) + "/", "./cmd/muster", "./test/compat/worker"}
	}
	for _, args := range [][]string{{"../../tools/first-release.sh", source}, compile(first, source), compile(current, "../..")} {
		if out, err := exec.Command(args[0], args[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, out)
		}
	}
	return nil
}

// shell runs one test's commands, with a list of jobs of their own and no
// variable that the test has not set.
type shell struct {
	t   *testing.T
	dir string
}

func newShell(t *testing.T) shell { return shell{t, t.TempDir()} }

// command returns a command that does not outlive the test. Leading arguments of
// the form NAME=value are variables.
func (s shell) command(args ...string) *exec.Cmd {
	env := []string{"PATH=" + os.Getenv("PATH"), "TMPDIR=" + s.dir}
	for strings.Contains(args[0], "=") {
		env, args = append(env, args[0]), args[1:]
	}
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	s.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = env, s.t.Output(), 15*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

// output runs a command that must succeed.
func (s shell) output(args ...string) string {
	s.t.Helper()
	out, err := s.command(args...).Output()
	if err != nil {
		s.t.Fatalf("%q: %v\n%s", args, err, out)
	}
	return string(out)
}

// background starts a command, which runs until the test ends.
func (s shell) background(cmd *exec.Cmd) {
	s.t.Helper()
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = cmd.Wait() }) // it is stopped by a signal
}

// await polls until ready reports true.
func await(t *testing.T, what string, ready func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !ready(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}
