package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const asDemo = "DEMO_TEST_MAIN"

// TestMain lets the test binary stand in for the demo and its ranks.
func TestMain(m *testing.M) {
	if os.Getenv(asDemo) != "" {
		main()
		return
	}
	// By default, a process under the race detector sleeps for a second as it exits.
	for name, value := range map[string]string{asDemo: "1", "GORACE": "atexit_sleep_ms=0 halt_on_error=1"} {
		if err := os.Setenv(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

func run(t *testing.T, program string, args ...string) (string, error) {
	out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput()
	return string(out), err
}

func wantInOrder(t *testing.T, out string, patterns ...string) {
	t.Helper()
	rest := out
	for _, pattern := range patterns {
		at := regexp.MustCompile(pattern).FindStringIndex(rest)
		if at == nil {
			t.Fatalf("no %q, or not in its place:\n%s", pattern, out)
		}
		rest = rest[at[1]:]
	}
}

func TestRecoversAtEverySize(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	// Under the race detector, 64 processes would take most of the suite's time.
	plain := filepath.Join(t.TempDir(), "demo.exe")
	if out, err := exec.Command("go", "build", "-o", plain).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, n := range []int{1, 2, 3, 8, 64} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			out, err := run(t, plain, "-n", fmt.Sprint(n))
			if err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			fetched, resumed := `\[40 50\]`, "50"
			if n == 1 {
				fetched, resumed = `\[\]`, "0" // its copies died with it
			}
			const timed = `\d ms +\d+\.\d ms  `
			wantInOrder(t, out,
				"broadcasts the parameters",
				fmt.Sprintf(`rank %d \(pid \d+\) is killed at generation 55`, n/2),
				timed+"the supervisor has seen it exit",
				timed+"the new process has started and joined: epoch 2",
				timed+fmt.Sprintf("it fetches .* rank %d's proxy: generations %s", (n/2+1)%n, fetched),
				timed+"all agree to resume at generation "+resumed+"\n",
				"split off", "all-gather", "The recovery took", "OK: ")
			if restarts := strings.Count(out, "starts a new rank"); restarts != 1 {
				t.Errorf("%d restarts, want 1:\n%s", restarts, out)
			}
		})
	}
}

func TestOtherVictimsAndMoments(t *testing.T) {
	for victim, killAt := range []int{10, 0, 24} {
		var out strings.Builder
		if err := demo(&out, 3, params{Seed: uint64(killAt), Generations: 25, Victim: victim, KillAt: killAt}); err != nil {
			t.Fatalf("%v\n%s", err, &out)
		}
		wantInOrder(t, out.String(), fmt.Sprintf("new rank %d", victim), fmt.Sprintf("resume at generation %d\n", killAt-killAt%checkpointEvery))
	}
}

func TestKillsNobodyOnRequest(t *testing.T) {
	out, err := run(t, os.Args[0], "-kill=false")
	if err != nil || strings.Contains(out, "killed") || strings.Contains(out, "recovery") {
		t.Fatalf("error %v, output:\n%s", err, out)
	}
	wantInOrder(t, out, "group size 8", "rank 1's proxy, which holds 2", "OK: ")
}

func TestBadArguments(t *testing.T) {
	for args, want := range map[string]string{"-n 0": "want 1 to 128", "-n 129": "want 1 to 128", "8": `argument "8"`} {
		if out, err := run(t, os.Args[0], strings.Fields(args)...); err == nil || !strings.Contains(out, want) {
			t.Errorf("demo %s: error %v, output %q; want a failure with %q", args, err, out, want)
		}
	}
}

func TestCheckSeesADifference(t *testing.T) {
	p := params{Seed: 7}
	board, other := randomBoard(p.Seed), randomBoard(p.Seed)
	other[len(other)-1] ^= 1
	if err := check(result{board, board.population()}, p); err != nil {
		t.Error(err)
	}
	for what, wrong := range map[string]result{
		"one cell":   {other, board.population()},
		"the count":  {board, board.population() + 1},
		"no outcome": {},
	} {
		if check(wrong, p) == nil {
			t.Errorf("check missed %s", what)
		}
	}
}

// The one-process run shares its rules with the ranks, so they need a test of
// their own: a glider moves one cell diagonally in four generations.
func TestAGliderCrossesBothEdges(t *testing.T) {
	glider := func(offset int) strip {
		board := make(strip, side*side)
		for _, cell := range [][2]int{{0, 1}, {1, 2}, {2, 0}, {2, 1}, {2, 2}} {
			board[(cell[0]+offset)%side*side+(cell[1]+offset)%side] = 1
		}
		return board
	}
	board := glider(side - 4)
	for range 4 * 6 {
		board = board.next(board.bottom(), board.top())
	}
	if !bytes.Equal(board, glider(2)) {
		t.Error("the glider did not arrive")
	}
}
