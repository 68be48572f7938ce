package process

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// hollow is memory that is never touched. It costs a core file time, but no space.
const hollow = 32 << 30

func TestKillWaitsForACoreFile(t *testing.T) {
	if os.Getenv("DUMP_CORE") != "" {
		memory, err := unix.Mmap(-1, 0, hollow, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
		must(t, err)
		memory[0] = 1
		debug.SetTraceback("crash")
		panic("on purpose")
	}
	if testing.Short() {
		t.Skip("takes seconds")
	}
	var limit unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_CORE, &limit))
	if pattern, _ := os.ReadFile("/proc/sys/kernel/core_pattern"); strings.ContainsAny(string(pattern), "|@/") || limit.Max != unix.RLIM_INFINITY {
		t.Skipf("core files go to %q, with a limit of %d", pattern, limit.Max)
	}
	self, err := os.Executable()
	must(t, err)
	cmd := exec.Command("sh", "-c", `ulimit -c unlimited; DUMP_CORE=1 "$0" -test.run=`+t.Name()+`; exit $?`, self)
	cmd.Dir = t.TempDir()
	p, wait := start(t, cmd)
	for deadline := time.Now().Add(patience); p.find(dumpingCore) == 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("no core file was begun")
		}
	}
	p.KillFrozen()
	p.Kill()
	exit := wantCode(t, wait(), 128+int(syscall.SIGABRT))
	if !p.Spared() {
		t.Error("it counts as killed")
	}
	if !strings.HasPrefix(exit.Stderr[0], "panic: on purpose") {
		t.Errorf("its last words were %q", exit.Stderr)
	}
	files, err := filepath.Glob(cmd.Dir + "/*")
	if err != nil || len(files) != 1 {
		t.Fatalf("it left %q, %v", files, err)
	}
	if core, err := os.Stat(files[0]); err != nil || core.Size() < hollow {
		t.Errorf("the core file was cut short: %+v, %v", core, err)
	}
}
