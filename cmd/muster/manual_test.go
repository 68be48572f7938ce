//go:build unix

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
)

func TestTheManualsScriptsRun(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/command.md")
	if err != nil {
		t.Fatal(err)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	if err := os.Symlink(self, filepath.Join(dir, "muster")); err != nil {
		t.Fatal(err)
	}
	scripts := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(manual, -1)
	if len(scripts) == 0 {
		t.Fatal("the manual has no scripts")
	}
	for _, script := range scripts {
		cmd := command(t, []string{"PATH=" + dir + ":" + os.Getenv("PATH")})
		// The shell's own process group takes its background jobs along when it exits.
		cmd.Args = []string{"sh", "-ec", "trap 'trap \"\" TERM; kill 0' EXIT\n" + string(script[1])}
		cmd.Dir, cmd.SysProcAttr = dir, &syscall.SysProcAttr{Setpgid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
		if cmd.Path, err = exec.LookPath("sh"); err != nil {
			t.Fatal(err)
		}
		wantText(t, succeed(t, cmd), `barrier +- +\d+\.\d`)
	}
}
