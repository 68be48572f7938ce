package spin

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
)

// quota returns how many cores' time this process's control group may use. GOMAXPROCS
// would not tell, since launchers set that.
var quota = sync.OnceValue(func() float64 { return quotaIn(os.DirFS("/")) })

// quotaIn returns the lowest limit of the process's group and those above it. In a
// container the path may not exist, and the top of the mount is the group itself.
func quotaIn(root fs.FS) float64 {
	read := func(name ...string) string {
		text, _ := fs.ReadFile(root, path.Join(name...)) // what is not there sets no limit
		return strings.TrimSpace(string(text))
	}
	cores := math.Inf(1)
	for line := range strings.Lines(read("proc/self/cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 || fields[1] != "" && !slices.Contains(strings.Split(fields[1], ","), "cpu") {
			continue
		}
		mount := path.Join("sys/fs/cgroup", fields[1])
		if _, err := fs.Stat(root, mount); err != nil { // Linux 3.10 says cpuacct,cpu for cpu,cpuacct
			mount = "sys/fs/cgroup/cpu"
		}
		for group := path.Clean("/" + fields[2]); ; group = path.Dir(group) {
			dir := path.Join(mount, group)
			limit := read(dir, "cpu.max")
			if fields[1] != "" { // version 1
				limit = read(dir, "cpu.cfs_quota_us") + " " + read(dir, "cpu.cfs_period_us")
			}
			var allowed, period int64
			if _, err := fmt.Sscan(limit, &allowed, &period); err == nil && allowed > 0 && period > 0 {
				cores = min(cores, float64(allowed)/float64(period))
			}
			if group == "/" {
				break
			}
		}
	}
	return cores
}
