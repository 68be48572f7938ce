//go:build unix

package process

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/messages"
)

const patience = 20 * time.Second

// script returns a command that runs in a directory of its own.
func script(t *testing.T, text string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", text)
	cmd.Dir = t.TempDir()
	return cmd
}

// start returns a process and a function that waits for its exit.
func start(t *testing.T, cmd *exec.Cmd) (p *Process, wait func() error) {
	exit := make(chan error, 1)
	p = Start(cmd, Hooks{Exit: func(err error) { exit <- err }})
	t.Cleanup(p.Kill)
	return p, func() error {
		t.Helper()
		select {
		case err := <-exit:
			return err
		case <-time.After(patience):
			t.Fatal("no exit was reported")
			return nil
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t *testing.T, err error, code int) *messages.ExitError {
	t.Helper()
	exit, ok := errors.AsType[*messages.ExitError](err)
	if !ok || exit.Code != code {
		t.Fatalf("got %v, want exit code %d", err, code)
	}
	return exit
}

func TestAnInputThatNeverEndsDoesNotHideTheExit(t *testing.T) {
	silent, w := io.Pipe()
	defer func() { must(t, w.Close()) }()
	cmd := script(t, `read code; exit $code`)
	cmd.Stdin = io.MultiReader(strings.NewReader("3\n"), silent)
	_, wait := start(t, cmd)
	_ = wantCode(t, wait(), 3)
}

func TestAnOutputThatNeverEndsDoesNotHideTheExit(t *testing.T) {
	if _, err := exec.LookPath("setsid"); err != nil {
		t.Skip(err)
	}
	// Each daemon ends when its pipe, or else the test's directory, is gone.
	for name, line := range map[string]string{"silent": "sleep 0.02", "trickle": "echo tick; sleep 0.02", "flood": "seq 100000"} {
		t.Run(name, func(t *testing.T) {
			cmd := script(t, `mkfifo ready
				setsid sh -c ': >ready; for i in $(seq 2000); do [ -p ready ] || exit; `+line+`; done' &
				cat ready; seq 100000 >&2; exit 3`)
			cmd.Stdout = io.Discard
			_, wait := start(t, cmd)
			if last := wantCode(t, wait(), 3).Stderr; last[len(last)-1] != "100000" {
				t.Errorf("its last words were %q", last)
			}
		})
	}
}

func TestStopWaitsForTheProgramBehindAWrapper(t *testing.T) {
	for _, redirection := range []string{"", ">log 2>&1"} {
		// The wrapper dies at once. The program's sleep stands for its saving.
		cmd := script(t, `sh -c 'trap "sleep 0.2; : >saved; exit" TERM; echo >&3; for i in $(seq 600); do sleep 0.05; done' `+redirection+`; true`)
		ready, w, err := os.Pipe()
		must(t, err)
		cmd.ExtraFiles = []*os.File{w}
		p, wait := start(t, cmd)
		must(t, ready.SetReadDeadline(time.Now().Add(patience)))
		_, err = ready.Read(make([]byte, 1))
		must(t, err)
		p.Stop()
		_ = wantCode(t, wait(), 143)
		must(t, errors.Join(ready.Close(), w.Close()))
		if _, err := os.Stat(filepath.Join(cmd.Dir, "saved")); err != nil {
			t.Errorf("with %q, the program had no time to save: %v", redirection, err)
		}
	}
}

func TestTheGroupEndsWithItsLeader(t *testing.T) {
	held, w, err := os.Pipe()
	must(t, err)
	cmd := script(t, `sleep 60 &`)
	cmd.ExtraFiles = []*os.File{w}
	_, wait := start(t, cmd)
	must(t, errors.Join(wait(), w.Close(), held.SetReadDeadline(time.Now().Add(patience))))
	_, err = io.ReadAll(held) // which ends with the last holder of the other end
	must(t, errors.Join(err, held.Close()))
}
