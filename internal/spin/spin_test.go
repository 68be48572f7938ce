package spin

import (
	"math"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"
)

func TestEveryWaitEndsAndVainOnesShortenTheNext(t *testing.T) {
	var p Pacer
	for i, want := range []time.Duration{budget, budget / 2, budget / 4, budget / 8, leastBudget, leastBudget} {
		if got := p.budget(); got != want {
			t.Fatalf("after %d waits in vain the budget is %v, want %v", i, got, want)
		}
		var w Wait
		w.Begin(&p)
		for polling := true; polling; {
			polling = w.Pause()
		}
		w.End(false)
	}
	var w Wait
	for w.Begin(&p); !w.timed; { // on a crowded core a wait is Long before it counts
		w.Pause()
	}
	if w.End(true); p.budget() != budget || pollers.Load() != 0 {
		t.Errorf("after a success the budget is %v, with %d pollers", p.budget(), pollers.Load())
	}
}

func TestPollingLetsOtherGoroutinesRun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	// The runtime would preempt the loop only after 10 ms, which is 50 budgets. On a loaded
	// machine a wait may end before its first yield.
	for range 20 {
		var ran atomic.Bool
		go ran.Store(true)
		var w Wait
		w.Begin(&Pacer{})
		for polling := true; polling && !ran.Load(); {
			polling = w.Pause()
		}
		if w.End(true); ran.Load() {
			return
		}
	}
	t.Error("the other goroutine never ran during a wait")
}

func TestOnlyRepeatedLongYieldsStopTheYielding(t *testing.T) {
	const long, now = 3 * time.Millisecond, time.Hour
	var h hogs
	for range 10 {
		h.note(now, long, 0)
		for range 200 {
			h.note(now, 0, turn)
		}
	}
	if h.present(now) {
		t.Fatal("rare long yields were taken for a hog")
	}
	for range 20 {
		h.note(now, long, 0)
	}
	if !h.present(now+30*long) || h.present(now+longestBan) {
		t.Errorf("after many long yields, yielding stops for %v", time.Duration(h.until.Load())-now)
	}
}

func TestQuotaIsTheLowestAboveTheProcess(t *testing.T) {
	for name, c := range map[string]struct {
		files map[string]string
		want  float64
	}{
		"no control groups": {nil, math.Inf(1)},
		"no limit":          {map[string]string{"proc/self/cgroup": "0::/a\n", "sys/fs/cgroup/a/cpu.max": "max 100000\n"}, math.Inf(1)},
		"a parent's limit": {map[string]string{
			"proc/self/cgroup": "0::/a/b\n", "sys/fs/cgroup/a/b/cpu.max": "400000 100000\n", "sys/fs/cgroup/a/cpu.max": "150000 100000\n",
		}, 1.5},
		"version 1, in a container": {map[string]string{
			"proc/self/cgroup":                            "5:cpuset:/x\n4:cpu,cpuacct:/docker/1\n0::/\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us":  "50000\n",
			"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
		}, 0.5},
		"version 1, mounted under another name": {map[string]string{
			"proc/self/cgroup": "3:cpuacct,cpu:/a\n", "sys/fs/cgroup/cpu/a/cpu.cfs_quota_us": "200000\n", "sys/fs/cgroup/cpu/a/cpu.cfs_period_us": "100000\n",
		}, 2},
		"version 1, no limit": {map[string]string{
			"proc/self/cgroup": "1:cpu:/\n", "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "-1\n", "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
		}, math.Inf(1)},
	} {
		root := fstest.MapFS{}
		for path, text := range c.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := quotaIn(root); got != c.want {
			t.Errorf("%s: the quota is %v cores, want %v", name, got, c.want)
		}
	}
}
