//go:build unix

package main

import (
	"fmt"
	"syscall"
	"testing"
)

// told is a program that does not use muster, and says what it has been told.
var told = shell(`echo "$RANK/$WORLD_SIZE node $GROUP_RANK/$GROUP_WORLD_SIZE restarts $TORCHELASTIC_RESTART_COUNT at $MASTER_ADDR:$MASTER_PORT pid $$"
	for i in $(seq 1200); do [ -e finish ] && exit; sleep 0.1; done; exit 9`)

// attempt waits until these launchers, in this order, run told, and returns its pids.
func attempt(restarts int, launchers ...*launched) (pids []int) {
	launchers[0].t.Helper()
	master := `127\.0\.0\.1:\d+`
	for rank := range 2 * len(launchers) {
		const format = `^\[%d\] %[1]d/%d node %d/%d restarts %d at (%s) pid (\d+)$`
		l := launchers[rank/2]
		match := l.expect(format, rank, 2*len(launchers), rank/2, len(launchers), restarts, master)
		var pid int
		_, _ = fmt.Sscan(match[2], &pid) // the pattern has only digits
		master, pids = match[1], append(pids, pid)
	}
	return pids
}

func TestRestartAllStartsAgainAtEachSize(t *testing.T) {
	f := startFarm(t, "2:4", "-n 2 --restart all --max-restarts 1", told...)
	f.failureTimeout = "10s" // within which the root must be back
	add := func() *launched {
		l := f.add()
		f.root.expect("pid %d has checked in", l.cmd.Process.Pid)
		return l
	}
	a, b := add(), add()
	first := attempt(0, a, b)
	c := add()
	attempt(0, a, b, c)
	awaitGone(t, first...)
	a.kill()
	attempt(0, b, c)
	d := add()
	pids := attempt(0, b, c, d)
	b.statusSays("processes running: 6", fmt.Sprint(" ", pids[5], " "))

	sigkill(t, pids[3])
	pids = attempt(1, b, c, d)
	f.root.kill()
	f.startRoot()
	b.statusSays("processes running: 6", fmt.Sprint(" ", pids[5], " ")) // the attempt has outlived its root
	b.signal(syscall.SIGTERM)
	b.exits(143)
	attempt(1, c, d)
	c.touch("finish")
	f.exits(0, []*launched{c, d}, "the job finished after 5 restarts", fmt.Sprintf("lost: ranks 0-1 of attempt 1 .* pid %d", a.cmd.Process.Pid))
}

func TestRestartAllKillsRanksThatAreOutOfTouch(t *testing.T) {
	f := startFarm(t, "1:2", "-n 2 --restart all --max-restarts 0", rank("counter")...)
	a := f.add()
	before := forms(nil, a)
	f.root.signal(syscall.SIGSTOP)
	a.expect("^muster: out of touch with the job's root for 3s: killing the ranks here")
	awaitGone(t, before[0].pid, before[1].pid)
	f.root.signal(syscall.SIGCONT)
	sigkill(t, forms(before, a)[1].pid)
	f.exits(137, []*launched{a}, "the job failed after 1 restart; the restart limit of 0", "first failure: rank 1 ")
}
