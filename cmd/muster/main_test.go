package main

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// TestMain lets the test binary stand in for the command.
func TestMain(m *testing.M) {
	if os.Getenv("MUSTER_TEST_MAIN") == "1" {
		main()
		return
	}
	os.Exit(m.Run())
}

// command returns `muster args...`, which ends with the test or after a minute.
// It sees none of the user's variables or jobs, only env.
func command(t *testing.T, env []string, args ...string) *exec.Cmd {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env = append([]string{
		"MUSTER_TEST_MAIN=1", "PATH=" + os.Getenv("PATH"), "TMPDIR=" + t.TempDir(),
		"GORACE=atexit_sleep_ms=0",
	}, env...)
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// succeed returns what a command prints.
func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd.Args[1:], err, out, &stderr)
	}
	return string(out)
}

func TestHelpVersionAndCompletion(t *testing.T) {
	for args, want := range map[string]string{
		"--help":                "status ",
		"help status":           "--stacks RANK",
		"--version":             "muster version ",
		"completion bash":       "__start_muster",
		"__complete status --w": "--watch",
	} {
		if got := succeed(t, command(t, nil, strings.Fields(args)...)); !strings.Contains(got, want) {
			t.Errorf("muster %s lacks %q:\n%s", args, want, got)
		}
	}
}

func TestBadInputNamesItsCauseAndNoSecret(t *testing.T) {
	const token = "muster://hunter2@127.0.0.1:1"
	for _, c := range []struct{ env, args, want string }{
		{"", "stauts", "status"},
		{"", "status --nope", "see muster status --help"},
		{"", "status", "no job of yours"},
		{"", "status --job 1", "process 1 is not"},
		{"", "status " + token, "takes no arguments"},
		{"", "status --token-file " + token, "--token-file: no such file"},
		{"", "status --token-file /dev/zero", "bad ID"},
		{"", "status --timeout 0", "must be positive"},
		{"", "status --stacks 0 --watch", "[stacks watch]"},
		{"MUSTER_ID=" + token + "x", "status", "MUSTER_ID"},
		{"", "bench --ops gossip", `bad operation "gossip"`},
		{"", "bench --ops roundtrip:8", "needs two ranks"},
		{"", "bench --time 0", "must be positive"},
		{"", "bench --ranks-per-host -1", "must not be negative"},
		{"MUSTER_RANK=1", "bench", "MUSTER_SIZE"},
		{"", "root --listen 127.0.0.1:99999", "99999"},
	} {
		cmd := command(t, strings.Fields(c.env), strings.Fields(c.args)...)
		out, _ := cmd.CombinedOutput()
		if text := string(out); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(text, c.want) || strings.Contains(text, "hunter2") {
			t.Errorf("%s muster %s: %v, want %q in:\n%s", c.env, c.args, cmd.ProcessState, c.want, out)
		}
	}
}
