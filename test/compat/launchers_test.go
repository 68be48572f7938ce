//go:build compat

package compat

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func freeAddr(t *testing.T) string {
	t.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	_ = free.Close() // it has accepted nothing
	return free.Addr().String()
}

func TestLaunchersOfBothReleasesRunAJobOfFixedSize(t *testing.T) {
	for _, r := range releases {
		t.Run(string(r)+" node 0", func(t *testing.T) {
			sh, addr := newShell(t), freeAddr(t)
			var nodes sync.WaitGroup
			for node, r := range []release{r, r.other()} {
				launcher := sh.command(r.muster(), "run", "-n", "2", "--nodes", "2", "--node-rank", fmt.Sprint(node), "--addr", addr,
					"--restart", "failed", "--", r.worker(), "-victim", "2")
				nodes.Go(func() {
					if out, err := launcher.Output(); err != nil || strings.Count(string(out), `"Epoch":2`) != 2 {
						t.Errorf("node %d: %v\n%s", node, err, out)
					}
				})
			}
			nodes.Wait()
		})
	}
}

// refused runs a command that must fail, and say why.
func (s shell) refused(want string, args ...string) {
	s.t.Helper()
	cmd := s.command(args...)
	cmd.Stderr = nil
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
		s.t.Errorf("%q: %v, and it lacks %q:\n%s", args, err, want, out)
	}
}

func TestAJobThatChangesSizeRefusesTheFirstRelease(t *testing.T) {
	sh, addr := newShell(t), freeAddr(t)
	sh.refused(`MUSTER_RANK="any"`, current.muster(), "run", "-n", "1:2", "--restart", "never", "--", first.worker())
	sh.refused("--nodes", first.muster(), "run", "-n", "1", "--nodes", "1:2", "--addr", addr, "--", "true")

	// The strangers are at the root before the job's own rank, which must not suffer.
	sh.background(sh.command(current.muster(), "root", "--listen", addr, "--nodes", "1:2"))
	job := sh.command("MUSTER_FAILURE_TIMEOUT=2s", current.muster(), "run", "-n", "1", "--nodes", "1:2", "--addr", addr,
		"--max-restarts", "0", "--vacancy-timeout", "0", "--", "sh", "-c",
		`for i in $(seq 1200); do [ -e "$TMPDIR/go" ] && exec "$0" bench --ops none; sleep 0.1; done`, current.muster())
	if err := job.Start(); err != nil {
		t.Fatal(err)
	}
	const older = "runs an older release of muster"
	sh.refused(older, first.muster(), "run", "-n", "1", "--nodes", "2", "--node-rank", "1", "--addr", addr, "--", "true")
	sh.refused(older, "MUSTER_ADDR="+addr, "MUSTER_RANK=1", "MUSTER_SIZE=2", first.worker())
	if got := sh.output("MUSTER_ADDR="+addr, first.muster(), "status"); !strings.Contains(got, "verdict:") {
		t.Errorf("the first release's status says:\n%s", got)
	}
	if err := os.WriteFile(filepath.Join(sh.dir, "go"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := job.Wait(); err != nil {
		t.Errorf("the job: %v", err)
	}
}
