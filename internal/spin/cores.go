package spin

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
)

// Cores returns how many cores the machine has. runtime.NumCPU counts only those of this
// process, which a launcher may have bound to one.
var Cores = sync.OnceValue(func() int {
	online, _ := os.ReadFile("/sys/devices/system/cpu/online") // other systems bind no ranks
	return max(runtime.NumCPU(), countCores(string(online)))
})

// countCores reads a list such as "0-3,8".
func countCores(list string) (cores int) {
	for part := range strings.SplitSeq(strings.TrimSpace(list), ",") {
		first, last, isRange := strings.Cut(part, "-")
		if cores++; isRange {
			lo, _ := strconv.Atoi(first)
			hi, _ := strconv.Atoi(last)
			cores += hi - lo
		}
	}
	return cores
}
