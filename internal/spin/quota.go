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
		for group := path.Clean("/" + fields[2]); ; group = path.Dir(group) {
			dir := path.Join("sys/fs/cgroup", fields[1], group)
			limit := read(dir, "cpu.max")
			if fields[1] != "" { // version 1
				limit = read(dir, "cpu.cfs_quota_us") + " " + read(dir, "cpu.cfs_period_us")
			}
			var allowed, period float64
			if _, err := fmt.Sscan(limit, &allowed, &period); err == nil && allowed > 0 && period > 0 {
				cores = min(cores, allowed/period)
			}
			if group == "/" {
				break
			}
		}
	}
	return cores
}
