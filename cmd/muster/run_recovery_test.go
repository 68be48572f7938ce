//go:build unix

package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/internal/testkit/testjob"
)

// replaced checks that exactly the given ranks have new processes.
func replaced(t testing.TB, before, after []int, ranks ...int) {
	t.Helper()
	for rank := range before {
		if (before[rank] != after[rank]) != slices.Contains(ranks, rank) {
			t.Fatalf("pids went from %v to %v, want new ones at ranks %v only", before, after, ranks)
		}
	}
}

func sigkill(t testing.TB, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		must(t, syscall.Kill(pid, syscall.SIGKILL))
	}
}

func TestRunReplacesEachRankInTurn(t *testing.T) {
	l := launchJob(t, "-n 4 --restart failed --max-restarts 4", rank("steady")...)
	pids := l.up(1, 0, 4)
	for victim := range 4 {
		sigkill(t, pids[victim])
		after := l.up(victim+2, 0, 4)
		replaced(t, pids, after, victim)
		l.expect(`restart %d of 4: rank %d$`, victim+1, victim)
		pids = after
	}
	l.finish()
	l.exits(0)
}

func TestRunRestartsAllByDefault(t *testing.T) {
	l := launchJob(t, "-n 3 --max-restarts 1", rank("steady")...)
	pids := l.up(1, 0, 3)
	sigkill(t, pids[1])
	after := l.up(2, 0, 3)
	replaced(t, pids, after, 0, 1, 2)
	sigkill(t, after[2])
	l.exits(137)
	l.expect(`^muster: first failure: rank 2 \(.+ pid %d\) died of signal 9`, after[2])
}

func TestRunReplacesRankZeroWhileItHostsTheRoot(t *testing.T) {
	ownRoot := []string{"env", "MUSTER_ID=", "MUSTER_SECRET=s", "MUSTER_ADDR=" + unusedAddr(t)}
	l := launchJob(t, "-n 3 --restart failed", append(ownRoot, rank("steady")...)...)
	pids := l.up(1, 0, 3)
	sigkill(t, pids[0])
	replaced(t, pids, l.up(2, 0, 3), 0)
	l.finish()
	l.exits(0)
}

func TestRunCountsTwoDeathsAtOnceAsOneIncident(t *testing.T) {
	l := launchJob(t, "-n 4 --restart failed --max-restarts 1", rank("steady")...)
	pids := l.up(1, 0, 4)
	must(t, syscall.Kill(pids[3], syscall.SIGSTOP)) // so that no epoch forms between the two
	sigkill(t, pids[0], pids[3])
	replaced(t, pids, l.up(2, 0, 4), 0, 3)
	l.finish()
	l.exits(0)
	l.expect(`finished after 1 restart$`)
}

func TestRunRecoversFromADeathDuringTheRejoin(t *testing.T) {
	l := launchJob(t, "-n 3 --restart failed --max-restarts 1", rank("steady")...)
	pids := l.up(1, 0, 3)
	l.touch("hold")
	sigkill(t, pids[0])
	held := l.number(`^\[0\] held (\d+)`)
	must(t, os.Remove(filepath.Join(l.cmd.Dir, "hold")))
	l.expect(`^\[2\] .*rejoining`)
	sigkill(t, pids[2])
	l.expect(`restart 1 of 1: rank 2$`)
	must(t, syscall.Kill(held, syscall.SIGUSR2))
	replaced(t, pids, l.up(2, 0, 3), 0, 2)
	l.finish()
	l.exits(0)
}

func TestRunSucceedsAfterADeathAtTheFinishOnlyByWorkingAgain(t *testing.T) {
	for _, policy := range []string{"failed", "all"} {
		for _, when := range []string{"die-before", "die-after"} {
			t.Run(policy+"/"+when, func(t *testing.T) {
				l := launchJob(t, "-n 3 --restart "+policy, rank("steady")...)
				l.up(1, 0, 3)
				l.touch(when)
				l.finish()
				if policy == "failed" && when == "die-after" {
					l.exits(137)
					l.expect(`^muster: the job failed.*; the work had finished`)
					l.expect(`^muster: first failure: rank 1 `)
					l.never("up 2")
					return
				}
				l.exits(0)
				l.expect(`finished after 1 restart$`)
				l.up(2, 0, 3)
			})
		}
	}
}

func TestRunReplacesAFrozenRank(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	l := follow(t, launcherCommand(t.TempDir(), []string{"MUSTER_FAILURE_TIMEOUT=2s"}, "-n 3 --restart failed", rank("steady")...))
	pids := l.up(1, 0, 3)
	must(t, syscall.Kill(pids[1], syscall.SIGSTOP))
	replaced(t, pids, l.up(2, 0, 3), 1)
	l.expect(`^muster: rank 1 .*stopped responding`)
	if running(pids[1]) {
		t.Error("the frozen rank still exists")
	}
	l.finish()
	l.exits(0)
}

func TestRunReplacesARankThatFreezesWhileItWaitsToJoin(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	dir := t.TempDir()
	hold := filepath.Join(dir, "hold")
	must(t, os.WriteFile(hold, nil, 0o600))
	l := follow(t, launcherCommand(dir, []string{"MUSTER_FAILURE_TIMEOUT=2s"}, "-n 3 --restart failed", rank("steady")...))
	var pids []int
	for rank := range 3 {
		pids = append(pids, l.number(`^\[%d\] held (\d+)`, rank))
	}
	must(t, os.Remove(hold))
	must(t, syscall.Kill(pids[1], syscall.SIGUSR2))
	for deadline := time.Now().Add(testjob.Patience); !strings.Contains(l.status(), `"joining"`); {
		if time.Now().After(deadline) {
			t.Fatal("rank 1 has not checked in")
		}
	}
	must(t, syscall.Kill(pids[1], syscall.SIGSTOP))
	must(t, syscall.Kill(pids[0], syscall.SIGUSR2))
	must(t, syscall.Kill(pids[2], syscall.SIGUSR2))

	replaced(t, pids, l.up(1, 0, 3), 1)
	l.expect(`^muster: rank 1 .*stopped responding.*restart 1 of 3: rank 1$`)
	l.finish()
	l.exits(0)
	l.expect(`finished after 1 restart$`)
}

func TestRunBlamesAFrozenRankAndNotThoseThatNoticed(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	t.Parallel()
	l := follow(t, launcherCommand(t.TempDir(), []string{"MUSTER_FAILURE_TIMEOUT=2s"}, "-n 3 --restart never --grace 1h", rank("late", "freeze")...))
	l.exits(137)
	l.expect(`^muster: first failure: rank 2 .*stopped responding`)
}

func TestRunEndsWhenTheGroupCannotFormAgain(t *testing.T) {
	l := launchJob(t, "-n 2 --restart failed --max-restarts 100", rank("leaver")...)
	l.exits(1)
	l.expect(`^muster: the job failed after 1 restart; the group cannot form again without rank 0`)
	l.expect(`^muster: first failure: rank 1 `)
}
