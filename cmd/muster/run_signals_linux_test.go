package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

const asSigwaiter = "as-sigwaiter"

// init is a program that has no handler for SIGUSR1, and takes it as sigwait(3) does.
func init() {
	if len(os.Args) != 2 || os.Args[1] != asSigwaiter {
		return
	}
	var byDefault [4]uint64
	set := uint64(1) << (unix.SIGUSR1 - 1)
	_, _, _ = unix.Syscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGUSR1), uintptr(unsafe.Pointer(&byDefault)), 0, 8, 0, 0)
	fmt.Println("up")
	for range 100 {
		if _, _, err := unix.Syscall6(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(&set)), 0, 0, 8, 0, 0); err != unix.EINTR {
			break
		}
	}
	fmt.Println("saved")
	os.Exit(0)
}

func TestRunWarningReachesOnlyThoseThatHandleIt(t *testing.T) {
	const saver = `sh -c 'trap "echo saved; exit" USR1 USR2 XCPU; sleep 60 >/dev/null & echo up; wait'`
	for _, c := range []struct {
		sig     syscall.Signal
		program string
	}{
		{syscall.SIGUSR1, saver},
		{syscall.SIGXCPU, saver + " | cat"},
		{syscall.SIGUSR2, "setsid -w " + saver},
		{syscall.SIGUSR1, `env --block-signal=USR1 "$0" ` + asSigwaiter},
	} {
		l := launchJob(t, "-n 1 --restart never", append(shell(c.program+"; echo wrapped up"), os.Args[0])...)
		l.expect(`^\[0\] up$`)
		l.signal(c.sig)
		l.exits(0)
		l.expect(`^\[0\] saved$`)
		l.expect(`^\[0\] wrapped up$`)
	}
}

func TestRunWarningThatNobodyHandlesKillsNobody(t *testing.T) {
	l := launchJob(t, "-n 1 --restart never", shell(`echo up; exec sleep 60`)...)
	l.expect(`^\[0\] up$`)
	l.signal(syscall.SIGUSR1)
	l.expect(`^muster: no rank here handles signal 10`)
	l.signal(syscall.SIGTERM)
	l.exits(143)
}

func TestRunLeavesIgnoredSignalsIgnored(t *testing.T) {
	ignored := []syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT}
	cmd := launcherCommand(t.TempDir(), nil, "-n 1 --restart never", shell(`kill -HUP $$; kill -INT $$; kill -QUIT $$; echo up; exec sleep 60`)...)
	cmd.Path, cmd.Args = "/bin/sh", append(shell(`trap '' HUP INT QUIT; exec "$0" "$@"`), cmd.Args...)
	l := follow(t, cmd)
	l.expect(`^\[0\] up$`)
	for _, sig := range append(ignored, syscall.SIGTERM) {
		l.signal(sig)
	}
	l.exits(143)
}

func TestRunFailureSparesTheHelpersOfOtherRanks(t *testing.T) {
	// Rank 0's helpers are orphans. The first is in an exec for much of its life, and
	// the second is like that for good: nothing shows whose it is.
	l := launchJob(t, "-n 2 --restart failed --max-restarts 3", shell(`
		if [ $RANK = 0 ]; then
			echo '[ -e finish -o $1 = 0 ] && exec sleep 60; exec sh again $(($1 - 1))' >again
			(setsid sh again 3000 >/dev/null 2>&1 & echo busy $!)
			(setsid env -i sleep 60 >/dev/null 2>&1 & echo bare $!)
			touch ready; exec sleep 60
		fi
		[ $TORCHELASTIC_RESTART_COUNT = 3 ] && echo last && exec sleep 60
		until [ -e ready ]; do sleep 0.01; done
		rm -f own; mkfifo own
		setsid env -i /bin/sh -c 'echo $$ >own; exec sleep 60' &
		echo own $TORCHELASTIC_RESTART_COUNT $(cat own); exit 1`)...)
	l.expect(`^\[1\] last$`)
	l.touch("finish")
	helpers := []int{l.number(`busy (\d+)`), l.number(`bare (\d+)`)}
	if !running(helpers[0]) || !running(helpers[1]) {
		t.Error("a failure of rank 1 has killed a helper of rank 0")
	}
	if running(l.number(`own 2 (\d+)`)) {
		t.Error("the helper of rank 1 has outlived it")
	}
	l.signal(syscall.SIGTERM)
	l.exits(143)
	awaitGone(t, helpers...)
}

