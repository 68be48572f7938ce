package spin

import (
	"testing"
	"testing/fstest"
)

func FuzzQuota(f *testing.F) {
	f.Add("0::/job\n", "50000 100000")
	f.Add("4:cpu,cpuacct:/../job\n", "-1")
	f.Fuzz(func(t *testing.T, groups, limit string) {
		files := fstest.MapFS{"proc/self/cgroup": {Data: []byte(groups)}, "sys/fs/cgroup/job/cpu.max": {Data: []byte(limit)}}
		if cores := quotaIn(files); cores < 0 {
			t.Errorf("the quota is %v", cores)
		}
	})
}
