package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/muster/muster/internal/bench"
)

func TestBenchUnderAnotherLauncher(t *testing.T) {
	const size = 3
	_, id := startRoot(t, nil, "--listen", "127.0.0.1:0")
	args := []string{"bench", "--json", "--time", "5ms", "--tcp", "--ranks-per-host", "2",
		"--ops", "barrier,split,allgather:64,broadcast:1KiB,allreduce:256KiB,roundtrip:8,overlap:64," +
			"reduce:8,reduce:256KiB,reducescatter:8,reducescatter:256KiB,allgatherv:64,gather:8KiB,scatter:64,alltoall:64,alltoall:8KiB",
		fmt.Sprint("--resources=", runtime.GOOS == "linux")}
	var outputs [size]strings.Builder
	var waits []func() error
	for rank := range size {
		cmd := command(t, []string{"MUSTER_ID=" + id.Token(), fmt.Sprint("PMI_RANK=", rank), fmt.Sprint("PMI_SIZE=", size)}, args...)
		cmd.Stdout, cmd.Stderr = &outputs[rank], t.Output()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		waits = append(waits, cmd.Wait)
	}
	for rank, wait := range waits {
		if err := wait(); err != nil || rank > 0 && outputs[rank].Len() > 0 {
			t.Errorf("rank %d: %v, and printed %q", rank, err, &outputs[rank])
		}
	}
	var report bench.Report
	if err := json.Unmarshal([]byte(outputs[0].String()), &report); err != nil {
		t.Fatal(err)
	}
	if report.Ranks != size || report.Hosts != 2 || report.UnixSockets || len(report.Results) != 16 {
		t.Errorf("got %+v", report)
	}
	for _, r := range report.Results {
		if r.Iterations < 1 || r.Min <= 0 || r.Min > r.Median || r.Median > r.Max || (r.Op == "overlap") != (r.Transfer > 0 && r.Compute > 0) {
			t.Errorf("%v: %+v", r.Case, r.Timing)
		}
	}
	if most := report.Resources; runtime.GOOS == "linux" && (most == nil || most.PeakRSS < 1<<20 || most.Descriptors < 4) {
		t.Errorf("the resources are %+v", most)
	}
}

func TestBenchTableUnderRun(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "profiles")
	out := succeed(t, command(t, nil, "run", "-n", "2", "--", os.Args[0], "bench", "--time", "5ms", "--ops", "barrier,allgather:64KiB", "--profile", dir))
	for _, name := range []string{"0.prof", "1.prof"} {
		if profile, err := os.ReadFile(filepath.Join(dir, name)); len(profile) == 0 {
			t.Errorf("%s is empty: %v", name, err)
		}
	}
	if !regexp.MustCompile(`(?s)ranks: 2, hosts: 1.*barrier +- +\d+\.\d{3} .*allgather +64 KiB +\d+\.\d`).MatchString(out) {
		t.Errorf("got:\n%s", out)
	}
}
