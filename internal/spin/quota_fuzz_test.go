package spin

import (
	"fmt"
	"math/bits"
	"strings"
	"testing"
	"testing/fstest"
)

// FuzzQuota holds that a quota is a positive number, and that no file lifts the one at the top.
func FuzzQuota(f *testing.F) {
	f.Add("0::/job\n", "50000 100000", "")
	f.Add("0::/job\n", "inf inf", "")
	f.Add("4:cpu,cpuacct:/../job\n", "-1", "100000")
	f.Fuzz(func(t *testing.T, groups, limit, period string) {
		files := fstest.MapFS{
			"proc/self/cgroup":                        {Data: []byte("0::/\n" + groups)},
			"sys/fs/cgroup/cpu.max":                   {Data: []byte("800000 100000")},
			"sys/fs/cgroup/job/cpu.max":               {Data: []byte(limit)},
			"sys/fs/cgroup/cpu/job/cpu.cfs_quota_us":  {Data: []byte(limit)},
			"sys/fs/cgroup/cpu/job/cpu.cfs_period_us": {Data: []byte(period)},
		}
		if cores := quotaIn(files); !(cores > 0 && cores <= 8) {
			t.Errorf("the quota is %v", cores)
		}
	})
}

// FuzzCores writes a mask as the kernel lists it, and counts that.
func FuzzCores(f *testing.F) {
	f.Add(uint64(0b1101_0000_1111))
	f.Fuzz(func(t *testing.T, mask uint64) {
		mask |= 1 // some core is online
		var runs []string
		for rest := mask; rest != 0; rest &= rest + rest&-rest {
			first := bits.TrailingZeros64(rest)
			run := fmt.Sprint(first)
			if n := bits.TrailingZeros64(^(rest >> first)); n > 1 {
				run += fmt.Sprint("-", first+n-1)
			}
			runs = append(runs, run)
		}
		list := strings.Join(runs, ",") + "\n"
		if got := countCores(list); got != bits.OnesCount64(mask) {
			t.Errorf("%q has %d cores", list, got)
		}
	})
}
