package process

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// lineageVar marks a process's descendants, even after they leave its group.
const lineageVar = "MUSTER_LINEAGE="

// execWait is how long an orphan with an empty environment is taken to be in an exec.
const execWait = 100 * time.Millisecond

// adopter is global because being a subreaper is a property of the process.
var adopter atomic.Pointer[reaper]

// AdoptOrphans extends the clean-up after each Process to descendants that have
// left its group, as daemons do. From then on this process reaps and kills
// children that it does not know, so it must start them only through Start.
// Notice is told of those that outlast SIGKILL, and must not block.
func AdoptOrphans(notice func(text string)) error {
	// Orphans go to the main thread. Some kernels keep no list, and orphans that
	// were adopted there would stay zombies.
	r := &reaper{
		list: fmt.Sprintf("/proc/self/task/%d/children", os.Getpid()), notice: notice,
		killed: map[int]time.Time{}, exempt: map[int]bool{},
	}
	children, err := r.children()
	if err != nil {
		return err
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	for _, pid := range children {
		r.exempt[pid] = true
	}
	if adopter.CompareAndSwap(nil, r) {
		deaths := make(chan os.Signal, 1)
		signal.Notify(deaths, unix.SIGCHLD)
		go func() {
			for range deaths {
				r.sweep(func(int) bool { return false })
			}
		}()
	}
	return nil
}

type reaper struct {
	list     string
	notice   func(text string)
	lineages sync.Map // by the pid of each running Process

	// starting keeps a sweep from taking a new child for an orphan, and guards the rest.
	starting sync.RWMutex
	killed   map[int]time.Time
	// exempt are children from before an exec, as in "tunnel & exec muster", and
	// those that have outlasted SIGKILL.
	exempt map[int]bool
}

func (r *reaper) start(cmd *exec.Cmd) (release func(), err error) {
	lineage := rand.Text()
	cmd.Env = append(cmd.Environ(), lineageVar+lineage)
	stderr := pipeName(cmd.Stderr)
	r.starting.RLock()
	defer r.starting.RUnlock()
	killGroup, err := startGroup(cmd)
	if err != nil {
		return nil, err
	}
	r.lineages.Store(cmd.Process.Pid, lineage)
	return func() {
		killGroup()
		r.lineages.CompareAndDelete(cmd.Process.Pid, lineage)
		r.cleanUp(cmd.Process.Pid, stderr)
	}, nil
}

// pipeName returns what /proc/PID/fd shows for a pipe.
func pipeName(w io.Writer) string {
	var stat unix.Stat_t
	if file, ok := w.(*os.File); ok {
		_ = unix.Fstat(int(file.Fd()), &stat) // no pipe has inode 0
	}
	return fmt.Sprintf("pipe:[%d]", stat.Ino)
}

// cleanUp kills what a Process has left behind, given its group and its stderr.
// It goes on until they are gone, since each death may orphan another generation.
func (r *reaper) cleanUp(group int, stderr string) {
	for began := time.Now(); time.Since(began) < 2*KillWait; time.Sleep(time.Millisecond) {
		var undecided bool
		found := r.sweep(func(pid int) bool {
			doomed, sure := r.judge(pid, group, stderr)
			undecided = undecided || !sure
			return doomed
		})
		if !found && (!undecided || time.Since(began) > execWait) {
			return
		}
	}
}

// judge reports whether an orphan is known to belong to no running Process. One
// that shows no sign of whose it is lives until the last Process has ended. The
// answer is unsure if the orphan may be in an exec, which hides its environment.
func (r *reaper) judge(pid, endedGroup int, endedStderr string) (doomed, sure bool) {
	group, _ := unix.Getpgid(pid)
	lineage, blank := lineageOf(pid)
	if lineage == "" {
		lineage, blank = lineageOf(pid) // an exec may have cut the first reading short
	}
	var anyRunning bool
	for leader, its := range r.lineages.Range {
		if leader == group || its == lineage {
			return false, true
		}
		anyRunning = true
	}
	stderr, _ := os.Readlink(procFile(pid, "fd/2"))
	doomed = !anyRunning || lineage != "" || group == endedGroup || stderr == endedStderr
	return doomed, doomed || !blank
}

// lineageOf returns a process's mark, if it has one, and whether its environment
// is empty.
func lineageOf(pid int) (lineage string, blank bool) {
	environ, err := os.ReadFile(procFile(pid, "environ"))
	_, rest, _ := strings.Cut("\x00"+string(environ), "\x00"+lineageVar)
	if mark, _, whole := strings.Cut(rest, "\x00"); whole {
		return mark, false
	}
	return "", err == nil && len(environ) == 0
}

// sweep reaps the dead orphans and kills the doomed. It reports whether it found
// either.
func (r *reaper) sweep(doomed func(pid int) bool) (found bool) {
	if len(r.orphans()) == 0 {
		return false // the usual case, which need not hold up any start
	}
	r.starting.Lock()
	defer r.starting.Unlock()
	for _, pid := range r.orphans() {
		reaped, _ := unix.Wait4(pid, nil, unix.WNOHANG, nil)
		since, killed := r.killed[pid]
		switch {
		case reaped == pid:
			delete(r.exempt, pid)
			delete(r.killed, pid)
			found = true
		case r.exempt[pid]:
		case killed && time.Since(since) > KillWait:
			r.exempt[pid] = true
			r.notice(fmt.Sprintf("%s, which a rank left behind, is still running %v after SIGKILL", who(pid), KillWait))
		case killed:
			found = true
		case doomed(pid) && unix.Kill(pid, unix.SIGKILL) == nil: // a child keeps its pid until it is reaped
			r.killed[pid], found = time.Now(), true
		}
	}
	return found
}

func (r *reaper) orphans() []int {
	children, _ := r.children() // AdoptOrphans has read the list before
	var orphans []int
	for _, pid := range children {
		if _, known := r.lineages.Load(pid); !known {
			orphans = append(orphans, pid)
		}
	}
	return orphans
}

func (r *reaper) children() ([]int, error) {
	list, err := os.ReadFile(r.list)
	var pids []int
	for field := range strings.FieldsSeq(string(list)) {
		if pid, err := strconv.Atoi(field); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids, err
}
