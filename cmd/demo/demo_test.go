package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster"
	"github.com/muster/muster/checkpoint"
	"github.com/muster/muster/mustertest"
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
			t.Parallel() // most of its time is spent waiting
			out, err := run(t, plain, "-n", fmt.Sprint(n))
			if err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			shared := func(epoch, size, generation int) string {
				return fmt.Sprintf("epoch %d: a group of %d shares out the board of generation %d\n", epoch, size, generation)
			}
			struck := func(rank int, what string) string { return fmt.Sprintf(`rank %d \(pid \d+\) %s, at`, rank, what) }
			lost := func(rank int) string { return fmt.Sprintf(`rank 0 gets "muster: .*rank %d .* is lost`, rank) }
			if n == 1 { // its copies die with it
				wantInOrder(t, out, shared(1, 1, 0), struck(0, "is killed"), shared(2, 1, 0), "OK: ")
				return
			}
			wantInOrder(t, out, shared(1, n, 0),
				struck(n/2, "is killed"), lost(n/2), shared(2, n, 20),
				struck(n-1, "hangs"), lost(n-1), shared(3, n, 50),
				struck(1, "is killed, and its machine is gone"), lost(1), shared(4, n-1, 80),
				"gathers the board of generation 100", "OK: ")
			wantInOrder(t, out, `kills pid \d+, which hung in .*suffer`)
			if replaced := strings.Count(out, "starts a replacement"); replaced != 2 {
				t.Errorf("%d replacements, want 2:\n%s", replaced, out)
			}
		})
	}
}

// The demo's own faults come between Saves, and spare rank 0. These do neither.
func TestOtherVictimsAndMoments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := game{Start: time.Now(), Result: filepath.Join(t.TempDir(), "board")}
		began := make(chan struct{}, 100)
		job := mustertest.Start(t, mustertest.Config{Size: 3, Main: func(ctx context.Context, cfg muster.Config) error {
			store := checkpoint.New(checkpoint.Config{})
			return muster.Run(ctx, cfg, func(ctx context.Context, g *muster.Group) error {
				if g.Rank() == 0 {
					began <- struct{}{}
				}
				err := p.play(ctx, g, store)
				if g.Epoch() <= 3 { // it waits for its fault, if that is late
					<-ctx.Done()
				}
				return err
			})
		}})
		for seat := range 3 {
			<-began
			for range 300 {
				runtime.Gosched()
			}
			job.Kill(seat)
		}
		if err := job.Wait(); err != nil {
			t.Fatal(err)
		}
		board, err := os.ReadFile(p.Result)
		if err = errors.Join(err, check(board)); err != nil {
			t.Error(err)
		}
	})
}

func TestKillsNobodyOnRequest(t *testing.T) {
	out, err := run(t, os.Args[0], "-kill=false")
	if err != nil || strings.Contains(out, "killed") || strings.Contains(out, "epoch 2") {
		t.Fatalf("error %v, output:\n%s", err, out)
	}
	wantInOrder(t, out, "group size 8", "epoch 1", "OK: ")
}

func TestBadArguments(t *testing.T) {
	for args, want := range map[string]string{"-n 0": "want 1 to 128", "-n 129": "want 1 to 128", "8": `argument "8"`} {
		if out, err := run(t, os.Args[0], strings.Fields(args)...); err == nil || !strings.Contains(out, want) {
			t.Errorf("demo %s: error %v, output %q; want a failure with %q", args, err, out, want)
		}
	}
}

func TestCheckSeesADifference(t *testing.T) {
	board := firstBoard()
	for range generations {
		board = board.next(board.bottom(), board.top())
	}
	if err := check(board); err != nil {
		t.Error(err)
	}
	board[len(board)-1] ^= 1
	if check(board) == nil || check(nil) == nil {
		t.Error("check missed a wrong cell, or an empty board")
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
