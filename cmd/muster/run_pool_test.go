//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// statusSays waits until `muster status`, beside the launcher, prints each text.
func (l *launched) statusSays(texts ...string) {
	l.t.Helper()
	awaitStatus(l.t, l.cmd.Env, texts...)
}

func TestRunKillsAndReplacesOnlyAStuckRank(t *testing.T) {
	slow(t)
	for name, flags := range map[string]string{"fixed": "-n 4 --restart failed", "pool": "-n 4 --spares 1"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := launchJob(t, flags+" --stuck-timeout 2s --log-dir logs", rank("counter")...)
			before := l.members(4, 4, 0)
			l.touch("hang")
			kept(t, before, l.members(4, 4, before[0].epoch), 3)
			awaitGone(t, before[1].pid)
			l.expect(`^muster: evicted: rank 1 \(.+ pid %d\).* stuck`, before[1].pid)
			l.expect(`^muster: rank 1 was in .*hangInOwnCode.*run_counter_test.go:\d+`)
			l.expect(`^muster: rank 1 .* \(evicted\); restart 1 of 3`)
			l.touch("finish")
			l.exits(0)
			l.expect(`^muster: the job finished after 1 restart$`)
			wantFile(t, filepath.Join(l.cmd.Dir, "logs/rank-1.attempt-0.stacks"), "hangInOwnCode")
		})
	}
}

func wantFile(t *testing.T, path, text string) {
	t.Helper()
	if data, err := os.ReadFile(path); err != nil || !strings.Contains(string(data), text) {
		t.Errorf("%s lacks %q: %v\n%.2000s", path, text, err, data)
	}
}

func TestRunShrinksAndListsWhoWasLost(t *testing.T) {
	l := launchJob(t, "-n 3:6 --restart never --vacancy-timeout 300ms", rank("counter")...)
	before := l.members(6, 6, 0)
	sigkill(t, before[0].pid)
	sigkill(t, before[4].pid)
	kept(t, before, l.members(4, 4, before[0].epoch), 4)
	l.statusSays("size 3 to 6: 2 vacant", "0, 4  ")
	l.expect(`^muster: rank 4 \(.+ pid %d\) died of signal 9`, before[4].pid)
	l.touch("finish")
	l.exits(0)
	l.expect(`^\[5\] result`)
	l.expect(`^muster: epoch \d+ has 4 of 6 ranks: 1-3, 5$`)
	l.expect(`^muster: the job finished$`)
	for _, m := range []member{before[0], before[4]} {
		l.expect(`^muster: lost: rank %d \(.+ pid %d\) died of signal 9`, m.seat, m.pid)
	}
}

func TestRunSeatsASpareAndStartsAnother(t *testing.T) {
	l := launchJob(t, "-n 6 --spares 1 --log-dir logs", rank("counter")...)
	before := l.members(6, 6, 0)
	for attempt, victim := range []int{2, 0} {
		l.statusSays("spares: 1 (")
		spare := l.report().Spares[0].PID
		sigkill(t, before[victim].pid)
		after := l.members(6, 6, before[0].epoch)
		if kept(t, before, after, 5); after[victim].pid != spare {
			t.Fatalf("seat %d went to pid %d, and the spare is %d", victim, after[victim].pid, spare)
		}
		l.expect(`^muster: rank %d .*restart %d of 3`, victim, attempt+1)
		before = after
	}
	l.touch("finish")
	l.exits(0)
	l.expect(`^muster: the job finished after 2 restarts$`)
	wantFile(t, filepath.Join(l.cmd.Dir, "logs/rank-0.attempt-1.log"), fmt.Sprint("seat 0 pid ", before[0].pid))
}

func TestRunPoolEndsWithAVerdict(t *testing.T) {
	for flags, reason := range map[string]string{
		"-n 3:4 --restart never":                  "down to 2 of the 3 ranks",
		"-n 1:4 --restart never --max-restarts 1": "the restart limit of 1 is reached",
	} {
		l := launchJob(t, flags+" --vacancy-timeout 300ms", rank("counter")...)
		before := l.members(4, 4, 0)
		sigkill(t, before[3].pid)
		l.members(3, 3, before[0].epoch)
		sigkill(t, before[1].pid)
		l.exits(137)
		l.expect(`^muster: the job failed; .*%s`, reason)
		l.expect(`^muster: first failure: rank 1 `)
		l.expect(`^muster: lost: rank 3 `)
	}
	l := launchJob(t, "-n 1:2 --max-restarts 0", rank("counter")...)
	sigkill(t, l.members(2, 2, 0)[0].pid)
	l.exits(137)
	l.expect(`the restart limit of 0 is reached`)
}

func TestRunPoolOnOneHostStopsAtSIGTERM(t *testing.T) {
	l := launchJob(t, "-n 1:2 --spares 1", rank("counter")...)
	l.members(2, 2, 0)
	l.signal(syscall.SIGTERM)
	l.exits(143)
}

func TestRunGivesAPoolNoRankToTrust(t *testing.T) {
	l := launchJob(t, "-n 1:2 --spares 1 --vacancy-timeout 0 --stuck-timeout 1m",
		shell(`echo $MUSTER_RANK $MUSTER_MIN_SIZE:$MUSTER_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $MUSTER_VACANCY_TIMEOUT $MUSTER_STUCK_TIMEOUT "<$RANK$WORLD_SIZE>"`)...)
	l.exits(0)
	for slot := range 3 {
		l.expect(`^\[slot %d\] any 1:2 %[1]d/3 0s 1m0s <>$`, slot)
	}
}

func TestRunRefusesSizesThatCannotWork(t *testing.T) {
	for flags, want := range map[string]string{
		"-n 6:3":                                "--ranks.*MIN 6 is above MAX 3",
		"-n 0:3":                                "MIN must be at least 1",
		"-n 2:":                                 "want a number, or MIN:MAX",
		"-n 2-4":                                "want a number, or MIN:MAX",
		"-n 1 --nodes 4:2":                      "--nodes.*MIN 4 is above MAX 2",
		"-n 2 --spares 1 --restart all":         "--spares does not go with --restart all",
		"-n 2:4 --restart all":                  "-n MIN:MAX does not go with --restart all",
		"-n 2 --spares -1":                      "--spares must be",
		"-n 2:4 --nodes 2:4 --addr 127.0.0.1:1": "-n MIN:MAX is for one host",
		"-n 2 --nodes 2:4":                      "set --addr",
		"-n 2 --node-rank any":                  "set --nodes",
		"-n 2 --nodes 2:4 --node-rank first":    "--node-rank .*or any",
		"-n 2 --stuck-timeout -1s":              "must not be negative",
		"-n 2 --nodes 2:4 --node-rank 4 --addr a:1": "from 0 to 3",
	} {
		l := launchJob(t, flags, "true")
		l.exits(1)
		l.expect("^muster: .*%s", want)
	}
}

func TestStatusListsTheProcessesOfAProgramWithoutMuster(t *testing.T) {
	l := launchJob(t, "-n 2", shell(`echo up 1 $$; exec sleep 120`)...)
	pids := l.up(1, 0, 2)
	l.statusSays("processes running: 2", fmt.Sprint(" ", pids[0], " "), fmt.Sprint(" ", pids[1], " "), "does not use muster")
	if got := l.report().Processes; len(got) != 2 || got[1].Rank != 1 || got[1].PID != pids[1] {
		t.Errorf("the JSON has %+v, want pids %v", got, pids)
	}
}
