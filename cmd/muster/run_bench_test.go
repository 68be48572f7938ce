//go:build unix

package main

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"
)

const benchRanks = 8

// recovering is a job in which any number of ranks may be killed.
type recovering struct {
	*launched
	epoch int
	pids  []int
}

func startRecovering(b *testing.B, env ...string) *recovering {
	b.Helper()
	flags := fmt.Sprintf("-n %d --restart failed --max-restarts 1000000", benchRanks)
	r := &recovering{launched: follow(b, launcherCommand(b.TempDir(), env, flags, rank("steady")...)), epoch: 1}
	r.pids = r.up(1, 0, benchRanks)
	return r
}

// killNext kills a rank other than 0, and returns the time until all have passed
// a barrier again.
func (r *recovering) killNext() time.Duration {
	r.never("WRONG")
	r.seen = nil
	began := time.Now()
	sigkill(r.t, r.pids[1+r.epoch%(benchRanks-1)])
	r.epoch++
	r.pids = r.up(r.epoch, 0, benchRanks)
	return time.Since(began)
}

// BenchmarkRecovery compares, in turns, the time from SIGKILL until 8 ranks have
// passed a barrier again with that from a cold start until they first have.
func BenchmarkRecovery(b *testing.B) {
	job := startRecovering(b)
	var recoveries, colds []time.Duration
	for b.Loop() {
		recoveries = append(recoveries, job.killNext())

		cmd := launcherCommand(b.TempDir(), nil, fmt.Sprint("-n ", benchRanks), rank("barrier")...)
		began := time.Now()
		cold := follow(b, cmd)
		cold.up(1, 0, benchRanks)
		colds = append(colds, time.Since(began))
		cold.exits(0)
	}
	median := func(times []time.Duration) float64 {
		slices.Sort(times)
		return times[len(times)/2].Seconds() * 1000
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(recoveries), "recovery-ms")
	b.ReportMetric(median(colds), "cold-ms")
	b.ReportMetric(median(recoveries)/median(colds), "recovery/cold")
}

// usage returns a process's live heap in KiB, its goroutines and its descriptors.
func (r *recovering) usage(pid int) [3]float64 {
	r.seen = nil
	must(r.t, syscall.Kill(pid, syscall.SIGWINCH))
	var u [3]float64
	_, err := fmt.Sscan(r.expect(`usage (.*)`)[1], &u[0], &u[1], &u[2])
	must(r.t, err)
	u[0] /= 1024
	return u
}

// BenchmarkRestarts reports how much the launcher and a rank that survives them
// all have grown over 500 restarts, after 50 to warm up.
func BenchmarkRestarts(b *testing.B) {
	job := startRecovering(b, "REPORT_USAGE=1")
	after := func(restarts int) map[string][3]float64 {
		for range restarts {
			job.killNext()
		}
		time.Sleep(2 * time.Second) // what the last epoch left behind ends on timers
		return map[string][3]float64{"launcher": job.usage(job.cmd.Process.Pid), "survivor": job.usage(job.pids[0])}
	}
	before := after(50)
	var last map[string][3]float64
	for b.Loop() {
		last = after(500)
	}
	for who := range before {
		b.Logf("%s: heap KiB, goroutines and descriptors went from %.0f to %.0f", who, before[who], last[who])
		for i, unit := range []string{"KiB", "goroutines", "fds"} {
			b.ReportMetric(last[who][i]-before[who][i], who+"-"+unit+"-gained")
		}
	}
}
