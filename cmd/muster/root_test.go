package main

import (
	"bufio"
	"os"
	"os/exec"
	"testing"

	"github.com/muster/muster"
)

// startInBackground returns a running command's output.
func startInBackground(t *testing.T, cmd *exec.Cmd) *bufio.Reader {
	t.Helper()
	out, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	cmd.Stderr = t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test kills it
	return bufio.NewReader(out)
}

func startRoot(t *testing.T, env []string, args ...string) (*exec.Cmd, muster.ID) {
	t.Helper()
	cmd := command(t, env, append([]string{"root"}, args...)...)
	token, err := startInBackground(t, cmd).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	id, err := muster.ParseID(token)
	if err != nil || id.Secret() == "" {
		t.Fatalf("the token is %v: %v", id, err)
	}
	return cmd, id
}

func TestRootStopsOnInterruptAndRestartsFromItsToken(t *testing.T) {
	first, id := startRoot(t, nil, "--listen", "127.0.0.1:0")
	if err := first.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := first.Wait(); err != nil {
		t.Fatal(err)
	}
	env := []string{"MUSTER_ID=" + id.Token()}
	if _, again := startRoot(t, env); again != id {
		t.Fatalf("the ID changed from %v to %v", id, again)
	}
	succeed(t, command(t, append(env, "MUSTER_RANK=0", "MUSTER_SIZE=1"), "bench", "--ops", "none"))
}
