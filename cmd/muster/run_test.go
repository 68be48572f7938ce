//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/cmd/muster/internal/jobs"
)

func TestRunSetsVariablesAndAFreshPortForEachAttempt(t *testing.T) {
	l := launchJob(t, "-n 2 --log-dir logs", shell(`
		echo $TORCHELASTIC_RESTART_COUNT $MUSTER_RANK/$MUSTER_SIZE $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK ${MUSTER_ID#*@} $MASTER_ADDR:$MASTER_PORT
		if [ $TORCHELASTIC_RESTART_COUNT = 0 ]; then
			[ $RANK = 0 ] && mkfifo gate && cat gate && exit 3
			until [ -p gate ]; do sleep 0.01; done; : >gate; exec sleep 60
		fi`)...)
	l.exits(0)
	port := func(attempt, rank int) int {
		return l.number(`^\[%[2]d\] %[1]d %[2]d/2 %[2]d/2 %[2]d/2 0 127.0.0.1:\d+ 127.0.0.1:(\d+)$`, attempt, rank)
	}
	if port(0, 0) != port(0, 1) || port(1, 0) != port(1, 1) || port(0, 0) == port(1, 0) {
		t.Error("want one MASTER_PORT for each attempt")
	}
	l.expect(`^muster: rank 0 \(.+ pid \d+\) exited with code 3; restart 1 of 3: ranks 0.+1$`)
	l.expect(`^muster: the job finished after 1 restart$`)
	for attempt := range 2 {
		for rank := range 2 {
			log, err := os.ReadFile(filepath.Join(l.cmd.Dir, "logs", fmt.Sprintf("rank-%d.attempt-%d.log", rank, attempt)))
			if want := fmt.Sprintf("%d %d/2 ", attempt, rank); err != nil || !strings.HasPrefix(string(log), want) {
				t.Errorf("log %q, %v: want it to start with %q", log, err, want)
			}
		}
	}
}

func TestRunSetsTheRestOfTorchrunsVariablesAndYieldsToTheUser(t *testing.T) {
	program := shell(`echo $ROLE_NAME $ROLE_RANK/$ROLE_WORLD_SIZE $TORCHELASTIC_RUN_ID $OMP_NUM_THREADS $GOMAXPROCS`)
	for env, want := range map[string]string{
		"": `none 1 \d+`,
		"TORCHELASTIC_RUN_ID=mine OMP_NUM_THREADS=5 GOMAXPROCS=6 ROLE_RANK=7": "mine 5 6",
	} {
		l := follow(t, launcherCommand(t.TempDir(), strings.Fields(env), "-n 2", program...))
		l.expect(`^\[1\] default 1/2 %s$`, want)
		l.exits(0)
	}
}

func TestRunPrintsWholeHarmlessLines(t *testing.T) {
	l := launchJob(t, "-n 3", shell(`
		for i in 1 2 3 4 5 6 7 8; do printf 'one '; printf 'line\n'; done
		head -c 1500000 /dev/zero | tr '\0' x; echo
		printf '\000\377\033[2J\n' >&2
		printf 'no end'`)...)
	l.exits(0)
	counts := map[string]int{}
	for _, line := range l.seen {
		counts[line]++
	}
	for rank := range 3 {
		for text, want := range map[string]int{
			"one line": 8, strings.Repeat("x", 1<<20): 1, strings.Repeat("x", 1500000-1<<20): 1, `\x00\xff\x1b[2J`: 1, "no end": 1,
		} {
			if got := counts[fmt.Sprintf("[%d] %s", rank, text)]; got != want {
				t.Errorf("rank %d printed %.20q %d times, want %d", rank, text, got, want)
			}
		}
	}
}

func TestRunSurvivesAClosedPipe(t *testing.T) {
	cmd := launcherCommand(t.TempDir(), nil, "-n 2", shell(`seq 100000 && echo unharmed >&2`)...)
	r, w, err := os.Pipe()
	must(t, err)
	must(t, r.Close())
	cmd.Stdout = w
	l := follow(t, cmd)
	must(t, w.Close())
	l.exits(0)
	l.expect(`^\[1\] unharmed$`)
}

func TestRunGivesUpWithTheCulpritsCode(t *testing.T) {
	for fail, want := range map[string]struct {
		code int
		fate string
	}{
		"exit 42":     {42, "exited with code 42"},
		"kill -9 $$ ": {137, `died of signal 9 \(killed\)`},
	} {
		l := launchJob(t, "-n 3 --max-restarts 2", shell(`[ $RANK != 1 ] && exec sleep 60; seq 30 >&2; `+fail)...)
		l.exits(want.code)
		l.expect(`restart 1 of 2: ranks 0-2$`)
		l.expect(`restart 2 of 2: ranks 0-2 in 100ms$`)
		l.expect(`^muster: the job failed after 2 restarts; the restart limit of 2 is reached$`)
		l.expect(`^muster: first failure: rank 1 \(.+ pid \d+\) %s$`, want.fate)
		l.expect(`^muster:   \| 30$`)
		l.never("| 20")
		l.expect(`^muster: consequence: ranks 0, 2 died of signal 15 \(terminated\) when told to stop$`)
	}
}

func TestRunBlamesACulpritThatExitsLast(t *testing.T) {
	for _, how := range []string{"abort", "close"} {
		t.Run(how, func(t *testing.T) {
			l := launchJob(t, "-n 3 --restart never --grace 1m", rank("late", how)...)
			l.exits(7)
			l.expect(`^muster: first failure: rank 2 .* exited with code 7$`)
			l.expect(`^muster:   \| my last words$`)
			l.expect(`^muster: consequence: ranks? 0`)
		})
	}
}

