//go:build soak && unix

package soak

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"
)

var (
	faultsFlag = flag.Int("faults", 1000, "how many kills and pauses to inflict")
	seedFlag   = flag.Uint64("seed", 1, "the seed that picks them")
)

func TestKillsAndPauses(t *testing.T) {
	j := startJob(t)
	rng := rand.New(rand.NewPCG(*seedFlag, 0))
	counts := map[string]int{}
	j.awaitRecovery()
	for inflicted := 0; inflicted < *faultsFlag; j.awaitRecovery() {
		// A burst strikes during the recovery from its first fault, and is too
		// short to leave no survivor.
		for range min(1+rng.IntN(3), *faultsFlag-inflicted) {
			j.pass(time.Duration(rng.Int64N(int64(30 * time.Millisecond))))
			if rank := rng.IntN(size); !j.holders[rank].doomed {
				counts[j.strike(rank, rng)]++
				inflicted++
			}
		}
	}

	reports := j.finish()
	want := expectedDigest(size, reports[0].Steps)
	for _, r := range reports {
		if r.Event != "finished" || r.Steps != reports[0].Steps || r.Digest != want {
			t.Errorf("rank %d ends with %+v, want digest %d after %d steps", r.Rank, r, want, reports[0].Steps)
		}
	}
	t.Logf("%v: %d processes, %d epochs, %d steps", counts, j.started, j.epoch, reports[0].Steps)
}

// strike inflicts one fault on a rank, and returns its kind.
func (j *job) strike(rank int, rng *rand.Rand) (kind string) {
	h := j.holders[rank]
	signal := func(s syscall.Signal) {
		j.note(fmt.Sprintf("SOAK: rank %d, pid %d: %v", rank, h.last.PID, s))
		if err := h.process.Signal(s); err != nil {
			j.Fatalf("rank %d, pid %d: %v", rank, h.last.PID, err)
		}
	}
	roll := rng.IntN(10)
	if roll < 2 { // too short to excuse any blame
		signal(syscall.SIGSTOP)
		j.pass(time.Duration(rng.Int64N(int64(failureTimeout / 5))))
		signal(syscall.SIGCONT)
		return "short pauses"
	}
	h.doomed, j.harmedIn[rank] = true, math.MaxUint64
	// The launcher cannot tell a process frozen before its check-in from a slow start.
	if roll == 2 && h.last.Event != "started" {
		signal(syscall.SIGSTOP)
		return "pauses until replaced"
	}
	signal(syscall.SIGKILL)
	return "kills"
}
