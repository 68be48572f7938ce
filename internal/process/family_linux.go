package process

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// census is the last reading of every process's parent and group. Callers that ask
// together share one, so that killing N ranks does not read N² files.
var census struct {
	sync.Mutex
	began             time.Time
	children, members map[int][]int // by parent and by group
}

// family returns the members of a process group and their descendants, or nil if
// /proc does not show them.
func family(group int) []int {
	asked := time.Now()
	census.Lock()
	defer census.Unlock()
	if !census.began.After(asked) {
		census.began = time.Now()
		census.children, census.members = readRelations()
	}
	pids := slices.Clone(census.members[group])
	seen := map[int]bool{}
	for _, pid := range pids {
		seen[pid] = true
	}
	for i := 0; i < len(pids); i++ {
		for _, child := range census.children[pids[i]] {
			if !seen[child] {
				seen[child] = true
				pids = append(pids, child)
			}
		}
	}
	return pids
}

func readRelations() (children, members map[int][]int) {
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil, nil // this /proc belongs to another pid namespace
	}
	children, members = map[int][]int{}, map[int][]int{}
	for _, pid := range allProcesses() {
		stat, _ := os.ReadFile(procFile(pid, "stat"))
		afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
		var state string
		var parent, group int
		if _, err := fmt.Sscan(string(afterName), &state, &parent, &group); err == nil {
			children[parent], members[group] = append(children[parent], pid), append(members[group], pid)
		}
	}
	return children, members
}

func allProcesses() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

func procFile(pid int, name string) string { return "/proc/" + strconv.Itoa(pid) + "/" + name }

// status is the text of /proc/PID/status. It is empty if the process is gone.
type status string

func statusOf(pid int) status {
	text, _ := os.ReadFile(procFile(pid, "status"))
	return status(text)
}

func (s status) field(name string) string {
	_, rest, _ := strings.Cut(string(s), "\n"+name+":\t")
	value, _, _ := strings.Cut(rest, "\n")
	return value
}

func (s status) inState(letter string) bool { return strings.HasPrefix(s.field("State"), letter) }

// has reports whether a field that is a set of signals holds sig.
func (s status) has(name string, sig syscall.Signal) bool {
	set := s.field(name)
	low, _ := strconv.ParseUint(set[max(0, len(set)-8):], 16, 32)
	return low&(1<<(sig-1)) != 0
}

func is(pid int, c condition) bool {
	s := statusOf(pid)
	switch c {
	case dumpingCore:
		return s.field("CoreDumping") == "1"
	case heldByDebugger:
		return s.inState("t")
	case hasDebugger:
		tracer, _ := strconv.Atoi(s.field("TracerPid"))
		return tracer != 0 || s.inState("t") // a tracer in another pid namespace shows as 0
	}
	return s.inState("T")
}

func warn(leader *os.Process, sig os.Signal) (sent bool) {
	number, _ := sig.(syscall.Signal)
	pids := family(leader.Pid)
	if pids == nil || statusOf(os.Getpid()).field("SigCgt") == "" { // as under gVisor
		signalGroup(leader, sig)
		return true
	}
	// All are chosen first: a handler may start commands, or end, when it is signalled.
	for _, pid := range slices.DeleteFunc(pids, func(pid int) bool { return !handles(pid, number) }) {
		sent = unix.Kill(pid, number) == nil || sent
	}
	return sent
}

// handles reports whether a process has a handler for sig, or takes it by
// sigwait(3) or signalfd(2), for which it blocks it.
func handles(pid int, sig syscall.Signal) bool {
	s := statusOf(pid)
	// A shell blocks every signal while it forks, but does not sleep then.
	forking := s.has("SigBlk", unix.SIGSEGV) && !s.inState("S")
	return s.has("SigCgt", sig) || (s.has("SigBlk", sig) && !forking) || waitsFor(pid, sig)
}

// waitsFor reports whether a thread is in sigwait(3) for sig. The signal is not
// shown as blocked meanwhile, so the call's argument has to be read.
func waitsFor(pid int, sig syscall.Signal) bool {
	calls, _ := filepath.Glob(procFile(pid, "task/*/syscall"))
	return slices.ContainsFunc(calls, func(path string) bool {
		text, _ := os.ReadFile(path)
		var call int
		var address int64
		if _, err := fmt.Sscan(string(text), &call, &address); err != nil || call != unix.SYS_RT_SIGTIMEDWAIT {
			return false
		}
		memory, err := os.Open(procFile(pid, "mem"))
		if err != nil {
			return false
		}
		defer func() { _ = memory.Close() }()
		var set [8]byte
		_, err = memory.ReadAt(set[:], address)
		return err == nil && binary.NativeEndian.Uint64(set[:])&(1<<(sig-1)) != 0
	})
}