func TestRunDoesNotRetryWhatCannotStart(t *testing.T) {
	for program, code := range map[string]int{"no-such-program": 127, "./no-such-file": 127, "/dev/null": 126} {
		l := launchJob(t, "-n 2", program)
		l.exits(code)
		l.expect(`^muster: first failure: rank \d cannot start: .*%s`, program)
		l.never("restart 1")
	}
}

func TestRunRefusesBadFlags(t *testing.T) {
	for flags, want := range map[string]string{
		"":                                      "-n must",
		"-n 5000":                               "-n must",
		"-n 1 --restart some":                   "want all, failed or never",
		"-n 1 --max-restarts -1":                "--max-restarts",
		"-n 1 --grace 0s":                       "--grace",
		"-n 1 --log-dir /dev/null/logs":         "--log-dir",
		"-n 1 --nodes 0":                        "--nodes",
		"-n 1 --node-rank 1":                    "set --nodes",
		"-n 1 --nodes 2":                        "--node-rank",
		"-n 1 --nodes 2 --node-rank 2":          "--node-rank",
		"-n 1 --nodes 2 --node-rank 1":          "set --addr",
		"-n 1 --nodes 2 --node-rank 1 --addr :": "--addr: bad root address",
	} {
		l := launchJob(t, flags, "true")
		l.exits(1)
		l.expect("^muster: .*%s", want)
	}
}

func TestRunLetsRanksSaveTogetherAfterASignal(t *testing.T) {
	wrapper := shell(`"$0" "$@"; true`) // which dies of SIGTERM at once
	l := launchJob(t, "-n 3", append(wrapper, rank("saver")...)...)
	l.up(1, 0, 3)
	l.signal(syscall.SIGINT)
	l.exits(130)
	for rank := range 3 {
		l.expect(`^\[%d\] saved$`, rank)
	}
	l.expect(`^muster: the job was stopped by signal 2`)
}

func TestRunTakesASignalThatComesTwiceForOne(t *testing.T) {
	l := launchJob(t, "-n 1", shell(`trap 'sleep 0.2; echo saved; exit' TERM; echo up; sleep 60 & wait`)...)
	l.expect(`up$`)
	l.signal(syscall.SIGINT) // two of one kind might be merged
	l.signal(syscall.SIGTERM)
	l.expect(`^\[0\] saved$`)
}

func TestRunKillsRanksThatIgnoreTerm(t *testing.T) {
	const stubborn = `trap 'echo term' TERM; echo up 1 $$; for i in $(seq 60); do sleep 1 & wait; done`
	for _, grace := range []string{"200ms", "1h"} {
		l := launchJob(t, "-n 2 --grace "+grace, shell(stubborn)...)
		pids := l.up(1, 0, 2)
		l.signal(syscall.SIGTERM)
		if grace == "1h" {
			l.expect(`term$`)
			l.insist(syscall.SIGTERM)
		}
		l.exits(143)
		if running(pids[0]) || running(pids[1]) {
			t.Error("a rank outlived the launcher")
		}
	}
}

func TestRunLeavesNoDescendant(t *testing.T) {
	escapes := []string{""}
	if runtime.GOOS == "linux" {
		escapes = append(escapes, "setsid", "setsid env -i")
	}
	for _, escape := range escapes {
		l := launchJob(t, "-n 1 --restart failed", shell(`
			[ -f pid ] && kill -0 $(cat pid) && echo WRONG: a descendant outlived the restart
			rm -f ready; mkfifo ready
			`+escape+` /bin/sh -c 'trap "" TERM; echo $$ >ready; exec sleep 60' &
			echo child $TORCHELASTIC_RESTART_COUNT $(tee pid <ready)
			[ $TORCHELASTIC_RESTART_COUNT = 1 ]`)...)
		l.exits(0)
		if running(l.number(`child 1 (\d+)`)) {
			t.Errorf("a descendant started with %q outlived the launcher", escape)
		}
	}
}

func TestRunRanksDieWithAKilledLauncher(t *testing.T) {
	l := launchJob(t, "-n 2", shell(`sleep 60 & echo up 1 $$; echo up 2 $!; wait`)...)
	pids := append(l.up(1, 0, 2), l.up(2, 0, 2)...)
	l.kill()
	awaitGone(t, pids...)

	t.Setenv("TMPDIR", l.cmd.Dir)
	if list, err := jobs.List(); len(list) != 0 || err != nil {
		t.Errorf("the dead job is listed: %v, %v", list, err)
	}
}

func TestRunIsFoundByStatus(t *testing.T) {
	l := launchJob(t, "-n 2", rank("steady")...)
	l.up(1, 0, 2)
	if report := l.status(); !strings.Contains(report, `"running"`) {
		t.Errorf("muster status printed %s", report)
	}
	l.finish()
	l.exits(0)
}

func TestRunFiftyLaunchersAtOnce(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	dir := t.TempDir()
	var launchers []*launched
	for range 50 {
		launchers = append(launchers, follow(t, launcherCommand(dir, nil, "-n 1 --restart never",
			append(shell(`echo port $MASTER_PORT; exec "$0" "$@"`), rank("steady")...)...)))
	}
	ports, roots := map[int]bool{}, map[string]bool{}
	for _, l := range launchers {
		l.up(1, 0, 1)
		ports[l.number(`port (\d+)`)] = true
	}
	t.Setenv("TMPDIR", dir)
	list, err := jobs.List()
	must(t, err)
	for _, job := range list {
		roots[job.ID.Addr()] = true
	}
	if len(ports) != 50 || len(roots) != 50 {
		t.Errorf("50 jobs have %d values of MASTER_PORT and %d listed roots", len(ports), len(roots))
	}
	for _, l := range launchers {
		l.finish()
	}
	for _, l := range launchers {
		l.exits(0)
	}
}