// attach stops every thread of a process as a debugger does, until release is called.
func attach(t *testing.T, pid int) (release func()) {
	t.Helper()
	attached, done := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread() // never unlocked: the end of a tracer's thread lets go
		if unix.Gettid() == os.Getpid() {
			attached <- unix.EAGAIN // but the main thread does not end
			<-t.Context().Done()
			return
		}
		seized := map[int]bool{}
		for before := -1; before < len(seized); {
			before = len(seized)
			threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
			for _, thread := range threads {
				if tid, _ := strconv.Atoi(thread.Name()); !seized[tid] && unix.PtraceSeize(tid) == nil {
					seized[tid] = unix.PtraceInterrupt(tid) == nil
				}
			}
		}
		if !seized[pid] {
			attached <- fmt.Errorf("cannot attach to process %d", pid)
			return
		}
		attached <- nil
		select {
		case <-done:
		case <-t.Context().Done():
		}
	}()
	err := <-attached
	if err == unix.EAGAIN { //nolint:errorlint // sent just above
		return attach(t, pid)
	}
	must(t, err)
	return func() { close(done) }
}

func TestRunSparesARankThatADebuggerHolds(t *testing.T) {
	slow(t)
	for _, nodes := range []int{1, 2} {
		t.Run(fmt.Sprint(nodes, " nodes"), func(t *testing.T) {
			t.Parallel()
			dir, addr := t.TempDir(), unusedAddr(t)
			var l *launched // of rank 1
			for node := range nodes {
				flags := fmt.Sprintf("-n %d --restart failed --nodes %d --node-rank %d --addr %s", 2/nodes, nodes, node, addr)
				l = follow(t, launcherCommand(dir, []string{"MUSTER_FAILURE_TIMEOUT=2s"}, flags, rank("steady")...))
			}
			pids := l.up(1, 1, 2)
			release := attach(t, pids[0])
			l.expect(`^muster: rank 1 is stopped by a debugger \(.+ pid %d\)`, pids[0])
			release()
			replaced(t, pids, l.up(2, 1, 2))

			// What the debugger leaves stopped is frozen after all.
			l.seen = nil
			release = attach(t, pids[0])
			l.expect(`^muster: rank 1 is stopped by a debugger`)
			must(t, syscall.Kill(pids[0], syscall.SIGSTOP))
			release()
			l.expect(`^muster: rank 1 .*stopped responding.*restart 1 of 3`)
			after := l.up(3, 1, 2)
			replaced(t, pids, after, 0)

			// A kill from the debugger is not the launcher's.
			release = attach(t, after[0])
			l.expect(`^muster: rank 1 is stopped by a debugger \(.+ pid %d\)`, after[0])
			sigkill(t, after[0])
			release()
			l.expect(`^muster: rank 1 .* died of signal 9 \(killed\); restart 2 of 3`)
		})
	}
}

// A process that dies while it is traced cannot be reaped, so to its parent it is
// like one that is stuck in a driver.
func TestRunNamesWhatOutlastsSIGKILL(t *testing.T) {
	slow(t)
	host, err := os.Hostname()
	must(t, err)
	for name, c := range map[string]struct{ script, want string }{
		"rank":       {`echo up 1 $$; exec sleep 60`, `rank 0 left %s pid %d running 5s after SIGKILL`},
		"descendant": {`setsid sleep 60 & echo up 1 $!; wait`, `%s pid %d, which a rank left behind, is still running 5s after SIGKILL`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := launchJob(t, "-n 1 --grace 1s", shell(c.script)...)
			pid := l.up(1, 0, 1)[0]
			attach(t, pid)
			l.signal(syscall.SIGTERM)
			l.exits(143)
			l.expect("^muster: "+c.want, host, pid)
		})
	}
}
